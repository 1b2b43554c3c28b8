"""Measuring an upload against the records behind it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fedsc.federation.audit import audited_sizes
from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.kinds import normalised
from fedsc.numerics.points import Array, Points, unit_rows
from fedsc.numerics.standardising import Standardised, reciprocal

_BLOCK = 4096


@dataclass(frozen=True)
class Audit:
    floor: int
    donors: bool  # whether they, and not records, are counted
    piece_sizes: Array
    closeness: float  # the largest |cosine| or |correlation| of a vector with a record

    @property
    def unit(self) -> str:
        return "donors" if self.donors else "distinct records"


def audit(
    upload: Upload, points: Points, donors: Array | None, pieces: Array, settings: Any
) -> Audit:
    """Raises unless every vector describes a piece of at least the floor.

    Not under noise: a refusal that followed from the true sizes would itself tell of them.
    """
    floor, vectors = settings.min_cluster_size, upload["vectors"]
    if getattr(settings, "epsilon", None) is not None:
        return Audit(floor, donors is not None, upload["sizes"], 0)
    sizes = audited_sizes(upload, points, donors, pieces, settings)
    if not len(vectors):
        closeness = 0.0
    elif "centre" in upload:
        closeness = _standard_closeness(normalised(points, settings.kind), upload)
    else:
        closeness = _closeness(unit_rows(points), vectors)
    return Audit(floor, donors is not None, sizes, min(closeness, 1.0))


def _closeness(unit: Points, vectors: Array) -> float:
    """Correlation counts too, because a method may subtract each record's own mean."""
    vectors = unit_rows(vectors)
    means = vectors.mean(axis=1)
    centred = vectors - means[:, None]
    lengths = np.maximum(np.linalg.norm(centred, axis=1), 1e-6)
    probes = np.ascontiguousarray(centred.T, np.float32)
    closest = 0.0
    for start in range(0, unit.shape[0], _BLOCK):
        block = unit[start : start + _BLOCK]
        sums, products = block.sum(axis=1), block.astype(np.float32) @ probes
        spreads = np.sqrt(np.maximum(1 - sums**2 / block.shape[1], 1e-8))
        cosines = products + np.outer(sums, means)
        correlations = products / np.outer(spreads, lengths)
        closest = max(closest, np.abs(cosines).max(), np.abs(correlations).max())
    return float(closest)


def _standard_closeness(records: Points, upload: Upload) -> float:
    """2ab/(a² + b²) in the site's standard units, which is 1 only for the record itself."""
    vectors, closest = upload["vectors"], 0.0
    for start in range(0, records.shape[0], _BLOCK):
        part = records[start : start + _BLOCK]
        if not sparse.issparse(part):  # a gap says nothing
            part = np.where(np.isnan(part), upload["centre"], part)
        block = Standardised.of(part, upload["centre"], upload["spread"])
        squares = np.add.outer(block.lengths() ** 2, np.vecdot(vectors, vectors))
        closest = max(closest, (2 * block.times(vectors.T) * reciprocal(squares)).max())
    return float(closest)
