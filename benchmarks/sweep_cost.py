"""A sweep of 120 small trials through `fedsc run`, beside a plain loop over the estimators.

python benchmarks/sweep_cost.py            # on 2 cores of an otherwise idle machine
python benchmarks/sweep_cost.py --slurm    # counts the submissions instead
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import table_rows, timed_run, write_config
from dealt import deal

from fedsc import FedSC, FedSCPlus, KFed
from fedsc.evaluation.scores import accuracy
from fedsc.numerics.warm_up import warm_up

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


def main(folder: Path) -> None:
    methods = {name: {"method": name} for name in MODELS}
    sweep = {"data": {"source": "synthetic"}, "partition": PARTITION, "methods": methods}
    write_config(folder, {"sweep": sweep | {"seeds": SEEDS}})
    warm_up()
    on_slurm = "--slurm" in sys.argv
    wall, cpu, _ = timed_run(folder, *(("--profile", "slurm") if on_slurm else ("--cores", "2")))
    jobs = len(list(folder.glob("results/run/jobs/*/*/*.done")))
    print(f"fedsc run: {wall:.1f} s, {cpu:.1f} CPU s here, {jobs} jobs", flush=True)
    if on_slurm:
        print((folder / "results/run/snakemake.log").read_text().count("SLURM jobid"), "submitted")
        return
    start = time.perf_counter()
    scores = loop()
    seconds = time.perf_counter() - start
    same = sum(scores[r["method"], int(r["seed"])] == float(r["acc"]) for r in table_rows(folder))
    print(f"loop: {seconds:.1f} s; the same ACC in {same} of {len(scores)} trials")
    print(f"fedsc run takes {wall / seconds:.2f} of the loop's time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
