"""A table's columns: which are levels of a category, which are skewed, and their log scale."""

from collections.abc import Sequence

import numpy as np

from fedsc.numerics.points import Array
from fedsc.numerics.standardising import few_valued


def column_features(levels: Sequence[int] | None, width: int) -> Array:
    """The feature that each column belongs to. A category has a column for each level."""
    if levels is None:
        return np.arange(width)
    return np.repeat(np.arange(len(levels)), np.maximum(levels, 1))


def level_columns(levels: Sequence[int] | None, width: int) -> Array:
    if levels is None:
        return np.zeros(width, bool)
    return np.repeat(np.greater(levels, 0), np.maximum(levels, 1))


def log_cofactors(records: Array, most_skewness: float) -> Array:
    """For each column with a long right tail, the size below which `logged` is linear. Else 0."""
    cofactors = np.zeros(records.shape[1])
    for column in np.flatnonzero(~few_valued(records)):
        values = records[:, column]
        values = values[values == values].astype(np.float64)
        deviations = (values - values.mean()) / (np.ptp(values) or 1)
        if np.ptp(values) and np.mean(deviations**3) > most_skewness * deviations.std() ** 3:
            # A power of 4, since the median itself is one record's value.
            cofactors[column] = 4 ** np.floor(np.log2(np.median(abs(values[values != 0])) / 2) / 2)
    return cofactors


def logged(values: Array, cofactors: Array) -> Array:
    """Cytometry's arcsinh in the columns that have a cofactor: a logarithm that takes 0 too."""
    if not (skewed := cofactors > 0).any():
        return values
    values = values.astype(np.float64)
    values[:, skewed] = np.arcsinh(values[:, skewed] / cofactors[skewed])
    return values
