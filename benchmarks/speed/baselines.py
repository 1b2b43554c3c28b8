"""Accuracy, CPU time and peak memory of the centralized methods, each in a process of its own.

python -m benchmarks.speed.baselines --points 40000                          20 subspaces in R²⁰
python -m benchmarks.speed.baselines --points 15000 --images coil100.npz     drawn as in Table III
"""

import argparse
import math
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.dealt import TABLE_III, deal
from fedsc.evaluation.scores import accuracy
from fedsc.methods import load_method
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.numerics.warm_up import warm_up


def make_points(count: int, images: Path | None) -> tuple[Array, Array]:
    if images is None:
        partition = {"devices": 1, "classes_per_device": 20, "points_per_class": count // 20}
    else:
        partition = TABLE_III | {"devices": math.ceil(count / 100)}
    devices, hidden = deal(images or {"source": "synthetic"}, partition, 0)
    return np.concatenate(devices)[:count], hidden["labels"][:count]


def measure(name: str, count: int, images: Path | None) -> str:
    rng = np.random.default_rng(0)
    points, labels = make_points(count, images)
    method = load_method(name)
    settings = method.settings(n_clusters=len(np.unique(labels)))
    with use_threads(1):
        warm_up()
        start = time.process_time()
        found = method.cluster(points, settings, rng)
        seconds = time.process_time() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return (
        f"{name:8} {points.shape[0]} × {points.shape[1]}  ACC {accuracy(labels, found.labels):5.1f}"
        f"  {seconds:6.1f} s (planned: {method.seconds(*points.shape):.0f})  {peak:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--points", type=int, default=10_000)
    parser.add_argument("--images", type=Path, help="an .npz file with `images` and `labels`")
    parser.add_argument("--methods", nargs="+", default=["tsc", "ssc", "ensc", "nsn", "ssc-omp"])
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in arguments.methods:
            print(
                pool.submit(measure, name, arguments.points, arguments.images).result(), flush=True
            )


if __name__ == "__main__":
    main()
