"""On the server: a shift of each device's records, and the evidence for removing it.

Pieces must be in order of device.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from fedsc.methods.fed_sc_plus.pool import Pool
from fedsc.methods.fed_sc_plus.uploads import first_rows
from fedsc.numerics.diffusion import cluster_means, members
from fedsc.numerics.points import Array, unit_rows
from fedsc.numerics.threads import map_blocks

CLEAR_GAIN = 0.05  # in agreement
_CLEAR_ASYMMETRY = 0.07  # by which the pieces' agreement must beat that of their opposites
_CLOSE_MATCH = 0.7  # unless it is this good: two classes are opposite each other once centred
_MOST_PARTNERS = 5
_BLOCK = 256
_MUTUAL = 3
_STEPS = 8
_MOST_PAIRED = 3000


@dataclass(frozen=True)
class Batches:
    corrected: bool
    shifts: Array  # (devices, axes)
    evidence: Array  # the agreement as the pieces came, and with each device centred


def find_batches(points: Array, metric: Array, pool: Pool, how: str) -> Batches:
    """Correct if centring each device on its own mean clearly brings the devices together.

    It does so where they hold the same classes, measured differently. But it also does where each
    holds classes of its own, and then leaves only scatter. That is told apart by its symmetry: a
    piece's opposite matches elsewhere as well as the piece does.
    """
    devices, weights = pool.devices, pool.weights
    probes = np.arange(0, len(points), math.ceil(len(points) / _BLOCK))

    def agreement(points: Array, sign: int = 1) -> float:
        return float(matches(sign * points[probes], devices[probes], points, devices).mean())

    shifts = cluster_means(points, devices, weights)
    usual = np.zeros_like(shifts[0])
    if how == "auto" and pool.uniform.any():
        # The mean of records that are all alike is their class, so they move as the others do.
        usual = usual if pool.uniform.all() else shifts[~pool.uniform].mean(axis=0)
        shifts[pool.uniform] = usual
    centred, whitened = points - shifts[devices], points @ metric
    before, after = agreement(whitened - usual @ metric), agreement(centred @ metric)
    if how == "auto" and after > before + CLEAR_GAIN:
        symmetric = min(agreement(centred, -1) + _CLEAR_ASYMMETRY, _CLOSE_MATCH)
        how = "on" if agreement(centred) > symmetric else "off"
    if how != "on" or not devices.any():
        return Batches(False, np.zeros_like(shifts), np.array([before, after]))

    # A device with few classes, or few pieces, has a mean that says little about its shift.
    whitened_centred = centred @ metric
    gains = matches(whitened_centred, devices, whitened_centred, devices)
    gains -= matches(whitened, devices, whitened_centred, devices)
    shifts[np.bincount(devices, gains) < -CLEAR_GAIN * np.bincount(devices)] = 0
    if len(points) <= _MOST_PAIRED:
        paired = _paired_shifts(points, metric, devices, shifts)
        by_pairs, by_means = (agreement((points - s[devices]) @ metric) for s in (paired, shifts))
        if by_pairs > by_means + CLEAR_GAIN:
            shifts = paired
    return Batches(True, shifts, np.array([before, after]))


def matches(queries: Array, homes: Array, points: Array, devices: Array) -> Array:
    """Each query's cosine with its best match on another device, averaged over the closer ones.

    One device would not do: two samples from one laboratory vouch for each other.
    """
    queries, points = unit_rows(queries, np.float32), unit_rows(points, np.float32)
    starts = first_rows(devices)
    count = min(_MOST_PARTNERS, max(len(starts) // 2, 1))

    def match(rows: Array) -> Array:
        best = np.maximum.reduceat(queries[rows] @ points.T, starts, axis=1)
        best[np.arange(len(rows)), homes[rows]] = 0
        return np.partition(np.maximum(best, 0), -count, axis=1)[:, -count:].mean(axis=1)

    return np.concatenate(map_blocks(match, np.arange(len(queries)), _BLOCK))


def _paired_shifts(points: Array, metric: Array, devices: Array, shifts: Array) -> Array:
    """Least squares over mutual nearest neighbours, which holds where the devices' mixes differ."""
    for _ in range(_STEPS):
        moved = points - shifts[devices]
        unit = unit_rows(moved @ metric, np.float32)
        cosines = unit @ unit.T
        near = np.hstack([_is_near(part) for part in np.hsplit(cosines, first_rows(devices)[1:])])
        one, other = np.nonzero(near & near.T & (devices[:, None] < devices) & (cosines > 0))
        choose = partial(sparse.csr_array, shape=(len(one), len(points)))
        weights, pairs = cosines[one, other] ** 2, np.arange(len(one))
        differences = choose((weights, (pairs, one))) - choose((weights, (pairs, other)))
        between = differences @ members(devices).T
        normal = (between.T @ between).toarray() + 0.1 * np.eye(len(shifts), dtype=np.float32)
        shifts = shifts + np.linalg.solve(normal, (between.T @ differences) @ moved)
    return shifts


def _is_near(cosines: Array) -> Array:
    count = min(_MUTUAL, cosines.shape[1])
    return cosines >= np.partition(cosines, -count, axis=1)[:, [-count]]
