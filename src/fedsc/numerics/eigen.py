"""The leading eigenpairs of symmetric matrices."""

import numpy as np
from scipy.linalg import cholesky, lapack, qr, solve_triangular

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


def sparse_eigenpairs(
    values: Array, columns: Array, starts: Array, count: int, tolerance: float
) -> tuple[Array, Array]:
    """As `dense_eigenpairs`, for a CSR matrix whose spectrum lies in [−1, 1].

    Chebyshev-filtered subspace iteration. Working on a block, it finds repeated eigenvalues, which
    ARPACK misses. It stops once all residuals are below `tolerance`, or after a fixed number of
    filters: what is still mixed by then has eigenvalues too close to prefer one vector to another.
    """
    size = len(starts) - 1
    width = min(size, 16 * -(-(count + max(6, count // 5)) // 16))  # whole SIMD registers
    single = values.astype(np.float32)
    block = np.random.default_rng(0).random((size, width), np.float32) - np.float32(0.5)
    cut = 0.5
    for _ in range(_MOST_FILTERS):
        block = _orthonormal(_filter(single, columns, starts, block, cut))
        image = np.zeros_like(block)
        _multiply_add(single, columns, starts, block, 1.0, 0.0, image)
        ritz, rotation = np.linalg.eigh((block.T @ image).astype(np.float64))
        ritz, rotation = ritz[::-1], rotation[:, ::-1].astype(np.float32)
        block = block @ rotation
        residuals = image @ rotation[:, :count] - block[:, :count] * ritz[:count].astype("f4")
        if np.einsum("ij,ij->j", residuals, residuals).max() < tolerance**2:
            break
        cut = float(np.clip(ritz[-1], -0.5, 1 - 1e-4))
    return ritz[:count], block[:, :count].astype(np.float64)


def _filter(values: Array, columns: Array, starts: Array, block: Array, cut: float) -> Array:
    """Damp the eigenvalues in [−1, cut] against those above."""
    centre, radius = (cut - 1) / 2, (cut + 1) / 2
    # The top eigenvalue may grow 1e5-fold, which float32 can bear.
    degree = int(np.clip(12 / np.arccosh((1 - centre) / radius), 2, _MOST_DEGREE))
    previous, current = block.copy(), np.zeros_like(block)
    _multiply_add(values, columns, starts, previous, 1 / radius, -centre / radius, current)
    for _ in range(degree - 1):
        _multiply_add(values, columns, starts, current, 2 / radius, -2 * centre / radius, previous)
        previous, current = current, previous
    return current


def _orthonormal(block: Array) -> Array:
    double = block.astype(np.float64)
    try:
        upper = cholesky(double.T @ double, check_finite=False)
        basis = double @ solve_triangular(upper, np.eye(len(upper)), check_finite=False)
    except np.linalg.LinAlgError:
        basis = qr(double, mode="economic", check_finite=False)[0]
    return np.ascontiguousarray(basis, np.float32)


@kernel
def _multiply_add(
    values: Array,
    columns: Array,
    starts: Array,
    block: Array,
    scale: float,
    shift: float,
    out: Array,
) -> None:
    """out ← scale·A·block + shift·block − out: one step of Chebyshev's recurrence."""
    width = block.shape[1]
    total = np.empty(width, np.float32)
    for row in range(len(block)):
        for j in range(width):
            total[j] = 0
        k, stop = starts[row], starts[row + 1]
        while k + 4 <= stop:
            a, b, c, d = columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
            wa, wb, wc, wd = values[k], values[k + 1], values[k + 2], values[k + 3]
            for j in range(width):
                total[j] += (
                    wa * block[a, j] + wb * block[b, j] + wc * block[c, j] + wd * block[d, j]
                )
            k += 4
        for rest in range(k, stop):
            a, wa = columns[rest], values[rest]
            for j in range(width):
                total[j] += wa * block[a, j]
        for j in range(width):
            out[row, j] = (
                np.float32(scale) * total[j] + np.float32(shift) * block[row, j] - out[row, j]
            )
