"""How far the clusters repeat under other seeds."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from fedsc.errors import InputError
from fedsc.evaluation.scores import adjusted_rand_index, contingency
from fedsc.federation.messages import ServerState, Upload
from fedsc.federation.round import Round
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.reporting.study_page import Stability

_REPEATS = 4


def server_stability(
    round_: Round, uploads: Mapping[str, Upload], state: ServerState
) -> Stability | None:
    def again(seed: int) -> Array:
        with use_threads(1):
            return Round(round_.method, round_.settings, seed).combine(uploads)[1]["labels"]

    return stability(state["labels"], again, round_.seed, whole_round=False)


def stability(
    labels: Array, again: Callable[[int], Array], seed: int, whole_round: bool
) -> Stability | None:
    """How well `labels` agree with those that `again` gives for the next few seeds."""
    agreements, overlaps = [], []
    for other_seed in range(seed + 1, seed + 1 + _REPEATS):
        with suppress(InputError):  # another seed may leave fewer pieces than clusters
            other = again(other_seed)
            table = contingency(labels, other)
            union = table.sum(axis=0) + table.sum(axis=1, keepdims=True) - table
            overlaps.append((table / union).max(axis=1))
            agreements.append(adjusted_rand_index(labels, other))
    if not agreements:
        return None
    means = 100 * np.mean(overlaps, axis=0)
    by_cluster = dict(zip(np.unique(labels).tolist(), means.tolist(), strict=True))
    return Stability(agreements, by_cluster, whole_round)
