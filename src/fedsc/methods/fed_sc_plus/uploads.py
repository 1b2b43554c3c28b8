"""The upload's fields, and the check of an upload that may come from anywhere."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fedsc.errors import InputError
from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.numerics.points import Array, unit_rows
from fedsc.numerics.whitening import RowCentred

POINTS_PER_VECTOR = 3
MOST_AXES = 10
_LARGEST = 1e150  # whose square is still a number


class Field(NamedTuple):
    dtype: str
    shape: tuple[str | int, ...]
    meaning: str
    low: float = 0
    high: float = np.inf
    scaled: bool = False  # not for signals
    optional: bool = False


FIELDS = {
    # n records lie within √n deviations of their mean.
    "vectors": Field(
        "float32", ("vectors", "features"), "each piece's mean, or its main directions", -1e5, 1e5
    ),
    "owners": Field("int32", ("vectors",), "which piece each vector describes", -np.inf),
    "sizes": Field("int32", ("pieces",), "how many {unit} are in each piece", -np.inf),
    "links": Field(
        "uint8", ("pieces", "pieces"), "how often two pieces' records are neighbours, out of 255"
    ),
    "two_sided": Field("uint8", (1,), "1 if the vectors are main directions, 0 if means", 0, 1),
    "structure": Field(
        "float32", (2,), "how far the features go together, and its error", -10, optional=True
    ),
    "centre": Field(
        "float64", ("features",), "each feature's mean at the site", -_LARGEST, _LARGEST, True
    ),
    "spread": Field(
        "float64", ("features",), "each feature's deviation at the site", 0, _LARGEST, True
    ),
    "seen": Field(
        "float32", ("pieces", "features"), "the share of a piece that has a value", 0, 1, True, True
    ),
    "discrete": Field(
        "uint8", ("features",), "1 for a column of a few whole numbers", 0, 1, True, True
    ),
    "cofactors": Field(
        "float64", ("features",), "each skewed column's rough size", 0, _LARGEST, True, True
    ),
    "logs": Field(
        "float32", ("pieces", "skewed"), "each piece's mean log of those", -300, 300, True, True
    ),
    "log_variance": Field(
        "float32", ("skewed",), "how much those logs vary within pieces", 0, 1e5, True, True
    ),
}


def typed(**fields: Array) -> Upload:
    fields = {"two_sided": np.zeros(1)} | fields
    present = [name for name in FIELDS if name in fields]
    return Upload(
        {name: np.ascontiguousarray(fields[name], FIELDS[name].dtype) for name in present}
    )


def empty_upload(width: int, settings: FedSCPlusSettings) -> Upload:
    lengths = {"vectors": 0, "pieces": 0, "features": width}
    required = [name for name in _allowed(settings) if not FIELDS[name].optional]
    return typed(**{name: np.zeros(_shape(name, lengths)) for name in required})


def first_rows(owners: Array) -> Array:
    return np.flatnonzero(np.diff(owners, prepend=-1))


def piece_means(upload: Mapping[str, Array]) -> Array:
    """In the terms in which records are scored, with NaN for a gap. A first axis is a mean."""
    vectors = upload["vectors"]
    if "centre" in upload:
        means = upload["centre"] + upload["spread"] * vectors
        return np.where(upload["seen"] > 0, means, np.nan) if "seen" in upload else means
    if upload["two_sided"][0]:
        return RowCentred.of(unit_rows(vectors[first_rows(upload["owners"])], np.float32)).rows()
    return unit_rows(vectors, np.float32)


def check_upload(upload: Upload, settings: FedSCPlusSettings) -> None:
    if problem := _layout_problem(upload, settings) or _pieces_problem(upload, settings):
        raise InputError(f"{problem}; have the site prepare its upload again for this study")


def _allowed(settings: FedSCPlusSettings) -> list[str]:
    return [name for name in FIELDS if not (FIELDS[name].scaled and settings.recipe.subspaces)]


def _shape(name: str, lengths: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(lengths[axis] if isinstance(axis, str) else axis for axis in FIELDS[name].shape)


def _layout_problem(upload: Upload, settings: FedSCPlusSettings) -> str | None:
    allowed = _allowed(settings)
    required = {name for name in allowed if not FIELDS[name].optional}
    if (logs := {"cofactors", "logs", "log_variance"}) & set(upload):
        required |= logs
    if not required <= set(upload) <= set(allowed):
        return f"it holds {', '.join(sorted(upload))}, but fed-sc-plus sends {', '.join(allowed)}"
    for name, array in upload.items():
        dtype, shape = FIELDS[name][:2]
        if array.dtype != dtype or array.ndim != len(shape):
            return f"{name} is {array.dtype} of shape {array.shape}, not {len(shape)}-D {dtype}"
    lengths = dict(zip(("vectors", "features"), upload["vectors"].shape, strict=True))
    lengths["pieces"] = len(upload["sizes"])
    lengths["skewed"] = int(np.count_nonzero(upload.get("cofactors", 0)))
    for name, array in upload.items():
        low, high = FIELDS[name].low, FIELDS[name].high
        if array.shape != _shape(name, lengths):
            return f"{name} has shape {array.shape}, not {_shape(name, lengths)}"
        if array.size and not low <= float(array.min()) <= float(array.max()) <= high:
            return f"{name} has a value outside {low:g} to {high:g}"
    return None


def _pieces_problem(upload: Upload, settings: FedSCPlusSettings) -> str | None:
    owners, sizes, links = upload["owners"], upload["sizes"], upload["links"]
    present, counts = np.unique(owners, return_counts=True)
    if not np.array_equal(present, np.arange(len(sizes))) or (np.diff(owners) < 0).any():
        return f"owners does not list each of the {len(sizes)} piece(s) in ascending order"
    if (sizes < (least := settings.min_cluster_size)).any():
        return f"sizes has a piece of {sizes.min()}, below min_cluster_size={least}"
    if (counts > sizes // POINTS_PER_VECTOR).any():
        return "a piece has more vectors than a third of its size"
    if (counts > min(MOST_AXES, upload["vectors"].shape[1])).any():
        return f"a piece has {counts.max():,} vectors, which is more than any site sends"
    if (links != links.T).any() or links.diagonal().any():
        return "links is not symmetric with a zero diagonal"
    if not upload["two_sided"][0] and (counts > 1).any():
        return "a piece has several vectors, though two_sided is 0"
    if not settings.recipe.subspaces:
        return "two_sided is 1 for a kind other than signal" if upload["two_sided"][0] else None
    lengths = np.linalg.norm(upload["vectors"].astype(np.float64), axis=1)
    if not ((lengths > 1e-15) & (lengths < 1.001)).all():
        return "vectors has a row that is zero or longer than 1"
    return None
