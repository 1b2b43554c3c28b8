"""What a command says while it works: signs of life, and warnings."""

import logging
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fedsc.errors import FedSCWarning

_SECONDS = 4.0


class _Latest(logging.Handler):
    def __init__(self, step: str) -> None:
        super().__init__()
        self.step = step

    def emit(self, record: logging.LogRecord) -> None:
        self.step = record.getMessage()


@contextmanager
def keeping_warnings() -> Iterator[list[str]]:
    """Our warnings are shown as usual, and also gather in the list, for the report."""
    kept: list[str] = []
    show = warnings.showwarning

    def keep(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if issubclass(category, FedSCWarning) and str(message) not in kept:
            kept.append(str(message))
        show(message, category, *where)

    with warnings.catch_warnings():
        warnings.showwarning = keep  # type: ignore[assignment]
        yield kept


@contextmanager
def showing_progress(first_step: str) -> Iterator[None]:
    """Every few seconds, print the step that `errors.progress` last named. Quick work is silent."""
    logger, latest = logging.getLogger("fedsc.progress"), _Latest(first_step)
    done, start = threading.Event(), time.monotonic()

    def tick() -> None:
        while not done.wait(_SECONDS):
            print(f"[{time.monotonic() - start:3.0f} s] {latest.step}", file=sys.stderr, flush=True)

    logger.setLevel(logging.INFO)
    logger.addHandler(latest)
    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        logger.removeHandler(latest)
        logger.setLevel(logging.NOTSET)
