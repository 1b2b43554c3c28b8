"""On the server: whether the clusters are stronger than chance, which is independent features."""

from collections.abc import Sequence

import numpy as np

from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.pool import Pool
from fedsc.numerics.echo import Strength, echo_between, strength
from fedsc.numerics.graphs import edge_list
from fedsc.numerics.points import Array

_APART = 0.005  # share of the devices' own edges between clusters
_TELLING_PIECES = 3


def crossing(pool: Pool, labels: Array) -> float:
    """The share of the records' ties, in the devices' own graphs, that join two clusters."""
    rows, columns, shares = edge_list(pool.links)
    return float(shares[labels[rows] != labels[columns]].sum() / len(labels))


def against_chance(uploads: Sequence[Upload], pool: Pool, labels: Array) -> Strength:
    """By the records' own tests or, where the uploads have none, by the pieces of all devices."""
    tests = [upload["structure"] for upload in uploads if "structure" in upload]
    found = strength(np.array(tests or [echo_between(pool.means, pool.devices)]))
    if np.median(np.bincount(pool.devices)) < _TELLING_PIECES:
        # Each device may hold one class, and then the structure lies between the devices.
        between = strength(echo_between(pool.means, pool.devices, each_centred=False)[None])
        return between if found == Strength.UNTESTED else max(found, between)
    # Clusters on a grid have independent features, so it also counts if they do not touch.
    apart = labels.any() and not pool.private and crossing(pool, labels) < _APART
    return Strength.CLEAR if apart else found
