"""What keeps a record's values out of a release without ε: winsorising, and one record's noise.

This bounds nothing formally, as `privacy` does. docs/disclosure.md says what it leaves open.
"""

import hashlib
import math
from itertools import pairwise

import numpy as np
from scipy import sparse

from fedsc.numerics.columnwise import RANKS, deviation_sums, extremes
from fedsc.numerics.groups import members
from fedsc.numerics.hashing import as_single, row_hashes
from fedsc.numerics.points import Array, Points, dense
from fedsc.numerics.subspaces import principal_axes

FEW = RANKS  # a value shows only as far as this many records, or donors, reach it
_LOTS = 64


def secret_stream(points: Points, *grouping: Array, purpose: str = "") -> np.random.Generator:
    """Noise that only the records' holder can repeat, whatever their order.

    `grouping` has whole numbers for each record, and says which sums the noise is for. Other sums
    of the same records must get other noise, or their difference would be exact.
    """
    facts = np.column_stack((row_hashes(as_single(points)).view(np.int64), *grouping))
    digest = hashlib.sha256(purpose.encode() + facts[np.lexsort(facts.T)].tobytes())
    return np.random.default_rng(np.frombuffer(digest.digest(), "<u4"))


def winsorised(points: Points, donors: Array | None = None) -> Points:
    """Each feature clipped to twice the range that `FEW` records, or donors, reach from its ends.

    So a feature that fewer have is the same for all. One that is nearly all gaps becomes all gaps.
    """
    if not points.shape[0]:
        return points
    if donors is None and not sparse.issparse(points):
        size, (highest, lowest, present) = len(points), extremes(points)
    else:
        tops, bottoms = _by_lot(points, donors)
        highest, _, present = extremes(tops)
        size, lowest = len(tops), extremes(bottoms)[1]
    # The range always spans the middle half, also of a dozen records.
    places = np.clip(present // 4, 1, FEW) - 1, np.arange(points.shape[1])
    high, low = (np.where(present < min(8, size), np.nan, own[places]) for own in (highest, lowest))
    margin = (high - low) / 2
    # Whole numbers stay whole, so that `record_worth` still knows them.
    margin = np.where((high == np.rint(high)) & (low == np.rint(low)), np.floor(margin), margin)
    low, high = low - margin, high + margin
    if not sparse.issparse(points):
        clipped = np.maximum(points, low)  # several times as fast as np.clip
        return np.minimum(clipped, high, out=clipped)
    values = np.clip(points.data, low[points.indices], high[points.indices])
    return sparse.csr_array((values, points.indices, points.indptr), points.shape)


def _by_lot(points: Points, donors: Array | None) -> tuple[Array, Array]:
    """The highest and lowest values of a few lots of records or donors. It clips a bit more."""
    units = np.arange(points.shape[0]) if donors is None else np.unique_inverse(donors)[1]
    lots = np.random.default_rng(0).permutation(units.max() + 1)[units] % _LOTS
    highest, lowest = [], []
    for lot in np.unique(lots):
        own = points[lots == lot]
        highest.append(dense(own.max(axis=0)) if sparse.issparse(own) else np.fmax.reduce(own))
        lowest.append(dense(own.min(axis=0)) if sparse.issparse(own) else np.fmin.reduce(own))
    return np.array(highest), np.array(lowest)


def record_worth(points: Points) -> Array:
    """How far one record moves each feature's sum: Σd² / Σ|d| over the deviations from the mean.

    For a bell curve that is 1.25 standard deviations. Unlike those, it does not shrink where few
    records have the feature. A column of whole numbers is worth at least 1, or rounding would
    give a count back.
    """
    size, width = points.shape
    if sparse.issparse(points):
        values, columns = points.data, points.indices
        centre = np.bincount(columns, values, width) / size
        zeros, gaps = size - np.bincount(columns, minlength=width), abs(values - centre[columns])
        squares, lengths = (np.bincount(columns, gaps**n, width) for n in (2, 1))
        squares, lengths = squares + zeros * centre**2, lengths + zeros * abs(centre)
        whole = np.bincount(columns, values != np.rint(values), width) == 0
    else:
        squares, lengths = deviation_sums(points)
        whole = ~(points[0] % 1 > 0) & (lengths > 0)  # most columns are ruled out by one record
        whole[whole] = ~(abs(points[:, whole] - np.rint(points[:, whole])) > 0).any(axis=0)
    worth = np.divide(squares, lengths, out=np.zeros(width), where=lengths > 0)
    return np.maximum(worth, whole & (worth > 0))


def blurred(means: Array, shares: Array, worth: Array | float, rng: np.random.Generator) -> Array:
    """`shares` has the largest weight that one record, or donor, has in each row of `means`."""
    return means + np.reshape(shares, (len(means), -1)) * worth * rng.standard_normal(means.shape)


def blurred_variance(
    variance: Array, count: Array | float, worth: Array, rng: np.random.Generator
) -> Array:
    """For `count` records. A square varies √2 times as much as its mean is large."""
    return abs(variance + math.sqrt(2) * worth**2 / count * rng.standard_normal(variance.shape))


class Blur:
    """The sums over a device's pieces. Within a piece, all donors count alike."""

    def __init__(
        self, points: Points, pieces: Array, donors: Array | None, purpose: str, amount: float = 1
    ) -> None:
        self.units = np.arange(len(pieces)) if donors is None else np.unique_inverse(donors)[1]
        span = self.units.max() + 1
        cells, index, counts = np.unique(
            pieces * span + self.units, return_inverse=True, return_counts=True
        )
        self.sizes, self.amount = np.bincount(cells // span), amount
        order, starts = np.argsort(pieces, kind="stable"), np.cumsum([0, *np.bincount(pieces)])
        shares = 1 / (counts[index] * self.sizes[pieces])
        self.weights = sparse.csr_array((shares[order].astype(points.dtype), order, starts))
        self.rng = secret_stream(points, pieces, self.units, purpose=purpose)

    def means(self, exact: Array, worth: Array | float) -> Array:
        return blurred(exact, self.amount / self.sizes, worth, self.rng)

    def variance(self, exact: Array, count: Array, worth: Array) -> Array:
        return blurred_variance(exact, np.maximum(count, 1), self.amount * worth, self.rng)

    def axes(self, points: Points, ranks: Array, worth: Array) -> tuple[Array, Array]:
        """Each piece's principal axes, as long as its root mean square along them, and the piece.

        An axis is a weighted sum too. One that rests on a single record gets more noise.
        """
        blocks, shares = [], []
        for rank, (start, stop) in zip(ranks, pairwise(self.weights.indptr), strict=True):
            rows, roots = self.weights.indices[start:stop], np.sqrt(self.weights.data[start:stop])
            own = points[rows] * roots[:, None]
            values, axes = principal_axes(own, rank)
            factors = (own @ axes.T) * roots[:, None] / values
            by_unit = members(np.unique_inverse(self.units[rows])[1]) @ abs(factors)
            blocks.append(axes * np.copysign(values, factors.sum(axis=0))[:, None])
            # As in a mean if all count alike, and all of a record's weight if it makes the axis.
            shares.append(by_unit.max(axis=0) ** 2 * math.sqrt(len(by_unit)))
        owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        return blurred(np.vstack(blocks), self.amount * np.hstack(shares), worth, self.rng), owners
