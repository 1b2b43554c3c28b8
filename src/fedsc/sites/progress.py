"""Signs of life during a long step."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS = 4.0


class _Latest(logging.Handler):
    def __init__(self, step: str) -> None:
        super().__init__()
        self.step = step

    def emit(self, record: logging.LogRecord) -> None:
        self.step = record.getMessage()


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
