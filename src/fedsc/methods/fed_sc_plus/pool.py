"""On the server: the pieces of many devices, on one scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.kinds import Kind, feature_scales
from fedsc.methods.fed_sc_plus.uploads import LINK_LEVELS, first_rows, piece_means
from fedsc.numerics.echo import Strength, strength
from fedsc.numerics.points import Array, Graph, squared_lengths
from fedsc.numerics.standardising import reciprocal

_HEAVIEST = 4  # a piece counts for at most this many typical ones, whatever size it claims
_ERRORS = 3


@dataclass(frozen=True)
class Scaling:
    """From the records' own units to those of the features as if pooled."""

    centre: Array
    factors: Array

    @classmethod
    def of(cls, uploads: list[Upload], weights: Array, kind: Kind) -> Self:
        centres, spreads = (np.array([u[name] for u in uploads]) for name in ("centre", "spread"))
        offset = centres[0]  # so that a constant feature gets a spread of exactly 0
        centre = offset + np.average(centres - offset, axis=0, weights=weights)
        variance = np.average(spreads**2 + (centres - centre) ** 2, axis=0, weights=weights)
        return cls(centre, reciprocal(feature_scales(np.sqrt(variance), kind)))

    def means(self, upload: Upload) -> Array:
        return ((piece_means(upload) - self.centre) * self.factors).astype(np.float32)

    def scatter(self, upload: Upload) -> float:
        between = np.average(upload["vectors"] ** 2, axis=0, weights=upload["sizes"])
        return float(np.maximum(1 - between, 0) @ (upload["spread"] * self.factors) ** 2)


@dataclass(frozen=True)
class Pool:
    """Pieces are numbered in order of device."""

    kind: Kind
    scaling: Scaling | None  # signals need none
    vectors: Array  # as they came
    owners: Array  # the piece of each vector
    means: Array  # of each piece, scaled
    sizes: Array
    weights: Array  # the sizes, bounded
    scatter: Array  # of each device: the root mean square of what its vectors leave unsaid
    uniform: Array  # of each device: whether its records are known to have no structure
    devices: Array  # of each piece
    links: Graph
    private: bool
    two_sided: bool  # the verdict of the devices that hold most of the points

    @classmethod
    def of(cls, uploads: list[Upload], kind: Kind, private: bool) -> Self:
        """Each upload must have a piece."""
        counts = [len(upload["sizes"]) for upload in uploads]
        offsets = np.cumsum([0, *counts[:-1]])
        devices = np.repeat(np.arange(len(uploads)), counts)
        sizes = np.concatenate([upload["sizes"] for upload in uploads]).astype(np.float64)
        weights = np.minimum(sizes, _HEAVIEST * np.median(sizes))
        totals = np.bincount(devices, weights)
        scaling = None if kind == "signal" else Scaling.of(uploads, totals, kind)
        vectors = np.concatenate([upload["vectors"] for upload in uploads])
        owners = np.concatenate([u["owners"] + at for u, at in zip(uploads, offsets, strict=True)])
        if scaling:
            squares = np.array([scaling.scatter(upload) for upload in uploads])
        else:
            unsaid = np.maximum(1 - np.bincount(owners, squared_lengths(vectors)), 1e-6)
            squares = np.bincount(devices, weights * unsaid) / totals
        links = sparse.csr_array(sparse.block_diag([u["links"] for u in uploads])) / LINK_LEVELS
        links.eliminate_zeros()
        return cls(
            kind=kind,
            scaling=scaling,
            vectors=vectors,
            owners=owners,
            means=np.concatenate(list(map(scaling.means if scaling else piece_means, uploads))),
            sizes=sizes,
            weights=weights,
            scatter=np.sqrt(squares),
            uniform=_uniform(uploads),
            devices=devices,
            links=links,
            private=private,
            two_sided=bool(np.average([u["two_sided"][0] for u in uploads], weights=totals) > 0.5),
        )

    @property
    def starts(self) -> Array:
        """The row of each piece's first vector."""
        return first_rows(self.owners)


def _uniform(uploads: list[Upload]) -> Array:
    """Faint structure may pass for none, so another device must clearly have more, or none any."""
    if not all("structure" in upload for upload in uploads):
        return np.zeros(len(uploads), bool)
    tests = np.array([upload["structure"] for upload in uploads])
    lowest, highest = (tests[:, 0] + sign * _ERRORS * tests[:, 1] for sign in (-1, 1))
    return (lowest < 0) & ((highest < lowest.max()) | (strength(tests) == Strength.NONE))
