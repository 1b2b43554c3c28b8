"""What each kind of data needs, and the signs that data is of another kind than was said."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from fedsc.errors import InputError, warn
from fedsc.numerics.points import Array, Points, dense
from fedsc.numerics.standardising import moments, reciprocal

Kind = Literal["signal", "counts", "table", "embedding"]

LIBRARY_SIZE = 10_000
_PROBED = 200  # records that show the kind
_MANY_GENES = 50
_MOST_IN_TABLE = 500


def _log_normalised(counts: Points) -> Points:
    """log(1 + count in 10,000)."""
    if counts.shape[0] and (lowest := counts.min()) < 0:
        raise InputError(
            f"the kind counts needs raw counts, but there are values down to {lowest:g}; give the "
            "unscaled data (in an .h5ad file, with --layer), or another kind"
        )
    factors = LIBRARY_SIZE * reciprocal(counts.sum(axis=1, dtype=np.float64))
    scaled = counts * factors[:, None].astype(np.float32)
    return sparse.csr_array(scaled).log1p() if sparse.issparse(scaled) else np.log1p(scaled)


def _gene_scales(spread: Array) -> Array:
    """Variable genes count most, and rare ones do not explode."""
    return spread + np.median(spread[spread > 0]) if spread.any() else spread


def _one_scale(spread: Array) -> Array:
    return np.full(len(spread), np.sqrt(np.mean(spread**2)))


@dataclass(frozen=True)
class Recipe:
    normalised: Callable[[Points], Points] = lambda points: points  # each record on its own
    scales: Callable[[Array], Array] = _one_scale  # of the features, from their deviations
    subspaces: bool = False  # a record is a sum of others of its class, and features stay unscaled
    by_direction: bool = False  # a rescaled record is a copy, and zero is no record
    columns: bool = False  # features may have gaps, levels and skew
    piece_size: float = 1.0  # aimed for, in multiples of the floor
    # At the server: at least so many principal axes, and so many for each cluster.
    axes: tuple[int, int] = 30, 2
    graph_axes: tuple[int, int] = 30, 2
    nested: bool = False  # small classes lie beside large ones, which a tree finds best


KINDS: dict[Kind, Recipe] = {  # in the order in which states number them
    "signal": Recipe(
        subspaces=True, by_direction=True, piece_size=1.2, axes=(50, 3), graph_axes=(50, 3)
    ),
    "counts": Recipe(
        _log_normalised,
        _gene_scales,
        by_direction=True,
        graph_axes=(10, 1),
        nested=True,
    ),
    "table": Recipe(scales=np.copy, columns=True),
    "embedding": Recipe(),
}


def normalised(points: Points, kind: Kind | None) -> Points:
    return KINDS[kind or "signal"].normalised(points)


def sampled(devices: Iterable[Points], count: int = 1) -> Array:
    """Enough records to judge the kind by, evenly from each of `count` devices of one width."""
    each = math.ceil(_PROBED / count)
    parts = [points[:: math.ceil(points.shape[0] / each)] for points in devices if points.shape[0]]
    return np.vstack([dense(part) for part in parts]) if parts else np.empty((0, 0))


def likely_kind(sample: Array, given: Kind = "signal") -> Kind:
    """The kind that the records look like, if that is plainly not the one `given`."""
    if given == "signal" and np.isnan(sample).any():
        return "table"
    if given not in ("signal", "counts") or len(sample) < 10:
        return given
    whole = np.array_equal(sample[:20], np.rint(sample[:20]))
    if given == "counts":
        return "embedding" if not whole and sample.max() < np.log(100 * LIBRARY_SIZE) else given
    if whole and _like_counts(sample):
        return "counts"
    return "table" if sample.shape[1] <= _MOST_IN_TABLE and _like_a_table(sample) else given


def require_signal(likely: Kind, where: str = "") -> None:
    """A kind that was left out must not decide the answer.

    Judge it once, from all devices: one device's few records can look like anything.
    """
    if likely != "signal":
        raise InputError(
            f"{where}{_SIGNS[likely]}, and kind is not set; give kind: {likely} (in Python, "
            f'kind="{likely}"), or kind: signal if all features are one measurement'
        )


def doubt_kind(points: Points, kind: Kind) -> None:
    """A kind that was given is only doubted."""
    if kind in ("signal", "counts") and (likely := likely_kind(sampled([points]), kind)) != kind:
        warn(f"{_SIGNS[likely]}, but the kind is {kind}; if that is so, give --kind {likely}")


_SIGNS = {
    "counts": "the values look like raw counts",
    "table": "the columns look to be in different units, or have gaps (NaN)",
    "embedding": "the values are small fractions, as if already normalised (an .h5ad file may have "
    "the raw counts in a --layer)",
}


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
