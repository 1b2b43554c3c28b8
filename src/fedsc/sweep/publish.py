"""`python -m fedsc.sweep.publish PLAN`: the table, the report and MLflow, for the trials so far.

It can be repeated at any time. It fails if any trial is unfinished.
"""

from importlib import import_module

from fedsc.sweep.jobs import workers


def preload() -> None:
    from fedsc.tracking import store

    store.preload()
    import_module("fedsc.sweep.publishing")


def main(words: list[str]) -> int:
    from fedsc.sweep import publishing

    return publishing.main(words)


if __name__ == "__main__":
    workers.run_command(workers.PUBLISHER, main)
