"""Chebyshev-filtered subspace iteration on a sparse matrix.

This module imports Numba, so import it where it is used.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fedsc.numerics.jit import inner_kernel, kernel
from fedsc.numerics.lapack import routine
from fedsc.numerics.points import Array

LANES = 16
_MOST_DEGREE = 64  # of one filter

_dsyrk = routine("dsyrk", "blas")
_dpotrf, _dtrtri, _dgeqrf, _dorgqr, _ssyev = map(
    routine, ("dpotrf", "dtrtri", "dgeqrf", "dorgqr", "ssyev")
)
_LOWER, _UPPER, _NO, _VECTORS = b"LUNV"


@kernel
def iterate(
    values: Array,
    columns: Array,
    starts: Array,
    block: Array,
    count: int,
    tolerance: float,
    most_filters: int,
) -> tuple[Array, Array, float]:
    """Turn `block` into the leading eigenvectors, until the first `count` meet `tolerance`.

    Returns their Ritz values, the block, and the largest of their residuals. All is in float32.
    """
    once: Any = np.int64(1)  # a literal would compile the filter a second time
    cut = 0.0  # always below the wanted eigenvalues: a root of the filter would wipe one out
    for _ in range(most_filters):
        # The top eigenvalue may grow 1e5-fold on those at the cut, which float32 can bear.
        degree = min(int(12 / math.acosh((3 - cut) / (1 + cut))), _MOST_DEGREE)
        block = _orthonormal(_apply_filter(values, columns, starts, block, cut, degree))
        image = _apply_filter(values, columns, starts, block, 1.0, once)  # a plain product
        ritz, rotation = _descending_eigenpairs(block.T @ image)
        block, image = block @ rotation, image @ rotation
        squares = np.zeros(count, np.float32)
        for i in range(len(block)):
            for j in range(count):
                squares[j] += (image[i, j] - block[i, j] * ritz[j]) ** 2
        residual = math.sqrt(squares.max())
        # Where the whole block is crowded near 1, only a smaller residual tells its vectors apart.
        if residual < max(tolerance * min(1, 10 * (1 - ritz[-1])), 2e-6):
            break
        cut = min(max(ritz[-1], -0.5), 1 - 1e-4)
    return ritz, block, residual


@kernel
def _descending_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    size = len(matrix)
    values, work = np.empty(size, np.float32), np.empty(3 * size - 1, np.float32)
    rows = matrix.T.copy()
    _ssyev((_VECTORS, _UPPER, size, rows, size, values, work, len(work), 0))
    return values[::-1].copy(), rows[::-1].T.copy()


@kernel
def _orthonormal(block: Array) -> Array:
    """By the Cholesky factor of the columns' products, or by QR where they are all but parallel."""
    size, width = block.shape
    double = block.astype(np.float64)
    products, singular = np.zeros((width, width)), np.zeros(1, np.int32)
    _dsyrk((_LOWER, _NO, width, size, 1.0, double, width, 0.0, products, width))
    factor = products.T.copy()
    _dpotrf((_UPPER, width, factor, width, singular))
    least = most = factor[0, 0]
    for j in range(width):
        least, most = min(least, factor[j, j]), max(most, factor[j, j])
    if not singular[0] and least >= 1e-6 * most:
        _dtrtri((_UPPER, _NO, width, factor, width, 0))
        return (double @ factor.T).astype(np.float32)
    basis, scales, work = double.T.copy(), np.empty(width), np.empty(64 * width)
    _dgeqrf((size, width, basis, size, scales, work, len(work), 0))
    _dorgqr((size, width, width, basis, size, scales, work, len(work), 0))
    return basis.T.copy().astype(np.float32)


@kernel
def _apply_filter(
    values: Array, columns: Array, starts: Array, block: Array, cut: float, degree: int
) -> Array:
    """Apply the Chebyshev polynomial that stays within ±1 on [−1, cut] and soars above it."""
    scale, shift = 2 / (cut + 1), (1 - cut) / (cut + 1)
    size, width = block.shape
    result, product = np.empty_like(block), np.empty(size * LANES, np.float32)
    # A panel of columns at a time: its rows are whole SIMD registers, and it stays in cache.
    for first in range(0, width, LANES):
        current, other = np.empty(size * LANES, np.float32), np.zeros(size * LANES, np.float32)
        for row in range(size):
            for j in range(LANES):
                current[row * LANES + j] = block[row, first + j]
        for step in range(degree):
            twice = 2 if step else 1
            _recur(values, columns, starts, current, twice * scale, twice * shift, other, product)
            current, other = other, current
        for row in range(size):
            for j in range(LANES):
                result[row, first + j] = current[row * LANES + j]
    return result


@inner_kernel
def _recur(
    values: Array,
    columns: Array,
    starts: Array,
    panel: Array,
    scale: float,
    shift: float,
    out: Array,
    product: Array,
) -> None:
    """out ← scale·A·panel + shift·panel − out."""
    for row in range(len(starts) - 1):
        _sum_rows(values, columns, starts[row], starts[row + 1], panel, product[row * LANES :])
    for j in range(len(out)):
        out[j] = np.float32(scale) * product[j] + np.float32(shift) * panel[j] - out[j]


@intrinsic
def _sum_rows(_: Any, weights: Any, rows: Any, start: Any, stop: Any, panel: Any, out: Any) -> Any:
    """out[:] = Σ weights[k] · panel[rows[k]] for k in [start, stop), in float32 rows of 16.

    Written as vector instructions: Numba leaves so short a loop scalar, and six times slower.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        weights, rows, panel, out = (
            context.make_array(signature.args[i])(context, builder, values[i]).data
            for i in (0, 1, 4, 5)
        )
        row_type = ir.VectorType(ir.FloatType(), LANES)
        panel, out = (builder.bitcast(data, row_type.as_pointer()) for data in (panel, out))
        zero, index = ir.Constant(row_type, None), ir.IntType(32)
        total = cgutils.alloca_once_value(builder, zero)
        with cgutils.for_range(builder, values[3], values[2]) as loop:
            weight, row = (
                builder.load(builder.gep(data, [loop.index])) for data in (weights, rows)
            )
            spread = builder.shuffle_vector(
                builder.insert_element(zero, weight, index(0)),
                zero,
                ir.VectorType(index, LANES)(None),
            )
            term = builder.fmul(spread, builder.load(builder.gep(panel, [row]), align=4))
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(builder.load(total), out, align=4)

    return types.void(weights, rows, types.intp, types.intp, panel, out), generate
