"""Whether devices hold the clusters in different shares.

A device's context (its own class shares, its pieces' labels and its neighbour graph) labels its
records much better where devices hold a few classes each. Where devices are alike, it only
magnifies chance: the records of one device err together, and the clusters then seem to differ
between devices. So context is used only where the server finds that the devices differ at all,
and then only by a device whose own records reject the study's shares.
"""

import numpy as np
from scipy.special import chdtrc, xlogy

from fedsc.numerics.points import Array

_LEVEL_OF_STUDY = 0.05
_LEVEL_OF_DEVICE = 1e-4  # lower, since a study has many devices


def mixes_differ(devices: Array, labels: Array) -> bool:
    """On the server: Pearson's χ² test of devices against clusters, for the pieces.

    The records of a piece are labelled together, so the piece is what counts as one observation.
    """
    counts = np.zeros((devices.max() + 1, labels.max() + 1))
    np.add.at(counts, (devices, labels), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(labels)
    statistic = np.sum((counts - expected) ** 2 / expected)
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return freedom > 0 and bool(chdtrc(freedom, statistic) < _LEVEL_OF_STUDY)


def rejects_shares(counts: Array, shares: Array) -> bool:
    """On a device: a likelihood-ratio test of its records in each cluster against `shares`."""
    statistic = 2 * xlogy(counts, counts / (max(counts.sum(), 1) * shares)).sum()
    return len(shares) > 1 and bool(chdtrc(len(shares) - 1, statistic) < _LEVEL_OF_DEVICE)
