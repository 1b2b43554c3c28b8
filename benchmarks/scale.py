"""How planning, devices and the server scale. All parts but the last run the real workflow.

python benchmarks/scale.py [planning] [devices] [server] [large-device] [streaming]
    [many-devices] [million] [sampled-server]
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import h5py
import numpy as np
from common import table_rows, timed_run, write_config

from fedsc.datasets.synthetic import draw_points, random_bases
from fedsc.evaluation.scores import accuracy
from fedsc.federation.messages import Upload
from fedsc.methods import fed_sc
from fedsc.numerics.threads import use_threads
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


def small(devices: int, classes: int, points: int) -> dict[str, Any]:
    """So few points cannot show how many subspaces they lie on, so the devices are told."""
    method = {"method": "fed-sc", "local_clusters": classes}
    return synthetic(devices, classes, points) | {"methods": {"fed-sc": method}}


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
    seconds = []
    for trials in (1, 500):
        write_config(root, {"scale": synthetic(400, 3) | {"seeds": list(range(trials))}})
        seconds.append(timed_run(root, "--", "--dry-run")[1])
    print(f"planning: {seconds[0]:.1f} CPU s for 1 trial, {seconds[1]:.1f} for 500")


def many_devices(root: Path) -> None:
    run(root, "200,000 devices of 12 points", small(200_000, 1, 12))


def million(root: Path) -> None:
    run(root, "a million devices of 12 points", small(1_000_000, 1, 12))


def sampled_server(root: Path) -> None:
    """The same uploads with and without the sampling, in settings where neither is perfect."""
    rng = np.random.default_rng(0)
    truth = rng.integers(20, size=75_000)
    for dimension, noise in ((5, 0.5), (9, 0.1)):
        samples = draw_points(random_bases(20, dimension, 20, rng), truth, noise, rng)
        uploads = [Upload(vectors=own) for own in np.split(samples.astype(np.float32), 25_000)]
        for most in (len(truth), fed_sc.MOST_COMPARED):
            with patch.object(fed_sc, "MOST_COMPARED", most), use_threads(1):
                start, settings = time.process_time(), fed_sc.FedSCSettings(n_clusters=20, gamma=5)
                found = fed_sc.combine(uploads, settings, np.random.default_rng(0))[1]["labels"]
            print(
                f"d = {dimension}, noise {noise}, {most:,} of {len(truth):,} compared: ACC "
                f"{accuracy(truth, found):.2f}, {time.process_time() - start:.0f} s"
            )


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
        for f in (
            planning,
            devices,
            server,
            large_device,
            streaming,
            many_devices,
            million,
            sampled_server,
        )
    }
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
