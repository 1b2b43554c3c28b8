"""Checking, scaling and de-duplicating points. Points are rows, dense or CSR."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fedsc.errors import InputError, warn_count

Array: TypeAlias = NDArray[Any]
Points: TypeAlias = Any  # Array or scipy.sparse.csr_array
Graph: TypeAlias = Any  # scipy.sparse.csr_array, symmetric and non-negative

UNASSIGNED = -1

# Sparse input up to this many entries (128 MB) is made dense: faster, and the same to the last bit.
_DENSE_ENTRIES = 2**24
# Unit vectors closer than this are copies. It is well above float32's rounding.
_COPY_DISTANCE = 1e-6


def as_points(data: Any) -> Points:
    """Finite points as a C-ordered float32 or float64 array, or as CSR if sparse and large.

    The result may share memory with `data`, so never write to it.
    """
    points = data if sparse.issparse(data) else _as_numbers(data)
    if points.shape == (0,):
        points = points.reshape(0, 0)
    if points.ndim != 2:
        raise InputError(
            f"the points have shape {points.shape}; give a 2-D array with one point in each row"
        )
    if points.dtype.kind not in "biuf":
        raise InputError(f"the points have type {points.dtype}; give real numbers")
    if points.shape[0] and not points.shape[1]:
        raise InputError("the points have no features; give at least one column")
    dtype = np.float32 if points.dtype == np.float32 else np.float64
    if sparse.issparse(points) and points.shape[0] * points.shape[1] > _DENSE_ENTRIES:
        points = sparse.csr_array(points, dtype=dtype)
        if not points.has_canonical_format:
            points = points.copy()
            points.sum_duplicates()
    else:
        points = np.ascontiguousarray(dense(points), dtype=dtype)
    _require_finite(points)
    return points


def _as_numbers(data: Any) -> Array:
    try:
        values = np.asarray(data)
        return values.astype(np.float64) if values.dtype == object else values
    except (TypeError, ValueError) as error:
        raise InputError(f"the points are not a rectangular array of numbers: {error}") from None


def _require_finite(points: Points) -> None:
    finite = np.isfinite(points.data if sparse.issparse(points) else points)
    if finite.all():
        return
    first = int(np.argmin(finite))
    if sparse.issparse(points):
        row, column = np.searchsorted(points.indptr, first, "right") - 1, points.indices[first]
    else:
        row, column = divmod(first, points.shape[1])
    what = "NaN" if np.isnan(points[row, column]) else "infinity"
    raise InputError(f"row {row}, column {column} holds {what}; fill or remove such values")


def dense(matrix: Points) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def gram_matrix(points: Points) -> Array:
    return np.ascontiguousarray(dense(points @ points.T), dtype=np.float64)


def squared_lengths(points: Points) -> Array:
    if sparse.issparse(points):
        return np.asarray(points.power(2).sum(axis=1))
    return np.vecdot(points, points)


def unit_rows(points: Points) -> Points:
    """A float64 copy with rows of unit length. Zero rows stay zero."""
    scaled = points.astype(np.float64)
    with np.errstate(over="ignore"):
        squares = squared_lengths(scaled)
    if scaled.size and not 1e-200 < squares.min() <= squares.max() < 1e200:
        # The squares may have overflowed or vanished.
        _divide_rows(scaled, dense(abs(scaled).max(axis=1)))
        squares = squared_lengths(scaled)
    _divide_rows(scaled, np.sqrt(squares))
    return scaled


def _divide_rows(points: Points, divisors: Array) -> None:
    factors = 1 / np.maximum(divisors, 1e-300)
    if sparse.issparse(points):
        points.data *= np.repeat(factors, np.diff(points.indptr))
    else:
        points *= factors[:, None]


@dataclass(frozen=True)
class Directions:
    """The distinct directions among some points.

    Copies of a point, also rescaled or negated ones, would explain only each other, and zero rows
    would take clusters of their own. So the subspace methods work on these.
    """

    points: Points  # (distinct, features), unit length, in order of first appearance
    index: Array  # for each original point its row above, or UNASSIGNED for a zero row

    def spread(self, values: Array, missing: float = UNASSIGNED) -> Array:
        """One value for each direction -> one for each original point."""
        return look_up(values, self.index, missing)


def look_up(values: Array, index: Array, missing: float = UNASSIGNED) -> Array:
    """`values[index]`, with `missing` wherever the index is UNASSIGNED."""
    return np.append(values, np.array(missing).astype(values.dtype))[index]


def distinct_directions(points: Points) -> Directions:
    """Scale to unit length, merge copies, and leave out zero rows with a warning."""
    unit = unit_rows(points)
    nonzero = squared_lengths(unit) > 0
    warn_count(np.count_nonzero(~nonzero), "point(s) are all zero and get the label -1")
    first = first_copies(unit)
    keep = nonzero & (first == np.arange(len(first)))
    index = np.where(nonzero, np.cumsum(keep)[first] - 1, UNASSIGNED)
    return Directions(unit if keep.all() else unit[keep], index)


def first_copies(unit: Points) -> Array:
    """For each unit-length row, the first row that equals it up to sign."""
    first = np.arange(unit.shape[0])
    if len(first) < 2:
        return first
    # Copies have the same shadow on any line, so only rows with close shadows are compared.
    shadows = np.abs(unit @ _probes(unit.shape[1]))
    order = np.argsort(shadows[:, 0], kind="stable")
    close = np.diff(shadows[order, 0]) < _COPY_DISTANCE
    if not close.any():
        return first
    edges = np.flatnonzero(np.diff(close, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2):
        run = np.sort(order[start : stop + 1])
        while len(run) > 1:
            alike = run[np.abs(shadows[run, 1] - shadows[run[0], 1]) < _COPY_DISTANCE]
            if len(alike) > 1:
                cosines = unit[alike] @ dense(unit[run[:1]])[0]
                first[alike[np.abs(cosines) > 1 - _COPY_DISTANCE**2 / 2]] = run[0]
            run = run[1:][first[run[1:]] != run[0]]
    return first


@lru_cache(maxsize=4)
def _probes(width: int) -> Array:
    return unit_rows(np.random.default_rng(0).standard_normal((2, width))).T
