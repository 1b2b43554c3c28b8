"""fedsc beside the published procedure, on COIL-100 in Table III's setting.

    python benchmarks/speed.py data/coil100.npz

The file holds `images` (7200, 32, 32) and `labels`. Needs SPAMS and an otherwise idle machine.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import published
from common import table_rows, timed_run, write_config

from fedsc import FedSC
from fedsc.evaluation.scores import accuracy
from fedsc.numerics import homotopy, spams_solver
from fedsc.numerics.points import Array, gram_matrix, unit_rows
from fedsc.numerics.threads import use_threads
from fedsc.numerics.warm_up import warm_up
from fedsc.storage.batches import read_batch
from fedsc.storage.hdf5 import read_file

SETTINGS = {"local_clusters": 4, "subspace_dim": 1}
PARTITION = {"devices": 400, "classes_per_device": [2, 4], "points_per_class": 50}


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def read_shards(folder: Path) -> tuple[list[Array], Array]:
    [shards] = folder.glob("results/shards/*")
    truth = {}
    for path in shards.glob("*.truth.h5"):
        truth |= read_batch(path, "truth")[0]
    names = sorted(truth, key=int)
    devices = [read_file(shards / f"devices/{name}.h5", "shard")[0]["points"] for name in names]
    return devices, np.concatenate([truth[name]["labels"] for name in names])


def lasso_seconds(devices: list[Array]) -> tuple[float, float]:
    """Ours and one-call SPAMS, both from the same Gram matrices."""
    problems = [(gram_matrix(unit_rows(points)), np.arange(len(points))) for points in devices]

    def one_call(gram: Array, targets: Array) -> None:
        weights = spams_solver.lasso_weights(gram, targets, 1 / 50, False)
        spams_solver.weighted_lassos(spams_solver.gram_factor(gram), targets, weights, False)

    _, ours = timed(lambda: [homotopy.solve_lassos(*one, 1 / 50, 0.0, False) for one in problems])
    _, theirs = timed(lambda: [one_call(*one) for one in problems])
    return ours, theirs


def measure(data: Path, seed: int) -> dict[str, float]:
    experiment = {
        "data": {"source": "file", "path": str(data.absolute())},
        "partition": PARTITION | {"reuse": True, "jitter": 0.5},
        "methods": {"fed-sc": {"method": "fed-sc", **SETTINGS}},
        "seeds": [seed],
    }
    with tempfile.TemporaryDirectory() as name:
        write_config(Path(name), {"coil": experiment})
        wall, _, peak = timed_run(Path(name), "--cores", "2")
        [row] = table_rows(Path(name))
        devices, truth = read_shards(Path(name))
    model = FedSC(100, random_state=seed, **SETTINGS)
    with use_threads(1):
        theirs, their_seconds = timed(partial(published.fed_sc, devices, 100, 4, seed))
        ours, our_seconds = timed(partial(model.fit_predict, devices))
        lasso, spams = lasso_seconds(devices)
    return {
        "published ACC": accuracy(truth, np.concatenate(theirs)),
        "in-process ACC": accuracy(truth, np.concatenate(ours)),
        "workflow ACC": float(row["acc"]),
        "published s": their_seconds,
        "in-process s": our_seconds,
        "workflow s (wall, 2 cores)": wall,
        "workflow peak MB": peak,
        "one-call SPAMS s": spams,
        "homotopy s": lasso,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warm_up()
    runs = [measure(arguments.data, seed) for seed in range(arguments.seeds)]
    mean = {name: np.mean([run[name] for run in runs]) for name in runs[0]}
    for name, value in mean.items():
        print(f"{name:28}{value:8.2f}   by seed:", *(f"{run[name]:.2f}" for run in runs))
    print(f"round:    {mean['published s'] / mean['in-process s']:.1f}× faster")
    print(f"lasso:    {mean['one-call SPAMS s'] / mean['homotopy s']:.1f}× faster")
    print(f"workflow: {mean['workflow s (wall, 2 cores)'] / mean['published s']:.2f} of the time")


if __name__ == "__main__":
    main()
