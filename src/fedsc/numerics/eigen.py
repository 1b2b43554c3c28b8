"""The leading eigenpairs of symmetric matrices."""

import math

import numpy as np
from scipy.linalg import lapack, qr

from fedsc.numerics.points import Array

_MOST_DEGREE = 64  # of one Chebyshev filter
_MOST_FILTERS = 60


def dense_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The `count` largest eigenvalues, descending, and their eigenvectors as columns."""
    size = len(matrix)
    # Called directly: scipy.linalg.eigh's checks cost more than a small cluster's solve.
    values, vectors, found, _, failed = lapack.dsyevr(
        matrix.T, range="I", il=size - count + 1, iu=size, lower=1
    )
    if failed or found != count:  # bisection can lose eigenvalues that are all but equal
        values, vectors = np.linalg.eigh(matrix)
        return values[::-1][:count], vectors[:, ::-1][:, :count]
    return values[:count][::-1], vectors[:, ::-1]


def sparse_eigenpairs(
    values: Array, columns: Array, starts: Array, count: int, tolerance: float
) -> tuple[Array, Array]:
    """As `dense_eigenpairs`, for a CSR matrix whose spectrum lies in [−1, 1].

    Chebyshev-filtered subspace iteration. Working on a block, it finds repeated eigenvalues, which
    ARPACK misses. It stops once all residuals are below `tolerance`, or after a fixed number of
    filters: what is still mixed by then has eigenvalues too close to prefer one vector to another.
    """
    from fedsc.numerics.chebyshev import LANES, apply_filter

    size = len(starts) - 1
    width = LANES * -(-(count + max(6, count // 5)) // LANES)
    matrix = (values.astype(np.float32), columns, starts)
    block = np.random.default_rng(0).random((size, width), np.float32) - np.float32(0.5)
    cut = 0.0  # always below the wanted eigenvalues: a root of the filter would wipe one out
    for _ in range(_MOST_FILTERS):
        # The top eigenvalue may grow 1e5-fold on those at the cut, which float32 can bear.
        degree = min(int(12 / math.acosh((3 - cut) / (1 + cut))), _MOST_DEGREE)
        block = _orthonormal(apply_filter(*matrix, block, cut, degree))
        image = apply_filter(*matrix, block, 1.0, 1)  # a plain product
        ritz, rotation, _ = lapack.ssyev(block.T @ image)
        ritz, rotation = ritz[::-1], rotation[:, ::-1].copy()
        block = block @ rotation
        residuals = image @ rotation[:, :count] - block[:, :count] * ritz[:count]
        # Where the whole block is crowded near 1, only a smaller residual tells its vectors apart.
        allowed = max(tolerance * min(1, 10 * (1 - ritz[-1])), 2e-6)
        if np.einsum("ij,ij->j", residuals, residuals).max() < allowed**2:
            break
        cut = min(max(float(ritz[-1]), -0.5), 1 - 1e-4)
    return ritz[:count].astype(np.float64), block[:, :count].astype(np.float64)


def _orthonormal(block: Array) -> Array:
    double = block.astype(np.float64)
    upper, singular = lapack.dpotrf(double.T @ double)
    if singular or upper.diagonal().min() < 1e-6 * upper.diagonal().max():
        basis = qr(double, mode="economic", check_finite=False)[0]
    else:
        basis = double @ lapack.dtrtri(upper)[0]
    return np.ascontiguousarray(basis, np.float32)
