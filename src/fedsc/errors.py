"""The one error and the one warning that users are meant to see."""

import json
import logging
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import SupportsInt


class InputError(ValueError):
    """Bad input. The message names the file, key or device, the cause and the fix."""


class FedSCWarning(UserWarning):
    """Something about the data that the user should know; the result is still usable."""


_collector: ContextVar[tuple["Notes", str | None] | None] = ContextVar("collector", default=None)


def warn(what: str, count: int = 0) -> None:
    """Tell the `Notes` that are collecting in this thread, or else raise a FedSCWarning."""
    if collector := _collector.get():
        notes, device = collector
        notes.add(what, count, [] if device is None else [device])
    else:
        warnings.warn(_sentence(what, count), FedSCWarning, stacklevel=3)


def warn_count(count: SupportsInt, what: str) -> None:
    """Warn "<count> <what>" unless the count is zero. `Notes` adds such counts up."""
    if int(count):
        warn(what, int(count))


def progress(step: str) -> None:
    """Say what a long computation turns to next. Only the commands show it."""
    logging.getLogger("fedsc.progress").info(step)


def _sentence(what: str, count: int) -> str:
    return f"{count} {what}" if count else what


class Notes:
    """Gathers the warnings of many devices into one line for each kind."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.devices: dict[str, list[str]] = {}

    @contextmanager
    def collect(self, device: str | None = None) -> Iterator[None]:
        token = _collector.set((self, device))
        try:
            yield
        finally:
            _collector.reset(token)

    @contextmanager
    def collect_and_warn(self) -> Iterator[None]:
        """Pass them on when the block ends, even with an error, which they may explain."""
        try:
            with self.collect():
                yield
        finally:
            self.warn()

    def add(self, what: str, count: int, devices: list[str]) -> None:
        self.counts[what] += count
        self.devices.setdefault(what, []).extend(devices)

    def dump(self) -> str:
        """As text that a file can carry to `absorb`."""
        return json.dumps([self.counts, self.devices])

    def absorb(self, dumped: str) -> None:
        counts, devices = json.loads(dumped)
        for what, count in counts.items():
            self.add(what, count, devices.get(what, []))

    def lines(self) -> list[str]:
        return [_sentence(what, count) + self._where(what) for what, count in self.counts.items()]

    def warn(self) -> None:
        for line in self.lines():
            warn(line)

    def _where(self, what: str) -> str:
        names = list(dict.fromkeys(self.devices[what]))
        if not names:
            return ""
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        return f" (device{'s' * (len(names) > 1)} {', '.join(names[:3])}{more})"
