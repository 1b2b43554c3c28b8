"""What a job has done so far. It outlives the job, and so tells a retry where the last one died."""

from contextlib import suppress
from pathlib import Path

from fedsc.atomic import write_text
from fedsc.errors import InputError
from fedsc.sweep.plan.steps import Step

BEGAN, DONE, FAILED, SKIPPED = "began", "done", "failed", "skipped"
STOPPED = "stopped"  # for want of memory or time, which a retry has more of

JOB_DIED = (
    "its job was stopped before it finished; it may have run out of memory, time or disk space, "
    "or lost its node. Run again to retry it"
)


def note(journal: Path, place: int, event: str) -> None:
    with suppress(OSError), journal.open("a") as file:  # a full disk is for the step to report
        file.write(f"{place} {event}\n")


def last_events(journal: Path) -> dict[int, str]:
    """By the step's place in its job."""
    try:
        lines = journal.read_text().split("\n")[:-1]
    except FileNotFoundError:
        return {}
    return {int(place): event for place, _, event in (line.partition(" ") for line in lines)}


def record_failure(step: Step, batch: str, cause: str) -> None:
    with suppress(InputError):
        write_text(step.error(batch), cause)
