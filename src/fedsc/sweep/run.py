"""One run of a plan, from taking the lock to the summary, however Snakemake was started."""

import shutil
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from fedsc.atomic import write_text
from fedsc.errors import InputError
from fedsc.sweep import lock, status
from fedsc.sweep.jobs import journal
from fedsc.sweep.plan.schedule import RUNS, Capacity, Schedule, pending_work
from fedsc.sweep.plan.steps import BOOKKEEPING, Plan
from fedsc.sweep.published import TABLE, Receipt, write_table

LAST_CONFIG = BOOKKEEPING / "last-config.txt"
PUBLISH = [sys.executable, "-P", "-m", "fedsc.sweep.publish"]


@dataclass
class Run:
    plan: Plan
    config: str  # where it came from; empty for the shipped default
    unlock_command: str = "fedsc run -- --unlock"
    is_open: bool = False
    schedule: Schedule | None = None

    def open(self, on_cluster: bool) -> None:
        """Only an open run changes anything. A dry run stays closed."""
        if lock.acquire(on_cluster, self.unlock_command):
            print("Cleared the lock of an earlier run that died.")
        self.is_open = True
        write_text(LAST_CONFIG, self.config)
        for path in status.drop_damaged(self.plan):
            print(
                f"warning: {path} is missing or not whole, and is computed again", file=sys.stderr
            )

    def standing_receipt(self) -> Receipt | None:
        """If all is finished and published."""
        receipt = Receipt.of(self.plan)
        whole = receipt and receipt.holds() and (RUNS / receipt.run / "schedule.json").exists()
        return (
            receipt if whole and len(self._finished()) == len(self.plan.steps["scores"]) else None
        )

    def make_schedule(self, capacity: Capacity, forced: Collection[str], afresh: bool) -> Schedule:
        """With nothing to do it is the last run's, so that Snakemake finds nothing changed."""
        if not afresh and (receipt := self.standing_receipt()):
            return Schedule.load(receipt.run)
        pending = pending_work(self.plan, self._finished(), forced)
        if self.is_open:
            Receipt.withdraw()
            shutil.rmtree(RUNS, ignore_errors=True)
            for step, batch in reversed(pending):  # scores first, lest any outlive its labels
                step.error(batch).unlink(missing_ok=True)
                if forced:
                    step.outputs(batch)[-1].unlink(missing_ok=True)
        self.schedule = Schedule.of(self.plan, pending, capacity)
        self.schedule.save(self.plan)
        return self.schedule

    def close(self) -> None:
        """Snakemake never publishes after a job has died, and deletes the table after a failure."""
        if not self.schedule:
            return
        for number, job in enumerate(self.schedule.jobs):
            for place, event in journal.last_events(self.schedule.journal(number)).items():
                key, batch, _ = job.work[place]
                step = self.plan.steps[job.stage][key]
                if event == journal.BEGAN and not step.is_done(batch):
                    journal.record_failure(step, batch, journal.JOB_DIED)
        if not Receipt.of(self.plan):
            subprocess.run([*PUBLISH, self.schedule.plan_file], capture_output=True)
        if not TABLE.exists():
            with suppress(InputError):  # a full disk must not hide the trials' own errors
                write_table(self.plan, status.outcomes(self.plan))

    def _finished(self) -> set[str]:
        return {one.row.key for one in status.outcomes(self.plan) if one.is_finished}
