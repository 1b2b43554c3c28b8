"""A lower bound on ε from planted records, with the noise and without it.

python -m benchmarks.privacy.audit [--runs 600]

A site is summarized many times with and without one planted unit, which is extreme in a feature
where all others are flat. The attacker tries several statistics of the whole upload, and picks one
and its threshold on half of the runs. The other half gives Clopper–Pearson bounds at 95% in all.
"""

import argparse
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from scipy.stats import beta

from benchmarks.common import print_row
from fedsc.federation.messages import Upload
from fedsc.federation.privacy import Budget
from fedsc.federation.round import Round
from fedsc.methods.fed_sc_plus import METHOD
from fedsc.methods.fed_sc_plus.uploads import piece_means
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads

EPSILON, DELTA, RECORDS, WIDTH = 2, 1e-6, 400, 8
# The kind, and how many records the planted unit has.
SETUPS = (("signal", 1), ("counts", 1), ("embedding", 1), ("table", 1), ("embedding", 50))


def statistics(upload: Upload) -> Array:
    sizes = upload["sizes"]
    if not len(sizes):
        return np.zeros(8)
    planted = piece_means(upload)[:, 0]
    scales = [upload.get(name, [0])[0] for name in ("centre", "spread")]
    shape = [len(sizes), sizes.sum(), upload["links"].sum()]
    return np.array([sizes @ planted, (sizes * planted).max(), planted.max(), *scales, *shape])


def observed(kind: str, planted: int, seeds: range) -> Array:
    rng = np.random.default_rng(0)
    points = rng.poisson(
        np.where(np.arange(WIDTH) % 2 == rng.integers(2, size=(RECORDS, 1)), 30, 5)
    )
    points[:, 0] = 0
    points = np.vstack((points, np.tile(60 * np.eye(WIDTH)[0], (planted, 1))))
    donors = np.minimum(np.arange(len(points)), RECORDS)
    bounds = [(0, 60)] * WIDTH if kind == "table" else None
    settings = METHOD.settings(kind=kind, epsilon=EPSILON, delta=DELTA, bounds=bounds)
    uploads = (Round(METHOD, settings, seed).summarize("a", points, donors)[1] for seed in seeds)
    return np.array(list(map(statistics, uploads)))


def bound(hits: Array, false_alarms: Array, runs: int) -> Array:
    surely = np.nan_to_num(beta.ppf(0.025, hits, runs - hits + 1))
    at_most = np.nan_to_num(beta.ppf(0.975, false_alarms + 1, runs - false_alarms), nan=1)
    return np.log(np.maximum((surely - DELTA) / at_most, 1))


def lower_bound(inside: Array, outside: Array) -> float:
    """Each is (runs, statistics). A statistic may go either way."""
    (ins, test_ins), (outs, test_outs) = (
        np.vsplit(np.hstack((s, -s)), 2) for s in (inside, outside)
    )
    above = ((side[None] > outs[:, None]).sum(axis=1) for side in (ins, outs))
    run, column = np.unravel_index(bound(*above, len(ins)).argmax(), outs.shape)
    above = (np.sum(side[:, column] > outs[run, column]) for side in (test_ins, test_outs))
    return float(bound(*above, len(ins)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=600)
    runs = parser.parse_args().runs // 2 * 2
    print_row("Kind", "Planted records", "Claimed ε", "Lower bound", "Without noise")
    for kind, planted in SETUPS:
        bounds = []
        for change in (nullcontext(), patch.object(Budget, "_release", lambda _, exact, __: exact)):
            with change, use_threads(1):
                worlds = (
                    observed(kind, planted, range(runs)),
                    observed(kind, 0, range(runs, 2 * runs)),
                )
            bounds.append(f"{lower_bound(*worlds):.2f}")
        print_row(kind, planted, EPSILON, *bounds)


if __name__ == "__main__":
    main()
