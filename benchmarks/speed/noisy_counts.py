"""`FedSC` with its defaults on noisy counts, where unbounded lassos would take hours."""

import time
import warnings

import numpy as np

from fedsc import FedSC
from fedsc.evaluation.scores import accuracy
from fedsc.numerics.warm_up import warm_up

SITES, CELLS, GENES, TYPES = 2, 1400, 3000, 4


def main() -> None:
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-1, 1, GENES) * rng.lognormal(0, 0.5, (TYPES, GENES))
    truth = rng.integers(TYPES, size=SITES * CELLS)
    sites = np.split(rng.poisson(rates[truth]), SITES)
    warm_up()
    for settings in ({}, {"gamma": 3}):
        start = time.process_time()
        with warnings.catch_warnings(record=True, action="always") as told:
            try:
                labels = FedSC(TYPES, random_state=0, **settings).fit_predict(sites)
                outcome = f"ACC {accuracy(truth, np.concatenate(labels)):.1f}"
            except ValueError as error:
                outcome = f"error: {error}"
        print(f"{settings or 'defaults'}: {time.process_time() - start:.1f} s, {outcome}")
        print(*(f"  warning: {warning.message}\n" for warning in told), sep="", end="")


if __name__ == "__main__":
    main()
