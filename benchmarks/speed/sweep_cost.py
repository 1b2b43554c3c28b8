"""What a sweep costs. Times need 2 cores of an otherwise idle machine.

loop     120 small trials, beside a plain loop over the estimators
slurm    the same trials' submissions
demo     `make run`'s sweep; with --beside, another checkout's too
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np

from benchmarks.common import table_rows, timed_run, write_config
from benchmarks.dealt import deal
from fedsc import FedSC, FedSCPlus, KFed
from fedsc.evaluation.scores import accuracy
from fedsc.numerics.warm_up import warm_up
from fedsc.sweep import bundle

SEEDS = list(range(40))
PARTITION = {"devices": 100, "classes_per_device": 3, "points_per_class": 50}
MODELS = {"fed-sc": FedSC(20), "fed-sc-plus": FedSCPlus(20), "k-fed": KFed(20, local_clusters=3)}


def loop() -> dict[tuple[str, int], float]:
    scores = {}
    for seed in SEEDS:
        devices, hidden = deal({"source": "synthetic"}, PARTITION, seed)
        for name, model in MODELS.items():
            found = model.set_params(random_state=seed).fit_predict(devices)
            scores[name, seed] = accuracy(hidden["labels"], np.concatenate(found))
    return scores


def write_sweep(folder: Path) -> None:
    methods = {name: {"method": name} for name in MODELS}
    sweep = {"data": {"source": "synthetic"}, "partition": PARTITION, "methods": methods}
    write_config(folder, {"sweep": sweep | {"seeds": SEEDS}})


def beside_the_loop(folder: Path) -> None:
    write_sweep(folder)
    wall, cpu, _ = timed_run(folder, "--cores", "2")
    jobs = len(list(folder.glob("results/run/jobs/*/*/*.done")))
    print(f"fedsc run: {wall:.1f} s, {cpu:.1f} CPU s, {jobs} jobs", flush=True)
    start = time.perf_counter()
    scores = loop()
    seconds = time.perf_counter() - start
    same = sum(scores[r["method"], int(r["seed"])] == float(r["acc"]) for r in table_rows(folder))
    print(f"loop: {seconds:.1f} s; the same ACC in {same} of {len(scores)} trials")
    print(f"fedsc run takes {wall / seconds:.2f} of the loop's time")


def on_slurm(folder: Path) -> None:
    write_sweep(folder)
    wall = timed_run(folder, "--profile", "slurm")[0]
    submitted = (folder / "results/run/snakemake.log").read_text().count("SLURM jobid")
    print(f"{len(table_rows(folder))} trials in {wall:.0f} s and {submitted} submissions")


def demonstration(folder: Path, other: Path | None) -> None:
    """Cold runs in turn. The median leaves out a first one that had to compile."""
    shutil.copy(bundle.CONFIGS / "config.yaml", folder)
    seconds: dict[Path, list[float]] = {root: [] for root in (bundle.ROOT, other) if root}
    for root in [*seconds] * 3:
        shutil.rmtree(folder / "results", ignore_errors=True)
        with patch.dict(os.environ, PYTHONPATH=str(root.absolute() / "src")):
            seconds[root].append(timed_run(folder, "--cores", "2")[0])
    for root, own in seconds.items():
        print(f"{root}: {median(own):.1f} s, the median of", *(f"{one:.1f}" for one in own))
    if other:
        print(f"ratio: {median(seconds[bundle.ROOT]) / median(seconds[other]):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["loop", "slurm", "demo"], nargs="?", default="loop")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    arguments = parser.parse_args()
    warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part == "demo":
            demonstration(Path(scratch), arguments.beside)
        else:
            (on_slurm if arguments.part == "slurm" else beside_the_loop)(Path(scratch))
