"""Damping the directions that all points share, without making sparse points dense."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedsc.numerics.points import Array, Points, gram_matrix, squared_lengths, unit_rows

_EXTRA_PROBES = 16
_POWER_STEPS = 2


@dataclass(frozen=True)
class Levelled:
    """Unit-length points less most of their own mean, at unit length again, held implicitly.

    This makes an image's brightness, or a sample's background level, all but irrelevant.
    """

    points: Points
    removed: float  # the share of a point's mean that is taken out
    scales: Array

    @classmethod
    def of(cls, unit: Points) -> Self:
        width = unit.shape[1]
        # With a handful of features the mean is too large a part of the evidence to give up.
        kept = min(1.0, 8 / width)
        squares = squared_lengths(unit) - (1 - kept**2) * _sums(unit) ** 2 / width
        return cls(unit, 1 - kept, 1 / np.sqrt(np.maximum(squares, 1e-14)))

    def times(self, matrix: Array) -> Array:
        """(points, features) × (features, k)."""
        return self.scales[:, None] * (self.points @ (matrix - self.removed * matrix.mean(axis=0)))

    def combined(self, weights: Array) -> Array:
        """A weighted sum of the points for each column of `weights`: (k, features)."""
        sums = (self.points.T @ (self.scales[:, None] * weights)).T
        return sums - self.removed * sums.mean(axis=1, keepdims=True)

    def gram(self) -> Array:
        sums = _sums(self.points)
        share = (1 - (1 - self.removed) ** 2) / self.points.shape[1]
        gram = gram_matrix(self.points) - np.outer(share * sums, sums)
        return gram * np.outer(self.scales, self.scales)


def _sums(points: Points) -> Array:
    return np.asarray(points.sum(axis=1))


def root_coordinates(points: Levelled, rank: int | None = None) -> Array:
    """Unit-length rows whose Gram matrix is the square root of the points', rescaled.

    With a `rank`, only that many leading axes are used, found by a randomised range finder.
    """
    if rank is None:
        squares, vectors = np.linalg.eigh(points.gram())
    else:
        width = points.points.shape[1]
        probes = np.random.default_rng(0).standard_normal((width, min(width, rank + _EXTRA_PROBES)))
        for _ in range(_POWER_STEPS):
            probes = np.linalg.qr(points.combined(points.times(probes)).T)[0]
        projected = points.times(probes)
        squares, rotation = (part[..., -rank:] for part in np.linalg.eigh(projected.T @ projected))
        vectors = projected @ rotation / np.sqrt(np.maximum(squares, 1e-300))
    real = squares > 1e-10 * squares[-1]
    return unit_rows(vectors[:, real] * squares[real] ** 0.25)
