"""The leading eigenpairs of symmetric matrices."""

import math
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack, qr

from fedsc.numerics.jit import kernel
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


def gram_eigenpairs(gram: Array, count: int) -> tuple[Array, Array]:
    """As `dense_eigenpairs`, for a Gram matrix. One dominant pair is found far faster."""
    if count == 1:
        value, vector = _dominant_pair(np.ascontiguousarray(gram, np.float64))
        if value:
            return np.array([value]), vector[:, None]
    return dense_eigenpairs(gram, count)


@kernel
def _dominant_pair(gram: Array) -> tuple[float, Array]:
    """Power iteration. The value is 0 unless it settles on over half the trace, and so the top."""
    size = len(gram)
    vector, image, trace = gram[0].copy(), np.empty(size), 0.0
    for i in range(size):
        trace += gram[i, i]
    for _ in range(40):
        square, change = 1e-300, 0.0
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += gram[i, j] * vector[j]
            image[i] = total
            square += total**2
        length = np.sqrt(square)
        for i in range(size):
            change += (image[i] / length - vector[i]) ** 2
            vector[i] = image[i] / length
        if change < 1e-28:
            return (length if 2 * length > trace > 1e-100 else 0.0), vector
    return 0.0, vector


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
    block = _random_values((size * width).bit_length())[: size * width].reshape(size, width)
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


@lru_cache(maxsize=4)
def _random_values(bits: int) -> Array:
    """A fixed random start, which most devices share. Never write to it."""
    return np.random.default_rng(0).random(2**bits, np.float32) - np.float32(0.5)


def _orthonormal(block: Array) -> Array:
    double = block.astype(np.float64)
    upper, singular = lapack.dpotrf(double.T @ double)
    if singular or upper.diagonal().min() < 1e-6 * upper.diagonal().max():
        basis = qr(double, mode="economic", check_finite=False)[0]
    else:
        basis = double @ lapack.dtrtri(upper)[0]
    return np.ascontiguousarray(basis, np.float32)
