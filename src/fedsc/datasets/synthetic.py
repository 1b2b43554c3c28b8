"""Points on a union of random subspaces, as in the paper's section VI."""

import numpy as np

from fedsc.numerics.points import Array, unit_rows


def random_bases(count: int, dimension: int, ambient: int, rng: np.random.Generator) -> Array:
    """Independent, uniformly random orthonormal bases: (count, dimension, ambient)."""
    return np.linalg.qr(rng.standard_normal((count, ambient, dimension)))[0].transpose(0, 2, 1)


def draw_points(bases: Array, labels: Array, noise: float, rng: np.random.Generator) -> Array:
    """A unit-length point with Gaussian coefficients for each label, plus noise.

    `noise` is the root mean square length of the noise, and so its share of a point's length.
    """
    _, dimension, ambient = bases.shape
    coefficients = unit_rows(rng.standard_normal((len(labels), dimension)))
    points = np.empty((len(labels), ambient))
    for label in np.unique(labels):
        points[labels == label] = coefficients[labels == label] @ bases[label]
    if noise:
        points += rng.normal(0, noise / np.sqrt(ambient), points.shape)
    return points
