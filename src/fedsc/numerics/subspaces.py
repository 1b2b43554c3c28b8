"""Bases of the subspaces that points span, and samples from them."""

import numpy as np
from scipy.sparse.linalg import svds

from fedsc.numerics.eigen import gram_eigenpairs
from fedsc.numerics.points import Array, Points, gram_matrix

_DIRECT_LIMIT = 1500  # largest side of a product matrix that is decomposed directly


def principal_axes(points: Points, count: int, gram: Array | None = None) -> tuple[Array, Array]:
    """Up to `count` singular values, descending, and their axes as rows. Nothing is centred.

    Axes that carry only rounding noise are left out. `gram` is the points' Gram matrix, if known.
    """
    size, width = points.shape
    count = min(count, size, width)
    if min(size, width) > max(_DIRECT_LIMIT, 2 * count):
        _, values, axes = svds(points, count, rng=np.random.default_rng(0))
        squares, axes = values[::-1] ** 2, axes[::-1]
    elif size > width:
        squares, vectors = gram_eigenpairs(gram_matrix(points.T), count)
        axes = vectors.T
    else:
        squares, vectors = gram_eigenpairs(gram_matrix(points) if gram is None else gram, count)
        weights = vectors / np.sqrt(np.maximum(squares, 1e-30))
        axes = (points.T @ weights.astype(points.dtype)).T
    rank = np.count_nonzero(squares > (1e-6 if points.dtype == np.float32 else 1e-12) * squares[0])
    return np.sqrt(squares[:rank]), axes[:rank]


def estimated_basis(points: Points, most: int, gram: Array | None = None) -> Array:
    """The axes before the largest gap in the singular values, `most` at most.

    Plain rank would be thrown by any noise, or by one stray point.
    """
    values, axes = principal_axes(points, most + 1, gram)
    gaps = -np.diff(values, append=0.0)[:most]
    return axes[: np.argmax(gaps) + 1]


def uniform_sample(basis: Array, rng: np.random.Generator) -> Array:
    """A point uniform on the unit sphere of the rows' span, whichever basis of it they are."""
    sample = (basis @ rng.standard_normal(basis.shape[1])) @ basis
    return sample / np.linalg.norm(sample)
