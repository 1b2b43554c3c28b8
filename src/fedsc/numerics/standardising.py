"""Features at mean 0 and on a common scale, without making sparse points dense."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fedsc.numerics.points import (
    Array,
    Directions,
    Points,
    dense,
    distinct_directions,
    squared_lengths,
)

_ROUNDING = 1e-12  # a spread below this share of the mean is that of a constant


def moments(points: Points) -> tuple[Array, Array]:
    """Each feature's mean and standard deviation, in double precision."""
    centre = np.asarray(points.mean(axis=0, dtype=np.float64))
    if sparse.issparse(points):
        squares = points.astype(np.float64).power(2).mean(axis=0)
        spread = np.sqrt(np.maximum(squares - centre**2, 0))
    else:
        spread = points.std(axis=0, dtype=np.float64)
    return centre, np.where(spread > _ROUNDING * np.abs(centre), spread, 0)


def reciprocal(scale: Array) -> Array:
    """0 where the scale is, so that a constant feature drops out."""
    return np.divide(1, scale, out=np.zeros(scale.shape), where=scale > 0)


@dataclass(frozen=True)
class Standardised:
    """Row i is points[i] − centre, a form that keeps sparse points sparse."""

    points: Points
    centre: Array

    @classmethod
    def of(cls, points: Points, centre: Array, scale: Array, dtype: type = np.float32) -> Self:
        factors = reciprocal(scale)
        if sparse.issparse(points):
            return cls(sparse.csr_array(points * factors, dtype=dtype), centre * factors)
        return cls(((points - centre) * factors).astype(dtype), np.zeros(len(centre)))

    def times(self, matrix: Array) -> Array:
        """The points' products with the columns of `matrix`: (points, k)."""
        dtype = self.points.dtype
        return self.points @ matrix.astype(dtype) - (self.centre @ matrix).astype(dtype)

    def combined(self, weights: Points) -> Array:
        """A weighted sum of the points for each row of `weights`: (k, features)."""
        return dense(weights @ self.points) - np.outer(weights.sum(axis=1), self.centre)

    def lengths(self) -> Array:
        squares = squared_lengths(self.points) - 2 * self.points @ self.centre
        return np.sqrt(np.maximum(squares + self.centre @ self.centre, 0))


def distinct_rows(points: Points) -> Directions:
    """For records whose length and sign matter: only equal ones are copies, and zero is a value."""
    if not points.shape[0]:
        return Directions(points, np.empty(0, np.int64))
    probes = np.random.default_rng(0).standard_normal((points.shape[1], 8))
    shadows = Standardised.of(points, *moments(points), np.float64).times(probes)
    found = distinct_directions(lifted(shadows))
    return found.of(points)


def lifted(centred: Array, share: float = 1.0) -> Array:
    """The points with one more, constant coordinate, so that cosines also see their radius.

    On a line, a middle cluster has no direction of its own. The more axes the points spread
    along, the less the radius matters, and the smaller the constant.
    """
    scatter = (centred.T @ centred / len(centred)).astype(np.float64)
    total = max(np.trace(scatter), 1e-30)
    height = share * np.sqrt(np.vdot(scatter, scatter) / total)
    return np.column_stack((centred, np.full(len(centred), max(height, 1e-15), centred.dtype)))
