"""What sites add up. All are whole numbers, so the total does not depend on the order of adding.

An array is either of counts, as int64, or of real numbers in fixed point, as Python's integers.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from fedsc.errors import InputError
from fedsc.numerics.points import Array

Part = dict[str, Array]  # the arrays that one finding needs, by name
Sums = dict[str, Part]

# Wide enough that the square of a concentration in mol/L and the cube of a cost keep their digits.
FRACTION_BITS = 160
TOTAL_BITS = 384
ONE = 1 << FRACTION_BITS
_LARGEST = 2.0**200  # which leaves room for the sign and for millions of sites


def to_fixed(values: ArrayLike) -> Array:
    values = np.asarray(values, np.float64)
    if not (abs(values) < _LARGEST).all():
        raise InputError("its values are too large to be summed; give them in a larger unit")
    whole = [round(math.ldexp(value, FRACTION_BITS)) for value in values.flat]
    return np.array(whole, object).reshape(values.shape)


def to_float(fixed: Array) -> Array:
    return np.asarray(fixed / ONE, np.float64)


def add(sites: Iterable[Sums]) -> Sums:
    def add_two(total: Sums, site: Sums) -> Sums:
        return {
            key: {name: array + site[key][name] for name, array in part.items()}
            for key, part in total.items()
        }

    return reduce(add_two, sites)
