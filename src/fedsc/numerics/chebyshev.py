"""A Chebyshev polynomial of a sparse matrix, times a block of vectors.

This module imports Numba, so import it where it is used.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fedsc.numerics.jit import inner_kernel, kernel
from fedsc.numerics.points import Array

LANES = 16


@kernel
def apply_filter(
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
