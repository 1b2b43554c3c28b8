"""CPU time and bits against Fed-SC's, and time and memory with many devices or one large one."""

import argparse
import resource
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from cases import deal, dealings, print_row, shards

from fedsc import FedSC, FedSCPlus
from fedsc.datasets.partitions import Partition
from fedsc.evaluation.scores import accuracy
from fedsc.federation.round import Round
from fedsc.methods.fed_sc_plus import METHOD
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.numerics.warm_up import warm_up

Devices = Callable[[], Iterable[tuple[Array, Array]]]


def against_fed_sc() -> None:
    data = shards("coil100/reuse-400", 0)
    models = {
        "Fed-SC": FedSC(100, local_clusters=4, subspace_dim=1, random_state=0),
        "Fed-SC+": FedSCPlus(100, random_state=0),
    }
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(5):
        for name, model in models.items():
            start = time.process_time()
            model.fit(data.devices)
            seconds[name].append(time.process_time() - start)
    print_row("Method", "Median CPU s", "Mbit up", "Mbit down")
    for name, model in models.items():
        median = f"{np.median(seconds[name]):.2f}"
        print_row(name, median, model.uplink_bits_ / 1e6, f"{model.downlink_bits_ / 1e6:.2f}")


def many_devices(case: str, count: int) -> Iterable[tuple[Array, Array]]:
    dealing = dealings()[case]
    partition = dealing.partition.model_dump(exclude_defaults=True) | {"devices": count}
    return deal(dealing, Partition.parse(partition), 0)


def one_large_device() -> Iterable[tuple[Array, Array]]:
    rng = np.random.default_rng(0)
    labels = rng.integers(20, size=20_000)
    yield rng.random((20, 1000))[labels] + rng.standard_normal((20_000, 1000)), labels


def streamed(devices: Devices, n_clusters: int) -> tuple[float, str, str]:
    """ACC, CPU seconds and peak GB. Devices are dealt twice, so that none need be held."""
    round_ = Round(METHOD, METHOD.settings(n_clusters=n_clusters), 0)
    warm_up()
    start = time.process_time()
    with use_threads(1):
        summaries = [round_.summarize(str(z), own) for z, (own, _) in enumerate(devices())]
        replies, _ = round_.combine({str(z): sent for z, (_, sent) in enumerate(summaries)})
        pairs = [
            (labels, round_.relabel(str(z), own, summaries[z][0], replies[str(z)])[0])
            for z, (own, labels) in enumerate(devices())
        ]
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return accuracy(*np.hstack(pairs)), f"{seconds:.0f}", f"{peak * 1024 / 1e9:.2f}"


SCALES = {
    "synthetic-10000": (partial(many_devices, "synthetic/clean", 10_000), 20),
    "coil100-2000": (partial(many_devices, "coil100/reuse-400", 2000), 100),
    "dense-20000x1000": (one_large_device, 20),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[*SCALES, "fed-sc"])
    wanted = parser.parse_args().only
    print_row("Run", "ACC", "CPU s", "Peak GB")
    for name in filter(wanted.__contains__, SCALES):
        with ProcessPoolExecutor(1) as pool:  # a fresh process, for its own peak
            print_row(name, *pool.submit(streamed, *SCALES[name]).result())
    if "fed-sc" in wanted:
        against_fed_sc()


if __name__ == "__main__":
    main()
