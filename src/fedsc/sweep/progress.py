"""How far a run is, in trials, read from its jobs' journals."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from fedsc.sweep.jobs import journal
from fedsc.sweep.run import Run


class Progress:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.trials = Counter(row.key for row in run.plan.rows)
        self.events: dict[int, dict[int, str]] = {}
        self.started = time.monotonic()

    def line(self) -> str:
        schedule = self.run.schedule
        if schedule is None:
            return "planning"
        left, done, whole, under_way = 0, 0.0, 1e-9, set()
        for number, job in enumerate(schedule.jobs):
            events = self.events.get(number, {})
            if len(events) < len(job.work) or {journal.BEGAN, journal.STOPPED} & {*events.values()}:
                events = self.events[number] = journal.last_events(schedule.journal(number))
            for place, (key, _, seconds) in enumerate(job.work):
                event = events.get(place)
                whole += seconds
                done += seconds * (event not in (None, journal.BEGAN))
                left += self.trials[key] * (job.stage == "scores" and event != journal.DONE)
                under_way |= {job.stage} if event == journal.BEGAN else set()
            if not events and schedule.journal(number).with_suffix(".log").exists():
                under_way.add(f"starting {job.stage}")
        total, share = len(self.run.plan.rows), done / whole
        parts = [f"[{'#' * round(20 * share):.<20}] {total - left} of {total} trials"]
        elapsed = time.monotonic() - self.started
        parts.append(_duration(elapsed))
        if 0.1 < share < 0.999:
            parts.append(f"about {_duration(max(elapsed * (1 - share) / share, 1))} left")
        idle = "publishing" if share >= 0.999 else "queued" * schedule.capacity.on_cluster
        doing = ", ".join(sorted(under_way)) or idle
        return ", ".join(parts) + f" ({doing})" * bool(doing)

    @contextmanager
    def shown(self, terminal: TextIO) -> Iterator[None]:
        """One line that is redrawn on a terminal, and a line every few seconds elsewhere."""
        over, redraw = threading.Event(), terminal.isatty()

        def show() -> None:
            text = f"\r{self.line()}\033[K" if redraw else f"{self.line()}\n"
            print(text, end="", file=terminal, flush=True)

        def keep_showing() -> None:
            while True:
                elapsed = time.monotonic() - self.started
                if over.wait(1 + elapsed / 600 if redraw else 4 + elapsed / 20):
                    return
                show()

        thread = threading.Thread(target=keep_showing, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            if redraw:
                print("\r\033[K", end="", file=terminal, flush=True)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
