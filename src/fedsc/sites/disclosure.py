"""Saying plainly what an upload reveals."""

import math
import textwrap
from dataclasses import dataclass

import numpy as np

from fedsc.federation.audit import audited_sizes
from fedsc.federation.messages import Upload
from fedsc.numerics.points import Array, Points, unit_rows

NEAR_COPY = 0.999
_BLOCK = 4096

_MEANINGS = {
    "vectors": "each group's average pattern, or its main directions",
    "owners": "which group each vector describes",
    "sizes": "how many {unit} are in each group",
    "links": "how alike two groups are (can rest on a few members)",
    "two_sided": "whether the site's data has both signs",
}


@dataclass(frozen=True)
class Audit:
    floor: int
    unit: str  # what the floor counts
    group_sizes: Array
    closeness: float  # the largest |cosine| or |correlation| of a vector with a record


def audit(upload: Upload, points: Points, donors: Array | None, pieces: Array, floor: int) -> Audit:
    """Raises unless every vector describes a group of at least `floor`."""
    sizes = audited_sizes(upload, points, donors, pieces, floor)
    what = "distinct records" if donors is None else "donors"
    return Audit(floor, what, sizes, _closeness(unit_rows(points), upload["vectors"]))


def _closeness(unit: Points, vectors: Array) -> float:
    """Correlation counts too, because a method may subtract each record's own mean."""
    vectors = unit_rows(vectors)
    means = vectors.mean(axis=1)
    centred = vectors - means[:, None]
    lengths = np.maximum(np.linalg.norm(centred, axis=1), 1e-6)
    probes = np.ascontiguousarray(centred.T, np.float32)
    closest = 0.0
    for start in range(0, unit.shape[0] if len(vectors) else 0, _BLOCK):
        block = unit[start : start + _BLOCK]
        sums, products = block.sum(axis=1), block.astype(np.float32) @ probes
        spreads = np.sqrt(np.maximum(1 - sums**2 / block.shape[1], 1e-8))
        cosines = products + np.outer(sums, means)
        correlations = products / np.outer(spreads, lengths)
        closest = max(closest, np.abs(cosines).max(), np.abs(correlations).max())
    return min(float(closest), 1.0)


def account(upload: Upload, found: Audit, site: str, study: str, size: int, digest: str) -> str:
    """For a data-protection officer."""
    sizes = found.group_sizes
    rows = [("field", "shape", "smallest group", "what it says")]
    for name, array in upload.items():
        meaning = _MEANINGS.get(name, "a summary of the groups").format(unit=found.unit)
        smallest = f"{sizes.min():,}" if len(sizes) else "none"
        rows.append((name, " × ".join(map(str, array.shape)), smallest, meaning))
    widths = [max(len(row[column]) for row in rows) for column in range(3)] + [0]
    table = ["  " + "  ".join(map(str.ljust, row, widths)) for row in rows]
    if len(sizes):
        groups = (
            f"It describes {len(sizes):,} group(s) of {sizes.min():,} to {sizes.max():,} "
            f"{found.unit}."
        )
        closeness = (
            f"The closest that any vector comes to a single record is a similarity of "
            f"{found.closeness:.4f} (an angle of {math.degrees(math.acos(found.closeness)):.1f}°), "
            "where 1 is the record itself up to scale. This figure stays at the site."
        )
    else:
        groups = f"It is empty, which says only that the site has too few {found.unit}."
        closeness = "There are no vectors, so none comes close to a record."
    paragraphs = [
        f"Only upload.h5 leaves the site {site!r}. {groups} No group may have fewer than "
        f"{found.floor} (min_cluster_size).",
        closeness,
        "Besides these fields it holds the site's name, the study's fingerprint and the format's "
        "name and version: no ids, rows or paths. The fields are aggregates, but not anonymous: "
        "someone who already has a record may be able to tell that it is here.",
    ]
    first, *others = (textwrap.fill(paragraph, 96) for paragraph in paragraphs)
    facts = f"  study    {study}\n  size     {size:,} bytes\n  SHA-256  {digest}"
    return "\n\n".join([first, "\n".join(table), *others, facts]) + "\n"
