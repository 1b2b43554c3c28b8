"""SciPy's LAPACK from within a kernel. This module imports Numba."""

from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic


def routine(name: str, library: str = "lapack") -> Any:
    """A function for kernels that takes the Fortran routine's arguments, as one tuple.

    Arrays must be contiguous, and Fortran sees them transposed. Give letters as `ord("U")`.
    """
    # By name, not by address: only then can Numba cache the caller.
    symbol = f"fedsc_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = []
        for kind, value in zip(
            signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
        ):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Integer):
                number = context.cast(builder, value, kind, types.int32)
                pointer = cgutils.alloca_once_value(builder, number)
            else:
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), pointers)

    return intrinsic(lambda _, arguments: (types.void(arguments), generate))
