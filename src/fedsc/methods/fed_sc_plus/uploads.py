"""The upload: checking one, and pooling many.

vectors    float32 (V, features)  each piece's mean, or its axes scaled by their spread
owners     int32 (V,)             the piece of each vector, ascending
sizes      int32 (P,)             the distinct points, or donors, behind each piece
links      uint8 (P, P)           how strongly two pieces are tied in the local graph, out of 255
two_sided  uint8 (1,)             1 if the device's points lie on both sides of the origin
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsc.errors import InputError
from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.numerics.points import Array, Graph

POINTS_PER_VECTOR = 3
LINK_LEVELS = 255

_LAYOUT = {  # type and number of dimensions
    "vectors": ("float32", 2),
    "owners": ("int32", 1),
    "sizes": ("int32", 1),
    "links": ("uint8", 2),
    "two_sided": ("uint8", 1),
}


def check_upload(upload: Upload, settings: FedSCPlusSettings) -> None:
    if problem := _layout_problem(upload) or _content_problem(upload, settings.min_cluster_size):
        raise InputError(f"{problem}; have the site prepare its upload again for this study")


def _layout_problem(upload: Upload) -> str | None:
    if set(upload) != set(_LAYOUT):
        return f"it holds {', '.join(sorted(upload))}, but fed-sc-plus sends {', '.join(_LAYOUT)}"
    for name, (dtype, dimensions) in _LAYOUT.items():
        if upload[name].dtype != dtype or upload[name].ndim != dimensions:
            return (
                f"{name} is {upload[name].dtype} of shape {upload[name].shape}, "
                f"not {dimensions}-D {dtype}"
            )
    pieces = len(upload["sizes"])
    shapes = {"owners": (len(upload["vectors"]),), "links": (pieces, pieces), "two_sided": (1,)}
    for name, shape in shapes.items():
        if upload[name].shape != shape:
            return f"{name} has shape {upload[name].shape}, not {shape}"
    return None


def _content_problem(upload: Upload, least: int) -> str | None:
    owners, sizes, links = upload["owners"], upload["sizes"], upload["links"]
    present, counts = np.unique(owners, return_counts=True)
    if not np.array_equal(present, np.arange(len(sizes))) or (np.diff(owners) < 0).any():
        return f"owners does not list each of the {len(sizes)} piece(s) in ascending order"
    if (sizes < least).any():
        return f"sizes has a piece of {sizes.min()}, below min_cluster_size={least}"
    if (counts > sizes // POINTS_PER_VECTOR).any():
        return "a piece has more vectors than a third of its size"
    if (links != links.T).any() or links.diagonal().any():
        return "links is not symmetric with a zero diagonal"
    if upload["two_sided"][0] > 1:
        return "two_sided is neither 0 nor 1"
    if not upload["two_sided"][0] and (counts > 1).any():
        return "a piece has several vectors, though two_sided is 0"
    lengths = np.linalg.norm(upload["vectors"].astype(np.float64), axis=1)
    if not ((lengths > 1e-15) & (lengths < 1.001)).all():
        return "vectors has a row that is zero or longer than 1"
    return None


@dataclass(frozen=True)
class Pool:
    """The pieces of all devices, numbered in order."""

    vectors: Array
    owners: Array
    sizes: Array
    devices: Array  # of each piece
    links: Graph
    two_sided: bool  # the verdict of the devices that hold most of the points

    @property
    def starts(self) -> Array:
        """The row of each piece's first vector."""
        return first_rows(self.owners)


def first_rows(owners: Array) -> Array:
    return np.flatnonzero(np.diff(owners, prepend=-1))


def pool_uploads(uploads: list[Upload]) -> Pool:
    sent = [upload for upload in uploads if len(upload["sizes"])]
    counts = [len(upload["sizes"]) for upload in sent]
    offsets = np.cumsum([0, *counts[:-1]])
    sizes = np.concatenate([upload["sizes"] for upload in sent]).astype(np.float64)
    votes = np.repeat([upload["two_sided"][0] for upload in sent], counts)
    links = sparse.csr_array(sparse.block_diag([upload["links"] for upload in sent])) / LINK_LEVELS
    links.eliminate_zeros()
    return Pool(
        vectors=np.concatenate([upload["vectors"] for upload in sent]),
        owners=np.concatenate([u["owners"] + at for u, at in zip(sent, offsets, strict=True)]),
        sizes=sizes,
        devices=np.repeat(np.arange(len(sent)), counts),
        links=links,
        two_sided=bool(np.average(votes, weights=sizes) > 0.5),
    )
