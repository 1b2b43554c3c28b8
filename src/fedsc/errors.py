"""The one error and the one warning that users are meant to see."""

import json
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import SupportsInt


class InputError(ValueError):
    """Bad input. The message names the file, key or device, the cause and the fix."""


class FedSCWarning(UserWarning):
    """Something about the data that the user should know; the result is still usable."""


def warn_count(count: SupportsInt, what: str) -> None:
    """Warn "<count> <what>" unless the count is zero. `Notes` adds such counts up."""
    if int(count):
        warnings.warn(f"{int(count)} {what}", FedSCWarning, stacklevel=3)


class Notes:
    """Gathers the warnings of many devices into one line for each kind."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.devices: dict[str, list[str]] = {}

    @contextmanager
    def collect(self, device: str | None = None) -> Iterator[None]:
        """Take in the FedSCWarnings raised in the block, and pass all others on."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FedSCWarning)
            yield
        for warning in caught:
            if not issubclass(warning.category, FedSCWarning):
                warnings.warn(warning.message, stacklevel=3)
                continue
            count, _, what = str(warning.message).partition(" ")
            if not count.isdigit():
                count, what = "0", str(warning.message)
            self.counts[what] += int(count)
            if device is not None:
                self.devices.setdefault(what, []).append(device)

    def dump(self) -> str:
        """As text that a file can carry to `absorb`."""
        return json.dumps([self.counts, self.devices])

    def absorb(self, dumped: str) -> None:
        counts, devices = json.loads(dumped)
        for what, count in counts.items():
            self.counts[what] += count
            self.devices.setdefault(what, []).extend(devices.get(what, []))

    def lines(self) -> list[str]:
        return [
            (f"{count} {what}" if count else what) + self._where(what)
            for what, count in self.counts.items()
        ]

    def warn(self) -> None:
        for line in self.lines():
            warnings.warn(line, FedSCWarning, stacklevel=3)

    def _where(self, what: str) -> str:
        names = list(dict.fromkeys(self.devices.get(what, [])))
        if not names:
            return ""
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        return f" (device{'s' * (len(names) > 1)} {', '.join(names[:3])}{more})"
