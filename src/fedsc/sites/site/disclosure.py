"""Saying plainly what an upload reveals."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedsc.errors import warn
from fedsc.federation.audit import audited_sizes
from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.kinds import normalised
from fedsc.numerics.points import Array, Points, unit_rows
from fedsc.numerics.standardising import Standardised, reciprocal
from fedsc.sites.site.ledger import LARGEST_DELTA, Release, total

_NEAR_COPY = 0.999
_WEAK_EPSILON = 16
_BLOCK = 4096

_MEANINGS = {
    "vectors": "each group's average pattern, or its main directions",
    "owners": "which group each vector describes",
    "sizes": "how many {unit} are in each group",
    "links": "how alike two groups are (can rest on a few members)",
    "two_sided": "whether the site's data has both signs",
    "structure": "how far the site's records cluster more than by chance",
    "centre": "each feature's mean over the whole site",
    "spread": "each feature's spread over the whole site",
}
_CONTENT = (
    "Besides these fields it holds the site's name, the study's fingerprint and the format's name "
    "and version: no ids, rows or paths."
)


@dataclass(frozen=True)
class Audit:
    floor: int
    donors: bool  # whether they, and not records, are counted
    group_sizes: Array
    closeness: float  # the largest |cosine| or |correlation| of a vector with a record

    @property
    def unit(self) -> str:
        return "donors" if self.donors else "distinct records"


def audit(
    upload: Upload, points: Points, donors: Array | None, pieces: Array, settings: Any
) -> Audit:
    """Raises unless every vector describes a group of at least the floor.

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
        block = Standardised.of(records[start : start + _BLOCK], upload["centre"], upload["spread"])
        squares = np.add.outer(block.lengths() ** 2, np.vecdot(vectors, vectors))
        closest = max(closest, (2 * block.times(vectors.T) * reciprocal(squares)).max())
    return float(closest)


def account(
    upload: Upload, found: Audit, site: str, release: Release, size: int, all_: Sequence[Release]
) -> str:
    """For a data-protection officer. `all_` are the folder's releases, with this one."""
    sizes = found.group_sizes
    smallest = f"{sizes.min():,}" if len(sizes) else "none"
    rows = [("field", "shape", "smallest group", "what it says")]
    for name, array in upload.items():
        meaning = _MEANINGS.get(name, "a summary of the groups").format(unit=found.unit)
        rows.append((name, " × ".join(map(str, array.shape)), smallest, meaning))
    widths = [max(len(row[column]) for row in rows) for column in range(3)] + [0]
    table = ["  " + "  ".join(map(str.ljust, row, widths)) for row in rows]
    groups = f"It is empty, which says only that the site has too few {found.unit}."
    if len(sizes):
        groups = (
            f"It describes {len(sizes):,} group(s) of {smallest} to {sizes.max():,} {found.unit}."
        )
    opening = f"Only upload.h5 leaves the site {site!r}. {groups}"
    if release.epsilon is None:
        paragraphs = [f"{opening} No group may have fewer than {found.floor} (min_cluster_size)."]
        paragraphs += _risks(found)
    else:
        paragraphs = [f"{opening} These counts, like all else in it, carry random noise."]
        paragraphs += _guarantee(release, all_)
    first, *others = (textwrap.fill(paragraph, 96) for paragraph in paragraphs)
    facts = f"  study    {release.study}\n  size     {size:,} bytes\n  SHA-256  {release.digest}"
    return "\n\n".join([first, "\n".join(table), *others, facts]) + "\n"


def _risks(found: Audit) -> list[str]:
    closeness = "There are no vectors, so none comes close to a record."
    if len(found.group_sizes):
        closeness = (
            f"The closest that any vector comes to a single record is a similarity of "
            f"{found.closeness:.4f}, where 1 is the record itself. This figure stays at the site."
        )
    return [
        closeness,
        f"{_CONTENT} The fields are aggregates, but not anonymous: someone who already has a "
        "record may be able to tell that it is here.",
    ]


def _guarantee(release: Release, releases: Sequence[Release]) -> list[str]:
    donors = release.unit == "donor"
    epsilon, delta = release.epsilon or 0, release.delta or 0
    unit = "all the records of any one donor" if donors else "any one record"
    factor = f"{math.exp(min(epsilon, 700)):,.3g}"
    guarantee = (
        f"The upload has differential privacy with ε = {epsilon:g} and δ = {delta:g}. Whether "
        f"{unit} were added to the site's data or removed from it, any conclusion that anyone "
        f"draws from the upload would be at most {factor} times as likely, plus {delta:g}. That "
        "holds against the server too, and whatever else is known. It does not hide what is true "
        "of many people at the site."
    )
    if _is_weak(release):
        guarantee += " With so large an ε or δ, this promises little."
    if not donors:
        guarantee += " A person with several records is protected less; see --donor-column."
    spent = "ε = {:g} and δ = {:g}".format(*total(releases))
    noisy = sum(each.epsilon is not None for each in releases)
    ledger = f"This folder's ledger has {noisy} such upload(s), which together spend {spent}."
    if len({each.unit for each in releases} - {None}) > 1:
        ledger += " Some hide a record and some a donor, so that total holds for neither."
    if noisy < len(releases):
        ledger += " It also has an upload without noise. If that was sent, no guarantee covers it."
    source = "The noise comes from the system's secret randomness, and not from the study's seed."
    return [guarantee, ledger, f"{_CONTENT} {source}"]


def _is_weak(release: Release) -> bool:
    return (release.epsilon or 0) > _WEAK_EPSILON or (release.delta or 0) > LARGEST_DELTA


def warn_of_release(release: Release, before: Sequence[Release]) -> None:
    others = sum(r.digest != release.digest and r.file == release.file for r in before)
    if others and release.epsilon is None:
        warn(
            f"this {release.file} differs from {others} made here before, because the data or the "
            "settings changed. Two releases can be compared, and many can be averaged, which wears "
            "the blur down: if an earlier one has left the site, get approval before sending this"
        )
    if _is_weak(release):
        warn(
            f"the study's ε = {release.epsilon:g} with δ = {release.delta:g} promises little; "
            f"ask for an ε up to {_WEAK_EPSILON} and a δ up to {LARGEST_DELTA:g} before sending"
        )


def warn_of_upload(found: Audit) -> None:
    if not len(found.group_sizes):
        warn(f"the site has fewer than {found.floor} {found.unit}, so its upload is empty")
    if found.closeness > _NEAR_COPY:
        warn(
            f"a vector is almost a single record (similarity {found.closeness:.4f}); look for "
            "near-copies among the records, or raise --min-cluster-size"
        )
