"""Definitions 1, 4 and 5 of the paper. Points are unit-length rows; bases are orthonormal rows."""

import numpy as np
from scipy.spatial import ConvexHull

from fedsc.numerics.lasso import self_expression
from fedsc.numerics.points import Array, Points, unit_rows

# Near the end of the lasso's path, residual / λ no longer moves and solves the dual problem.
_DUAL_GAMMA = 1e6
_BLOCK = 1024


def affinity(first: Array, second: Array) -> float:
    """The root of the summed squared cosines of the canonical angles between two subspaces."""
    return float(np.linalg.norm(first @ second.T))


def dual_directions(coordinates: Array) -> Array:
    """For each point x, the direction of the ν that maximises ⟨x, ν⟩ with all other |⟨y, ν⟩| ≤ 1.

    The points are given in a basis of their subspace, and so is the result. Where x is outside the
    span of the others there is no maximum, and this is the direction in which ⟨x, ν⟩ grows freely.
    """
    return unit_rows(coordinates - self_expression(coordinates, _DUAL_GAMMA) @ coordinates)


def incoherences(points: Points, basis: Array, others: Points) -> Array:
    """‖Vᵀy‖∞ for each row y of `others`, where V holds the dual directions of `points`."""
    duals = dual_directions(unit_rows(points @ basis.T))
    shadows = others @ basis.T.astype(others.dtype)
    blocks = np.split(shadows, range(_BLOCK, len(shadows), _BLOCK))
    return np.concatenate([np.abs(block @ duals.T).max(axis=1) for block in blocks])


def inradius(coordinates: Array) -> float:
    """Of the convex hull of ±points; 0 if they do not span the space. Exponential in its width."""
    size, dimension = coordinates.shape
    if size < dimension or np.linalg.matrix_rank(coordinates, tol=1e-6) < dimension:
        return 0.0
    if dimension == 1:
        return float(np.abs(coordinates).max())
    # QJ nudges the points by about 1e-11, without which Qhull can fail on coplanar ones.
    hull = ConvexHull(np.vstack((coordinates, -coordinates)), qhull_options="QJ")
    return float(-hull.equations[:, -1].max())


def leave_one_out_inradius(coordinates: Array) -> float:
    """The left side of Eq. 6: the least inradius that remains when one point is left out."""
    return min(inradius(np.delete(coordinates, row, axis=0)) for row in range(len(coordinates)))
