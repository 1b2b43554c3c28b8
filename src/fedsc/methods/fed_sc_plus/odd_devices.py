"""On the server: devices whose uploads would spoil the clusters of the others.

Matching no other device is not enough, since a device may hold classes of its own. Its records
must also scatter unlike everyone else's, as noise does, or values on another scale.
"""

import math
from enum import IntEnum

import numpy as np

from fedsc.methods.fed_sc_plus.batches import CLEAR_GAIN, matches
from fedsc.methods.fed_sc_plus.pool import Pool
from fedsc.methods.fed_sc_plus.segmentation import piece_count
from fedsc.numerics.diffusion import cluster_means
from fedsc.numerics.points import Array

_FEWEST_DEVICES = 3  # so that the usual ones are a majority
_UNUSUAL = math.log(1.5)  # ratio of the scatter to the median device's
_ABSURD = math.log(10)
_DEVIATIONS = 6  # median absolute ones, where the devices vary much anyway
_POOR_MATCH = 0.6  # of the median device's
_OVERSIZED = 10
_MOST_PROBED = 1000


class Oddity(IntEnum):
    NONE = 0
    LOOSE = 1
    TIGHT = 2
    OVERSIZED = 3


def oddities(pool: Pool, least: int) -> Array:
    """An `Oddity` for each device."""
    found = np.zeros(pool.devices[-1] + 1, np.uint8)
    if len(found) < _FEWEST_DEVICES:
        return found
    ratios = np.log(np.maximum(pool.scatter, 1e-30))
    ratios -= np.median(ratios)
    usual = _DEVIATIONS * np.median(np.abs(ratios))
    unusual = np.abs(ratios) > max(_UNUSUAL, usual)
    if unusual.any():
        odd = unusual & (_unmatched(pool, unusual) | (np.abs(ratios) > _ABSURD))
        found[odd] = np.where(ratios > 0, Oddity.LOOSE, Oddity.TIGHT)[odd]
    # A large device has large pieces, but also many of them.
    totals = np.bincount(pool.devices, pool.sizes)
    for piece in np.flatnonzero(pool.sizes > _OVERSIZED * np.median(pool.sizes)):
        total = totals[pool.devices[piece]]
        if pool.sizes[piece] > _OVERSIZED * total / piece_count(int(total), least):
            found[pool.devices[piece]] = Oddity.OVERSIZED
    return found


def _unmatched(pool: Pool, suspects: Array) -> Array:
    """As the pieces came or, if that suits the usual devices better, with each device centred."""
    devices, centres = pool.devices, cluster_means(pool.means, pool.devices)
    probes = np.flatnonzero(suspects[devices] | (devices < _MOST_PROBED))
    counts = np.bincount(devices[probes], minlength=len(suspects))

    def quality(points: Array) -> tuple[Array, float]:
        found = matches(points[probes], devices[probes], points, devices)
        each = np.bincount(devices[probes], found, len(suspects)) / np.maximum(counts, 1)
        return each, float(np.median(each[counts > 0]))

    plain = quality(pool.means - np.median(centres, axis=0))
    centred = quality(pool.means - centres[devices])
    each, typical = centred if centred[1] > plain[1] + CLEAR_GAIN else plain
    return each < _POOR_MATCH * typical
