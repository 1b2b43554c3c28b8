"""On the server: whether the clusters are stronger than chance, which is independent features."""

from collections.abc import Sequence

import numpy as np

from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.pool import Pool
from fedsc.numerics.echo import echo_between, exceeds_chance
from fedsc.numerics.graphs import edge_list
from fedsc.numerics.points import Array

_APART = 0.005  # share of the devices' own edges between clusters


def crossing(pool: Pool, labels: Array) -> float:
    """The share of the records' ties, in the devices' own graphs, that join two clusters."""
    rows, columns, shares = edge_list(pool.links)
    return float(shares[labels[rows] != labels[columns]].sum() / len(labels))


def beyond_chance(uploads: Sequence[Upload], pool: Pool, labels: Array) -> bool:
    """Clusters on a grid have independent features, so it also counts if they do not touch."""
    if labels.any() and crossing(pool, labels) < _APART:
        return True
    tests = [upload["structure"] for upload in uploads if "structure" in upload]
    return exceeds_chance(np.array(tests or [echo_between(pool.means, pool.devices)]))
