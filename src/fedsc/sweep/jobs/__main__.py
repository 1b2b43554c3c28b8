"""`python -m fedsc.sweep.jobs RECORD` runs the job whose record that is, and then writes it."""

import argparse
from pathlib import Path

from fedsc.sweep.jobs.process import run_and_exit


def main() -> int:
    from fedsc.sweep.jobs.supervisor import Supervisor
    from fedsc.sweep.plan.schedule import Schedule

    parser = argparse.ArgumentParser()
    parser.add_argument("record", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--minutes", type=int, default=0)
    parser.add_argument("--attempt", default="1/1", help="this one, and how many there can be")
    given = parser.parse_args()
    attempt, attempts = map(int, given.attempt.split("/"))
    schedule = Schedule.load(given.record.parents[1].name)
    supervisor = Supervisor(schedule, int(given.record.stem), given.threads, given.minutes)
    any_stopped = supervisor.run(attempt)
    # Otherwise the job succeeds whatever its steps did, so that the other trials go on.
    if any_stopped and attempt < attempts:
        return 1
    given.record.touch()
    return 0


if __name__ == "__main__":
    run_and_exit(main)
