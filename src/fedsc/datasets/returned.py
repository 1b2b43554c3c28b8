"""A data set as a user's function returns it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from fedsc.errors import InputError
from fedsc.numerics.points import Array, Points, as_points


def as_data_set(made: Any) -> tuple[Points, dict[str, Array]]:
    """From X, (X, labels), (X, labels, site), or a mapping with the keys of a `file`.

    Images keep their shape and type. `labels` and `sites` are numbered from 0.
    """
    if isinstance(made, Mapping):  # scikit-learn's loaders say `data` and `target`
        names = (("X", "data", "images"), ("labels", "target"), ("site", "sites"))
        made = tuple(next((made[key] for key in keys if key in made), None) for keys in names)
    records, *columns = made if isinstance(made, tuple) and made else (made,)
    if records is None or len(columns) > 2:
        raise InputError("give X, (X, labels) or (X, labels, site)")
    if sparse.issparse(records):
        records = sparse.csr_array(as_points(records))
    elif np.ndim(records) in (3, 4):
        records = np.asarray(records)
        as_points(records.reshape(len(records), -1))
    else:
        records = as_points(records)
    if not records.shape[0]:
        raise InputError("X has no rows")
    named = zip(("labels", "sites"), columns, strict=False)
    return records, {k: _codes(v, k, records.shape[0]) for k, v in named if v is not None}


def _codes(values: Any, name: str, count: int) -> Array:
    values = np.asarray(values)
    if values.shape != (count,):
        raise InputError(f"{name} has shape {values.shape}; give one for each of the {count} rows")
    if any(value is None or value != value for value in values.tolist()):
        raise InputError(f"{name} has missing values; fill them in, or leave those rows out")
    comparable = values.astype(str) if values.dtype == object else values
    return np.unique(comparable, return_inverse=True)[1].astype(np.int32)
