"""Damping the directions that all points share, without making sparse points dense."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse

from fedsc.numerics.points import Array, Points, dense, squared_lengths, unit_rows

EXACT_POINTS = 1000  # most points whose Gram matrix is decomposed
ROOT_RANK = 128  # axes kept beyond that
_FEW_FEATURES = 8
_WHITENED_SHARE = 0.95


@dataclass(frozen=True)
class Levelled:
    """Unit-length points less most of their own mean, and at unit length again.

    That makes an image's brightness, or a sample's background, all but irrelevant. Row i is
    scales[i] × (points[i] − means[i]), a form that keeps sparse points sparse.
    """

    points: Points
    means: Array
    scales: Array

    @classmethod
    def of(cls, unit: Points) -> Self:
        size, width = unit.shape
        # Among a handful of features, the mean is too much of the evidence to give up.
        kept = min(1.0, _FEW_FEATURES / width)
        means = unit @ np.full(width, 1 / width, unit.dtype)
        if sparse.issparse(unit):
            squares = squared_lengths(unit) - (1 - kept**2) * width * means**2
            return cls(unit, (1 - kept) * means, 1 / np.sqrt(np.maximum(squares, 1e-12)))
        # Subtracting now avoids cancellation later, where the mean is most of a point.
        shifted = unit - (1 - kept) * means[:, None]
        scales = 1 / np.sqrt(np.maximum(squared_lengths(shifted), 1e-30))
        return cls(shifted, np.zeros(size, unit.dtype), scales)

    def times(self, matrix: Array) -> Array:
        """The points' products with the columns of `matrix`: (points, k)."""
        products = self.points @ matrix - np.outer(self.means, matrix.sum(axis=0))
        return products * self.scales[:, None]

    def combined(self, weights: Points) -> Array:
        """A weighted sum of the points for each row of `weights`: (k, features)."""
        scaled = weights * self.scales
        return dense(scaled @ self.points) - scaled @ self.means[:, None]


def root_coordinates(levelled: Levelled) -> Array:
    """Unit-length rows whose Gram matrix is G^½ rescaled, where G is that of the points.

    For many or sparse points, only the leading axes count, and they are found at random.
    """
    size, width = levelled.points.shape
    if size <= min(EXACT_POINTS, 2 * width) and not sparse.issparse(levelled.points):
        gram = levelled.points @ levelled.points.T * np.outer(levelled.scales, levelled.scales)
        squares, vectors = _eigenpairs(gram)
        return unit_rows(vectors * squares**0.25, vectors.dtype.type)
    probes = np.random.default_rng(0).standard_normal((width, min(width, ROOT_RANK)))
    for _ in range(3):
        images = levelled.times(probes.astype(levelled.scales.dtype))
        probes = np.linalg.qr(levelled.combined(images.T).T)[0]
    projected = levelled.times(probes).astype(np.float64)
    squares, rotation = _eigenpairs(projected.T @ projected)
    return unit_rows(projected @ (rotation * squares**-0.25))


def leading_span(points: Array, rank: int) -> Array:
    """At most `rank` orthonormal columns that span the points, or random mixtures of them."""
    if len(points) > rank:
        mixes = np.random.default_rng(0).standard_normal((rank, len(points)), np.float32)
        points = mixes @ points
    return linalg.qr(points.T, mode="economic", check_finite=False)[0]


def whitening(scatter: Array) -> Array:
    """T such that Tᵀ(scatter + floor·I)T = I.

    The floor spares the weakest axes, which together hold 5% of the scatter and are mostly noise.
    """
    values, axes = linalg.eigh(scatter, driver="evd", check_finite=False)
    totals = np.cumsum(values := np.maximum(values, 0))
    floor = values[np.searchsorted(totals, (1 - _WHITENED_SHARE) * totals[-1])]
    return axes / np.sqrt(values + max(floor, 1e-20))


def _eigenpairs(gram: Array) -> tuple[Array, Array]:
    """Those that stand clear of rounding noise."""
    values, vectors = linalg.eigh(gram, driver="evd", check_finite=False)
    real = values > 4 * np.finfo(gram.dtype).eps * values[-1]
    return values[real], vectors[:, real]
