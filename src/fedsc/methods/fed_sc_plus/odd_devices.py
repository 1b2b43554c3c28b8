"""On the server: devices whose uploads would spoil the clusters of the others.

Matching no other device is not enough, since a device may hold classes of its own. Its records
must also differ in kind: scatter unlike everyone else's, or have no structure where theirs do.
"""

import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.batches import CLEAR_GAIN, matches
from fedsc.methods.fed_sc_plus.pool import Pool
from fedsc.methods.fed_sc_plus.segmentation import piece_count
from fedsc.numerics.diffusion import cluster_means
from fedsc.numerics.points import Array
from fedsc.numerics.standardising import reciprocal

_FEWEST_DEVICES = 3  # so that the usual ones are a majority
_UNUSUAL = math.log(1.5)  # ratio of the scatter to the median device's
_ABSURD = math.log(10)
_DEVIATIONS = 6  # median absolute ones, where the devices vary much anyway
_POOR_MATCH = 0.6  # of the median device's
_OVERSIZED = 10
_MOST_PROBED = 20  # usual devices, to learn how well one matches


class Oddity(IntEnum):
    NONE = 0
    LOOSE = 5
    TIGHT = 6
    OVERSIZED = 3
    CENTRED = 4
    FEATURELESS = 5  # noise, or else a single class that no other device has
    UNITS = 6


def oddities(uploads: Sequence[Upload], pool: Pool, least: int) -> Array:
    """An `Oddity` for each device."""
    found = np.zeros(len(uploads), np.uint8)
    if len(found) < _FEWEST_DEVICES:
        return found
    ratios = np.log(np.maximum(pool.scatter, 1e-30))
    ratios -= np.median(ratios)
    unusual = np.abs(ratios) > max(_UNUSUAL, _DEVIATIONS * np.median(np.abs(ratios)))
    featureless = pool.uniform & (pool.uniform.mean() < 0.5)
    if (suspects := unusual | featureless).any():
        unmatched = _unmatched(pool, suspects)
        found[featureless & unmatched] = Oddity.FEATURELESS
        scattered = unusual & (unmatched | (np.abs(ratios) > _ABSURD))
        found[scattered] = np.where(ratios > 0, Oddity.LOOSE, Oddity.TIGHT)[scattered]
    if pool.kind == "table":
        found[_in_other_units(uploads)] = Oddity.UNITS
    found[_centred(uploads, pool)] = Oddity.CENTRED
    found[_oversized(pool, least)] = Oddity.OVERSIZED
    return found


def _centred(uploads: Sequence[Upload], pool: Pool) -> Array:
    """A mean at the origin, where the other devices share one that is far from it."""
    if pool.scaling:
        centres = np.array([upload["centre"] for upload in uploads])
    else:
        centres = cluster_means(pool.means, pool.devices, pool.weights)
    usual = np.median(centres, axis=0)
    distance = np.linalg.norm(usual)
    shared = np.median(np.linalg.norm(centres - usual, axis=1)) < distance / 2
    return shared & (np.linalg.norm(centres, axis=1) < distance / 5)


def _in_other_units(uploads: Sequence[Upload]) -> Array:
    spreads = np.array([upload["spread"] for upload in uploads])
    ratios = spreads * reciprocal(np.median(spreads, axis=0))
    return np.mean(np.abs(np.log(np.where(ratios > 0, ratios, 1))) > _ABSURD, axis=1) > 1 / 3


def _oversized(pool: Pool, least: int) -> list[int]:
    """A large device has large pieces, but also many of them."""
    totals = np.bincount(pool.devices, pool.sizes)
    large = pool.sizes > _OVERSIZED * np.median(pool.sizes)
    return [
        device
        for device, size in zip(pool.devices[large], pool.sizes[large], strict=True)
        if size > _OVERSIZED * totals[device] / piece_count(int(totals[device]), least)
    ]


def _unmatched(pool: Pool, suspects: Array) -> Array:
    """As the pieces came or, if that suits the usual devices better, with each device centred."""
    devices, centres = pool.devices, cluster_means(pool.means, pool.devices)
    step = math.ceil(len(suspects) / _MOST_PROBED)
    probes = np.flatnonzero(suspects[devices] | (devices % step == 0))
    counts = np.bincount(devices[probes], minlength=len(suspects))

    def quality(points: Array) -> tuple[Array, float]:
        found = matches(points[probes], devices[probes], points, devices)
        each = np.bincount(devices[probes], found, len(suspects)) / np.maximum(counts, 1)
        return each, float(np.median(each[::step]))

    plain = quality(pool.means - np.median(centres, axis=0))
    centred = quality(pool.means - centres[devices])
    each, typical = centred if centred[1] > plain[1] + CLEAR_GAIN else plain
    return each < _POOR_MATCH * typical
