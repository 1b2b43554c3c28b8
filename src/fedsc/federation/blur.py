"""The blur, which keeps one record's values out of an upload that is not differentially private.

Outlying values are first clipped (`winsorised`). Each sum then gets about as much noise as one
record moves it (`record_worth` and `Blur`). Unlike `privacy.py`, this gives no formal guarantee.
docs/explanation/disclosure.md says what it leaves open.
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
FEWEST_VALUES = 2 * FEW - 1  # among fewer, a rare value cannot be told from the usual one
_LOTS = 64  # the groups into which donors, or sparse records, are dealt to find extreme values


def secret_stream(points: Points, *grouping: Array, purpose: str = "") -> np.random.Generator:
    """Make a generator of noise that only the records' holder can repeat, whatever their order.

    Args:
        points: The records, (n_records, n_features), whose values seed the generator.
        *grouping: Arrays of whole numbers, each (n_records,), that say which sums the noise is for.
            Other sums of the same records must get other noise, or their difference would be exact.
        purpose: Tells apart several releases with the same grouping.
    """
    facts = np.column_stack((row_hashes(as_single(points)).view(np.int64), *grouping))
    digest = hashlib.sha256(purpose.encode() + facts[np.lexsort(facts.T)].tobytes())
    return np.random.default_rng(np.frombuffer(digest.digest(), "<u4"))


def winsorised(points: Points, donors: Array | None = None) -> Points:
    """Clip each feature to twice the range between its `FEW`-th lowest and highest values.

    Among few values, the range is that of the quartiles instead. Either way, a feature that fewer
    than `FEW` records have becomes the same for all, and one with under `FEWEST_VALUES` values
    becomes missing in all. A device that is itself smaller than that has no such protection.

    Args:
        points: The records, (n_records, n_features). NaN is a missing value.
        donors: Each record's donor, (n_records,). A donor's records then count as one value.

    Returns:
        The clipped records, dense or sparse as `points` are.
    """
    if not points.shape[0]:
        return points
    low, high = _clipping_range(points, donors)
    if not sparse.issparse(points):
        clipped = np.maximum(points, low)  # several times as fast as np.clip
        return np.minimum(clipped, high, out=clipped)
    values = np.clip(points.data, low[points.indices], high[points.indices])
    return sparse.csr_array((values, points.indices, points.indptr), points.shape)


def _clipping_range(points: Points, donors: Array | None) -> tuple[Array, Array]:
    """Return each feature's lower and upper limit, or NaN if it has too few values."""
    if donors is None and not sparse.issparse(points):
        tops = bottoms = points
        highest, lowest, present = extremes(points)
    else:
        tops, bottoms = _extremes_by_lot(points, donors)
        highest, _, present = extremes(tops)
        _, lowest, _ = extremes(bottoms)

    # The range always spans the middle half, also of a dozen records.
    ranks = np.clip(present // 4, 1, FEW) - 1
    features = np.arange(points.shape[1])
    high = highest[ranks, features]
    low = lowest[ranks, features]

    # A quartile of few values may itself be a rare one. So count who has the usual value.
    scarce = np.flatnonzero(ranks < FEW - 1)
    usual = highest[FEW - 1, scarce]
    n_usual = np.sum((tops[:, scarce] == usual) & (bottoms[:, scarce] == usual), axis=0)
    is_rare = (n_usual >= FEW) & (present[scarce] - n_usual < FEW)
    high[scarce[is_rare]] = low[scarce[is_rare]] = usual[is_rare]

    too_few = present < min(FEWEST_VALUES, len(tops))
    high[too_few] = low[too_few] = np.nan

    margin = (high - low) / 2
    # Whole numbers stay whole, so that `record_worth` still knows them.
    is_whole = (high == np.rint(high)) & (low == np.rint(low))
    margin = np.where(is_whole, np.floor(margin), margin)
    return low - margin, high + margin


def _extremes_by_lot(points: Points, donors: Array | None) -> tuple[Array, Array]:
    """Deal the records or donors into a few lots, and return each lot's highest and lowest values.

    Both are (n_lots, n_features). A lot then counts as one record, which clips a bit more.
    """
    units = np.arange(points.shape[0]) if donors is None else np.unique_inverse(donors)[1]
    lots = np.random.default_rng(0).permutation(units.max() + 1)[units] % _LOTS
    highest, lowest = [], []
    for lot in np.unique(lots):
        in_lot = points[lots == lot]
        if sparse.issparse(in_lot):
            highest.append(dense(in_lot.max(axis=0)))
            lowest.append(dense(in_lot.min(axis=0)))
        else:
            highest.append(np.fmax.reduce(in_lot))
            lowest.append(np.fmin.reduce(in_lot))
    return np.array(highest), np.array(lowest)


def record_worth(points: Points) -> Array:
    """Measure how far one record moves each feature's sum.

    That is Σd² / Σ|d| over the deviations d from the mean, which for a bell curve is 1.25 standard
    deviations. Unlike those, it does not shrink where few records have the feature. A column of
    whole numbers is worth at least 1, or rounding would give a count back.

    Args:
        points: The records, (n_records, n_features). In dense ones, NaN is a missing value.

    Returns:
        Each feature's worth, (n_features,), which is 0 for a constant one.
    """
    width = points.shape[1]
    if sparse.issparse(points):
        squares, lengths = _sparse_deviation_sums(points)
        whole = np.bincount(points.indices, points.data != np.rint(points.data), width) == 0
    else:
        squares, lengths = deviation_sums(points)
        whole = ~(points[0] % 1 > 0) & (lengths > 0)  # most columns are ruled out by one record
        whole[whole] = ~(abs(points[:, whole] - np.rint(points[:, whole])) > 0).any(axis=0)
    worth = np.divide(squares, lengths, out=np.zeros(width), where=lengths > 0)
    return np.where(whole & (worth > 0), np.maximum(worth, 1), worth)


def _sparse_deviation_sums(points: sparse.csr_array) -> tuple[Array, Array]:
    """Return each feature's Σd² and Σ|d|, counting the zeros that are not stored."""
    size, width = points.shape
    columns = points.indices
    centre = np.bincount(columns, points.data, width) / size
    deviations = abs(points.data - centre[columns])
    zeros = size - np.bincount(columns, minlength=width)
    squares = np.bincount(columns, deviations**2, width) + zeros * centre**2
    lengths = np.bincount(columns, deviations, width) + zeros * abs(centre)
    return squares, lengths


def blurred(means: Array, shares: Array, worth: Array | float, rng: np.random.Generator) -> Array:
    """Add to each mean as much Gaussian noise as one record, or donor, moves it.

    Args:
        means: The exact means, (n_means, n_features).
        shares: The largest weight that one record, or donor, has in each mean. It is (n_means,), or
            (n_means, n_features) where that differs between the features.
        worth: Each feature's `record_worth`, (n_features,), or one number for all.
        rng: A `secret_stream`.
    """
    return means + np.reshape(shares, (len(means), -1)) * worth * rng.standard_normal(means.shape)


class Blur:
    """Adds one record's worth of noise to statistics of a device's pieces.

    A unit is a donor, or a record if there are no donors. Within a piece, all units count alike.

    Args:
        points: The records, (n_records, n_features), whose values seed the noise.
        pieces: Each record's piece, numbered from 0, (n_records,).
        donors: Each record's donor, (n_records,), or None.
        purpose: Names the release, so that another one of the same records gets other noise.
        amount: Multiplies the noise.

    Attributes:
        units: Each record's unit, numbered from 0, (n_records,).
        sizes: The number of units in each piece, (n_pieces,).
        weights: Sparse, (n_pieces, n_records). `weights @ points` is the pieces' exact means.
        rng: The secret stream that the noise is drawn from.
    """

    def __init__(
        self, points: Points, pieces: Array, donors: Array | None, purpose: str, amount: float = 1
    ) -> None:
        self.amount = amount
        self.units = np.arange(len(pieces)) if donors is None else np.unique_inverse(donors)[1]

        # A cell is the records of one unit in one piece.
        n_units = self.units.max() + 1
        cells, cell_of_record, cell_sizes = np.unique(
            pieces * n_units + self.units, return_inverse=True, return_counts=True
        )
        self.sizes = np.bincount(cells // n_units)

        shares = 1 / (cell_sizes[cell_of_record] * self.sizes[pieces])
        order = np.argsort(pieces, kind="stable")
        starts = np.cumsum([0, *np.bincount(pieces)])
        self.weights = sparse.csr_array((shares[order].astype(points.dtype), order, starts))

        self.rng = secret_stream(points, pieces, self.units, purpose=purpose)

    def means(self, exact: Array, worth: Array | float) -> Array:
        """Blur the pieces' means, (n_pieces, n_features), given the features' `record_worth`."""
        return blurred(exact, self.amount / self.sizes, worth, self.rng)

    def variance(self, exact: Array, count: Array, worth: Array) -> Array:
        """Blur the features' variances, (n_features,), each of which is over `count` records."""
        # A square varies √2 times as much as its mean is large.
        deviation = math.sqrt(2) * (self.amount * worth) ** 2 / np.maximum(count, 1)
        return abs(exact + deviation * self.rng.standard_normal(exact.shape))

    def axes(self, points: Points, ranks: Array, worth: Array) -> tuple[Array, Array]:
        """Find each piece's principal axes, and blur them.

        An axis is a weighted sum of records too. One that rests on a single record gets more noise.

        Args:
            points: The records, (n_records, n_features).
            ranks: The most axes to find for each piece, (n_pieces,).
            worth: Each feature's `record_worth`, (n_features,).

        Returns:
            The axes, (n_axes, n_features), each as long as its piece's root mean square along it,
            and the piece of each, (n_axes,).
        """
        blocks, shares = [], []
        for rank, (start, stop) in zip(ranks, pairwise(self.weights.indptr), strict=True):
            rows = self.weights.indices[start:stop]
            roots = np.sqrt(self.weights.data[start:stop])
            weighted = points[rows] * roots[:, None]
            values, axes = principal_axes(weighted, rank)

            factors = (weighted @ axes.T) * roots[:, None] / values  # of each record in each axis
            by_unit = members(np.unique_inverse(self.units[rows])[1]) @ abs(factors)
            blocks.append(axes * np.copysign(values, factors.sum(axis=0))[:, None])
            # As in a mean if all count alike, and all of a record's weight if it makes the axis.
            shares.append(by_unit.max(axis=0) ** 2 * math.sqrt(len(by_unit)))
        owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        return blurred(np.vstack(blocks), self.amount * np.hstack(shares), worth, self.rng), owners
