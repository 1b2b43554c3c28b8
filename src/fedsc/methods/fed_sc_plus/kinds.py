"""What each kind of data needs: how a record is normalised, and how features are scaled."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy import sparse

from fedsc.errors import InputError, warn
from fedsc.numerics.points import Array, Points, dense, unit_rows
from fedsc.numerics.standardising import moments, reciprocal
from fedsc.numerics.whitening import Levelled

Kind = Literal["signal", "counts", "table", "embedding"]
KINDS: tuple[Kind, ...] = ("signal", "counts", "table", "embedding")  # as messages number them

LIBRARY_SIZE = 10_000
_PROBED = 200
_MANY_GENES = 50
_MOST_IN_TABLE = 500


def normalised(points: Points, kind: Kind) -> Points:
    """Each record on its own, so that all sites agree. Counts become log(1 + count in 10,000)."""
    if kind != "counts":
        return points
    if points.shape[0] and (lowest := points.min()) < 0:
        raise InputError(
            f"the kind counts needs raw counts, but there are values down to {lowest:g}; give the "
            "unscaled data (in an .h5ad file, with --layer), or another kind"
        )
    factors = LIBRARY_SIZE * reciprocal(points.sum(axis=1, dtype=np.float64))
    scaled = points * factors[:, None].astype(np.float32)
    return sparse.csr_array(scaled).log1p() if sparse.issparse(scaled) else np.log1p(scaled)


def bounded(points: Points, kind: Kind, bounds: Sequence[tuple[float, float]] | None) -> Array:
    """Each record on its own, dense and no longer than 1, as differential privacy needs it."""
    records = np.asarray(dense(normalised(points, kind)), np.float64)
    if bounds is not None:
        low, high = np.array(bounds).T
        return (2 * (np.clip(records, low, high) - low) / (high - low) - 1) / np.sqrt(len(bounds))
    unit = unit_rows(records)
    return Levelled.of(unit).rows() if kind == "signal" else unit


def feature_scales(spread: Array, kind: Kind) -> Array:
    """What each feature is divided by, given its standard deviation."""
    if kind == "table" or not spread.any():
        return spread
    if kind == "counts":  # variable genes count most, and rare ones do not explode
        return spread + np.median(spread[spread > 0])
    return np.full(len(spread), np.sqrt(np.mean(spread**2)))


def warn_of_another_kind(points: Points, kind: Kind) -> None:
    if kind not in ("signal", "counts") or points.shape[0] < 10:
        return
    probe = dense(points[:: 1 + points.shape[0] // _PROBED])
    whole = np.array_equal(probe[:20], np.rint(probe[:20]))
    if kind == "counts":
        if not whole and probe.max() < np.log(100 * LIBRARY_SIZE):
            warn(
                "the values are small fractions, as if already normalised, but the kind is counts; "
                "give the raw counts (in an .h5ad file, with --layer), or use --kind embedding"
            )
    elif whole and _like_counts(probe):
        warn("the values look like raw counts; if they are, give --kind counts (kind: counts)")
    elif probe.shape[1] <= _MOST_IN_TABLE and _like_a_table(probe):
        warn("the columns look to be in different units; if so, give --kind table (kind: table)")


def _like_counts(whole: Array) -> bool:
    """Unlike pixels, counts have no ceiling, are mostly small, and differ from the next column."""
    if whole.shape[1] < _MANY_GENES or whole.min() < 0:
        return False
    at_ceiling = np.mean(whole.max(axis=1) >= 0.95 * whole.max())
    near, far = (abs(whole - np.roll(whole, n, axis=1)).mean() for n in (1, whole.shape[1] // 2))
    return bool(at_ceiling < 0.1 and np.mean(whole[whole > 0] <= 10) > 0.3 and near > 0.4 * far)


def _like_a_table(probe: Array) -> bool:
    """Among the columns that are mostly filled, so that an image's empty border does not count."""
    filled = np.count_nonzero(probe, axis=0) > len(probe) / 2
    spread = moments(probe[:, filled])[1]
    if np.count_nonzero(spread) < 2:
        return False
    low, high = np.percentile(spread[spread > 0], (10, 90))
    return bool(high > 10 * low)
