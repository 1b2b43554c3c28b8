"""Fed-SC+'s CPU time against Fed-SC's on COIL-100, and against pooled Harmony on the real sites.

It needs `pip install harmonypy==0.0.10`.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import harmonypy
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from benchmarks.accuracy.cases import Shards, chosen, shards, trials
from benchmarks.common import print_row
from fedsc import FedSC, FedSCPlus
from fedsc.evaluation.scores import accuracy
from fedsc.methods.fed_sc_plus.kinds import normalised
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.numerics.warm_up import warm_up


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def against_fed_sc(seeds: range) -> None:
    rows = []
    for seed in seeds:
        devices = shards("coil100/reuse-400", seed).devices
        paper = FedSC(100, local_clusters=4, subspace_dim=1, random_state=seed)
        for model in (paper, FedSCPlus(100, random_state=seed)):
            seconds = min(timed(partial(model.fit, devices))[0] for _ in range(2))
            rows.append((seconds, model.uplink_bits_ / 1e6, model.downlink_bits_ / 1e6))
    paper, plus = np.array(rows[::2]), np.array(rows[1::2])
    print_row("Median", "Fed-SC", "Fed-SC+", "Ratio")
    for column, name in enumerate(("CPU s", "Mbit up", "Mbit down")):
        medians = np.median((paper, plus, plus / paper), axis=1)[:, column]
        print_row(name, *(f"{value:.2f}" for value in medians))


def harmony(data: Shards) -> Array:
    points = normalised(np.vstack(list(data.devices.values())).astype(float), data.kind)
    points = points if data.kind == "embedding" else scale(points)
    points = PCA(min(30, points.shape[1]), random_state=data.seed).fit_transform(points)
    sites = np.repeat(list(data.devices), list(map(len, data.devices.values())))
    corrected = harmonypy.run_harmony(points, pd.DataFrame({"site": sites}), "site", verbose=False)
    return KMeans(data.classes, n_init=10, random_state=data.seed).fit_predict(corrected.Z_corr.T)


def federated_seconds(data: Shards) -> float:
    """The slowest site, with its labelling, and the server."""
    round_, devices = data.round(), data.devices
    made = {name: timed(partial(round_.summarize, name, devices[name])) for name in devices}
    server, (replies, _) = timed(partial(round_.combine, {n: made[n][1][1] for n in devices}))
    return server + max(
        seconds + timed(partial(round_.relabel, name, devices[name], state, replies[name]))[0]
        for name, (seconds, (state, _)) in made.items()
    )


def against_harmony(cases: list[str]) -> None:
    print_row("Set", "Fed-SC+ s", "Pooled s", "Pooled ACC")
    rows = []
    for case in cases:
        data = shards(case, 0)
        seconds, labels = timed(partial(harmony, data))
        rows.append((federated_seconds(data), seconds, accuracy(data.labels, labels)))
        print_row(case, *rows[-1])
    print_row("Sum, sum and mean", *np.sum(rows, axis=0) / (1, 1, len(rows)))


if __name__ == "__main__":
    cases, seeds = chosen(__doc__, list(trials("real_sites")), 5)
    warm_up()
    with use_threads(1):
        against_fed_sc(seeds)
        against_harmony(cases)
