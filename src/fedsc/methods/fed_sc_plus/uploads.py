"""The upload, and the check of one that may come from anywhere.

vectors    float32 (V, features)  each piece's mean, or its axes scaled by their spread
owners     int32 (V,)             the piece of each vector, ascending
sizes      int32 (P,)             the distinct points, or donors, behind each piece
links      uint8 (P, P)           how strongly two pieces are tied in the local graph, out of 255
two_sided  uint8 (1,)             1 if the vectors are axes
structure  float32 (2,)           the records' `echo` and its error; not if private, or in version 1
centre     float64 (features,)    unless the kind is signal: each feature's mean at the device
spread     float64 (features,)    and its standard deviation; a mean is centre + spread × vector
"""

from collections.abc import Mapping

import numpy as np

from fedsc.errors import InputError
from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.kinds import Kind
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.numerics.points import Array, unit_rows
from fedsc.numerics.whitening import Levelled

POINTS_PER_VECTOR = 3
MOST_AXES = 10
LINK_LEVELS = 255

_LAYOUT = {  # type and number of dimensions
    "vectors": ("float32", 2),
    "owners": ("int32", 1),
    "sizes": ("int32", 1),
    "links": ("uint8", 2),
    "two_sided": ("uint8", 1),
    "structure": ("float32", 1),
    "centre": ("float64", 1),
    "spread": ("float64", 1),
}
_SCALES = ("centre", "spread")
_LARGEST = 1e150  # whose square is still a number


def typed(**fields: Array) -> Upload:
    fields = {"two_sided": np.zeros(1)} | fields
    present = [name for name in _LAYOUT if name in fields]
    return Upload({name: np.ascontiguousarray(fields[name], _LAYOUT[name][0]) for name in present})


def empty_upload(width: int, kind: Kind, private: bool = False) -> Upload:
    shapes = _shapes(0, 0, width)
    fields = [name for name in _fields(kind) if name != "structure" or not private]
    return typed(**{name: np.zeros(shapes[name]) for name in fields})


def first_rows(owners: Array) -> Array:
    return np.flatnonzero(np.diff(owners, prepend=-1))


def piece_means(upload: Mapping[str, Array]) -> Array:
    """In the terms in which records are scored. A first axis stands in for a mean."""
    vectors = upload["vectors"]
    if "centre" in upload:
        return upload["centre"] + upload["spread"] * vectors
    if upload["two_sided"][0]:
        return Levelled.of(unit_rows(vectors[first_rows(upload["owners"])], np.float32)).rows()
    return unit_rows(vectors, np.float32)


def check_upload(upload: Upload, settings: FedSCPlusSettings) -> None:
    problem = (
        _layout_problem(upload, settings.kind)
        or _pieces_problem(upload, settings.min_cluster_size)
        or _values_problem(upload, settings)
    )
    if problem:
        raise InputError(f"{problem}; have the site prepare its upload again for this study")


def _fields(kind: Kind) -> list[str]:
    return [name for name in _LAYOUT if kind != "signal" or name not in _SCALES]


def _shapes(vectors: int, pieces: int, width: int) -> dict[str, tuple[int, ...]]:
    return {
        "vectors": (vectors, width),
        "owners": (vectors,),
        "sizes": (pieces,),
        "links": (pieces, pieces),
        "two_sided": (1,),
        "structure": (2,),
    } | dict.fromkeys(_SCALES, (width,))


def _layout_problem(upload: Upload, kind: Kind) -> str | None:
    if {*upload, "structure"} != set(fields := _fields(kind)):
        return f"it holds {', '.join(sorted(upload))}, but fed-sc-plus sends {', '.join(fields)}"
    for name, array in upload.items():
        dtype, dimensions = _LAYOUT[name]
        if array.dtype != dtype or array.ndim != dimensions:
            return f"{name} is {array.dtype} of shape {array.shape}, not {dimensions}-D {dtype}"
    shapes = _shapes(len(upload["vectors"]), len(upload["sizes"]), upload["vectors"].shape[1])
    for name, array in upload.items():
        if array.shape != shapes[name]:
            return f"{name} has shape {array.shape}, not {shapes[name]}"
    return None


def _pieces_problem(upload: Upload, least: int) -> str | None:
    owners, sizes, links = upload["owners"], upload["sizes"], upload["links"]
    present, counts = np.unique(owners, return_counts=True)
    if not np.array_equal(present, np.arange(len(sizes))) or (np.diff(owners) < 0).any():
        return f"owners does not list each of the {len(sizes)} piece(s) in ascending order"
    if (sizes < least).any():
        return f"sizes has a piece of {sizes.min()}, below min_cluster_size={least}"
    if (counts > sizes // POINTS_PER_VECTOR).any():
        return "a piece has more vectors than a third of its size"
    if (counts > min(MOST_AXES, upload["vectors"].shape[1])).any():
        return f"a piece has {counts.max():,} vectors, which is more than any site sends"
    if (links != links.T).any() or links.diagonal().any():
        return "links is not symmetric with a zero diagonal"
    if upload["two_sided"][0] > ("centre" not in upload):
        return "two_sided is neither 0 nor 1, or is 1 for a kind other than signal"
    if not upload["two_sided"][0] and (counts > 1).any():
        return "a piece has several vectors, though two_sided is 0"
    return None


def _values_problem(upload: Upload, settings: FedSCPlusSettings) -> str | None:
    vectors = upload["vectors"].astype(np.float64)
    if "structure" in upload and (abs(upload["structure"][0]) > 2 or upload["structure"][1] < 0):
        return "structure is not a difference of cosines and its error"
    if settings.kind == "signal":
        lengths = np.linalg.norm(vectors, axis=1)
        if not ((lengths > 1e-15) & (lengths < 1.001)).all():
            return "vectors has a row that is zero or longer than 1"
    elif upload["spread"].min() < 0 or max(abs(upload[name]).max() for name in _SCALES) > _LARGEST:
        return f"centre or spread is beyond {_LARGEST:g}, or spread is negative"
    elif abs(vectors).max(initial=0) > 1e5:  # n records lie within √n deviations of their mean
        return "vectors has a mean too far from the centre"
    return None
