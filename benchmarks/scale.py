"""How planning, devices and the server scale. Each part runs the real workflow.

python benchmarks/scale.py [planning] [devices] [server] [large-device] [streaming]
"""

import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from common import table_rows, timed_run, write_config

from fedsc.sweep.plan.planner import plan_file
from fedsc.sweep.stages.__main__ import run as run_job
from fedsc.sweep.status import disk_used


def synthetic(devices: int, classes: int, points: int = 50, **data: Any) -> dict[str, Any]:
    return {
        "data": {"source": "synthetic", **data},
        "partition": {
            "devices": devices,
            "classes_per_device": classes,
            "points_per_class": points,
        },
        "methods": {"fed-sc": {"method": "fed-sc"}},
    }


def run(folder: Path, title: str, experiment: dict[str, Any]) -> dict[str, float]:
    write_config(folder, {"scale": experiment})
    wall, _, peak = timed_run(folder)
    [row] = table_rows(folder)
    size, files = disk_used(folder / "results")
    print(
        f"{title}: ACC {float(row['acc']):.2f}, local {float(row['time_local']):.1f} s, central "
        f"{float(row['time_central']):.2f} s for {row['vectors_up']} samples, wall {wall:.0f} s, "
        f"peak {peak:.0f} MB, disk {size / 1e6:.0f} MB in {files} files",
        flush=True,
    )
    return {name: float(row[name]) for name in ("time_local", "time_central", "vectors_up")}


def planning(root: Path) -> None:
    """The planned trials share no step. The finished ones share their shards, to finish sooner."""
    seconds = {}
    for trials in (1, 500):
        folder = root / str(trials)
        write_config(folder, {"scale": synthetic(400, 3) | {"seeds": list(range(trials))}})
        plan = timed_run(folder, "--", "--dry-run")[1]
        noise = {"methods.k.channel_noise": [trial / 1e6 for trial in range(trials)]}
        quick = {"methods": {"k": {"method": "k-fed"}}, "sweep": noise}
        write_config(folder, {"scale": synthetic(400, 1, 2, subspaces=2) | quick})
        finish_in_process(folder)
        seconds[trials] = plan, timed_run(folder)[1], timed_run(folder, "--", "--dry-run")[1]
    titles = ("planning", "nothing to do", "nothing to do, asking Snakemake")
    for title, one, many in zip(titles, seconds[1], seconds[500], strict=True):
        print(f"{title}: {one:.1f} CPU s for 1 trial, {many:.1f} for 500: {many / one:.1f}×")


def finish_in_process(folder: Path) -> None:
    """Run the plan's real jobs without starting 1,500 interpreters, and then publish."""
    with chdir(folder), redirect_stdout(None):
        plan = plan_file(Path("config.yaml"))
        for step in (step for steps in plan.steps.values() for step in steps.values()):
            for batch in step.batches:
                run_job(plan, step, batch, 1)
    timed_run(folder)


def devices(root: Path) -> None:
    each = {
        z: run(root / str(z), f"{z} devices", synthetic(z, 3))["time_local"] / z
        for z in (1000, 10_000)
    }
    print(f"local time for each device grows {each[10_000] / each[1000]:.2f}×")


def server(root: Path) -> None:
    runs = [run(root / str(z), f"{z} IID devices", synthetic(z, 20)) for z in (500, 1000, 2000)]
    sizes, seconds = (np.log([one[key] for one in runs]) for key in ("vectors_up", "time_central"))
    print(f"the central step's time grows as samples^{np.polyfit(sizes, seconds, 1)[0]:.2f}")


def large_device(root: Path) -> None:
    experiment = synthetic(1, 20, 1000, ambient_dim=1000, noise=0.1)
    experiment["methods"]["fed-sc"] |= {"gamma": 3}
    run(root, "one device of 20,000 × 1,000", experiment)


def streaming(root: Path) -> None:
    rng = np.random.default_rng(0)
    centres, labels = rng.standard_normal((10, 2000), np.float32), np.arange(500_000) % 10
    with h5py.File(root / "large.h5", "w") as file:
        file["labels"], points = labels, file.create_dataset("X", (len(labels), 2000), np.float32)
        for rows in (slice(start, start + 5000) for start in range(0, len(labels), 5000)):
            points[rows] = centres[labels[rows]] + rng.random((5000, 2000), np.float32)
    experiment = synthetic(500, 2, 500) | {"data": {"source": "file", "path": "large.h5"}}
    run(root, "a 4 GB file", experiment | {"methods": {"k": {"method": "k-fed"}}})


if __name__ == "__main__":
    parts = {
        f.__name__.replace("_", "-"): f
        for f in (planning, devices, server, large_device, streaming)
    }
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
