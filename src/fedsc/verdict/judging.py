"""The verdict, and a sentence for each doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fedsc.federation.messages import ServerState
from fedsc.numerics.points import Array
from fedsc.verdict.columns import OddColumn, odd_columns
from fedsc.verdict.gaps import Border, any_gap, beyond_chance, borders, lumps
from fedsc.verdict.odd_sites import Oddity, copies
from fedsc.verdict.pieces import Clustering, Pieces, averages
from fedsc.verdict.recurrence import FOLLOWS_SITES, mismatches, site_overlap
from fedsc.verdict.stability import Stability

_APART = 2 / 3  # lumps for each cluster, which a clear verdict exceeds
_UNSTEADY, _ARBITRARY = 60, 25  # ARI
_NOT_RECURRING = 0.2  # share of the records
_ONE_FEATURE = 0.6  # of the variance between clusters
_FEW_FEATURES = 4
_FLAT = 1.3  # ratio of the ends of the range for L
_MOST_NAMED = 5

_ODDITIES = {
    Oddity.OVERSIZED: "it claims a piece far larger than fedsc makes",
    Oddity.CENTRED: "its values are centred or standardised, and the other sites' are not",
    Oddity.NOISE: "its records have no structure and spread over all classes, as noise does",
    Oddity.UNITS: "many of its columns are on another scale, as if in other units or mixed up",
}


@dataclass(frozen=True)
class Verdict:
    """As `verdict.json` has it."""

    verdict: Literal["clear", "weak", "none"]
    reasons: list[str]
    n_clusters: int
    n_clusters_estimated: bool
    n_clusters_range: list[int] | None
    batch_corrected: bool
    batch_agreement: list[float] | None  # between sites: as they came, and each centred
    odd_sites: list[str]
    sites: list[str]
    odd_columns: list[dict[str, str]] = field(default_factory=list)  # each a site and a column
    touching: list[list[int]] = field(default_factory=list)  # clusters with no gap between them

    @property
    def meaning(self) -> str:
        recur = "recur across sites" if len(self.sites) > 1 else "come from the only site"
        but = "".join(f"; {_listed(clusters)} run into each other" for clusters in self.touching)
        return {
            "clear": f"The clusters are stronger than chance and {recur}, and no single feature "
            f"or site drives them. Gaps separate {'most of ' if but else ''}them{but}.",
            "weak": "There is reason to doubt these clusters.",
            "none": "There is no more structure than chance, so do not interpret the clusters.",
        }[self.verdict]


def judge(found: Clustering, steadiness: Stability | None) -> Verdict:
    pieces, labels, state = found.pieces, found.labels, found.state
    count, span = int(state["labels"].max()) + 1, _range(state)
    estimated = pieces.settings.n_clusters == "auto"
    agreement = float(np.mean(steadiness.agreements)) if steadiness else 0
    between = borders(pieces, labels)
    lump = lumps(between, count)
    touching = [np.flatnonzero(lump == n).tolist() for n in np.flatnonzero(np.bincount(lump) > 1)]

    doubts = list(_of_chance(pieces, labels, any_gap(between, count), agreement))
    if at_chance := bool(doubts):
        doubts += _of_categories(found, between)
    else:
        doubts += _of_the_gaps(found, between, touching)
        doubts += _of_the_sites(found)
        doubts += _of_the_matches(found, lump)
        if agreement < _UNSTEADY:
            doubts.append(f"Another run gives other clusters: they agree to only {agreement:.0f}%.")
        if estimated and span and span[1] > _FLAT * span[0]:
            doubts.append(
                f"The evidence for the number of clusters is flat: {span[0]} to {span[1]} fit "
                "about as well. Try some of them with --clusters."
            )
    odd = {found.names[site]: Oddity(pieces.odd[site]) for site in np.flatnonzero(pieces.odd)}
    twice = {found.names[later]: found.names[first] for later, first in copies(pieces).items()}
    columns = [column for column in odd_columns(pieces) if not pieces.odd[column.site]]
    # What a site can put right comes first.
    doubts = [
        *(_of_a_column(found, column) for column in columns),
        *(
            f"The site {name!r} is odd: {_ODDITIES[kind]}. It had no part in making the clusters, "
            "and its own labels are doubtful. Have it check its file."
            for name, kind in odd.items()
        ),
        *(
            f"The site {name!r} sent the same records as {other!r}, so they count twice. Leave "
            "one out."
            for name, other in twice.items()
        ),
        *_of_one_feature(found),
        *doubts,
    ]
    return Verdict(
        verdict="none" if at_chance else "weak" if doubts else "clear",
        reasons=doubts,
        n_clusters=count,
        n_clusters_estimated=estimated,
        n_clusters_range=span,
        batch_corrected=found.corrected,
        batch_agreement=[round(float(x), 3) for x in state.get("batch_evidence", ())] or None,
        odd_sites=sorted({*odd, *twice}),
        sites=found.names,
        odd_columns=[
            {"site": found.names[column.site], "column": found.features[column.column]}
            for column in columns
        ],
        touching=touching,
    )


def _range(state: ServerState) -> list[int] | None:
    """Of the criteria's numbers of clusters; one that is far off the others counts as less so."""
    if not len(counts := state.get("estimates", np.empty(0))):
        return None
    middle = int(np.median(counts))
    return [max(int(counts.min()), (middle + 1) // 2), min(int(counts.max()), 2 * middle)]


def _of_chance(pieces: Pieces, labels: Array, gap: bool, agreement: float) -> Iterator[str]:
    small = " If the records have clusters, the sites are too small for this ε." * pieces.private
    if not gap and not beyond_chance(pieces, labels):
        yield f"The features are independent, and no gap separates the clusters.{small}"
    elif not gap and pieces.private and agreement < _ARBITRARY:
        yield (
            "No gap separates the clusters, and another run gives others: they agree to only "
            f"{max(agreement, 0):.0f}%.{small}"
        )


def _of_the_gaps(
    found: Clustering, between: list[Border], touching: list[list[int]]
) -> Iterator[str]:
    count = len(np.unique(found.labels[found.labels >= 0]))
    apart = count - sum(len(clusters) - 1 for clusters in touching)
    if not found.pieces.linked:
        yield "This method's uploads cannot show whether gaps separate clusters; fed-sc-plus's can."
    elif count == 1:
        yield "There is only one cluster."
    elif not between:
        yield "No site holds two of the clusters, so none can show that a gap separates them."
    elif apart > _APART * count:
        if not any_gap(between, found.labels.max() + 1):
            yield "The sites have too few records of these clusters to be sure of a gap."
    elif restated := list(_of_categories(found, between)):
        yield from restated
    elif apart == 1:
        yield (
            "No gap separates the clusters. They may be classes that overlap, but one lump with "
            "these correlations, or a gradient, would be cut in the same way."
        )
    else:
        which = ", nor ".join(_listed(clusters) for clusters in touching)
        yield f"No gap separates the clusters {which}. They may overlap; try --clusters {apart}."


def _of_categories(found: Clustering, between: list[Border]) -> Iterator[str]:
    if restated := sorted({column for border in between for column in border.restated}):
        names = _listed([repr(found.features[column].partition("=")[0]) for column in restated])
        yield (
            f"Clusters only restate the categories in {names}: nothing else leaves a gap between "
            "them. Leave those columns out to see whether more is there."
        )


def _of_the_sites(found: Clustering) -> Iterator[str]:
    sizes = found.pieces.counts(found.labels)
    if len(sent := np.flatnonzero(sizes.any(axis=0))) < 2:
        if len(found.names) > 1:
            yield f"Only {found.names[sent[0]]!r} sent any piece, so no cluster can recur."
        return
    alone = sizes * (np.count_nonzero(sizes, axis=1) == 1)[:, None]
    advice = "look for differences in units or processing, or try --batch on"
    if (overlap := site_overlap(sizes)) > FOLLOWS_SITES:
        yield (
            f"The clusters mostly follow the sites (overlap {overlap:.0%}). Unless the sites "
            f"really hold different kinds of record, {advice}."
        )
    elif (share := alone.sum() / sizes.sum()) > _NOT_RECURRING:
        yield (
            f"{share:.0%} of the records are in clusters that do not recur at a second site, most "
            f"of them at {found.names[alone.sum(axis=0).argmax()]!r}. Unless those kinds are "
            f"really its own, {advice}."
        )


def _of_the_matches(found: Clustering, lump: Array) -> Iterator[str]:
    if not found.pieces.linked or (found.pieces.subspaces and not found.corrected):
        return
    sizes = found.pieces.counts(found.labels)
    unlike = sizes * mismatches(found.pieces, found.labels, lump, found.corrected)
    # One small site's classes are as easily lost as a large one's.
    shares = unlike.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
    if unlike.sum() / sizes.sum() > _NOT_RECURRING or (found.corrected and shares.max() > 0.5):
        cause = "The sites may hold different classes; try more clusters"
        if found.corrected:
            cause = "Batch correction may have merged different classes; try --batch off"
        yield (
            f"A cluster is not the same at every site: at {found.names[shares.argmax()]!r}, "
            f"{shares.max():.0%} of the records lie far from their cluster at the other "
            f"sites. {cause}."
        )


def _of_one_feature(found: Clustering) -> Iterator[str]:
    pieces, inside = found.pieces, found.labels >= 0
    # An embedding's first axis is made to dominate.
    if len(found.features) <= _FEW_FEATURES or pieces.kind == "embedding":
        return
    labels, sizes = found.labels[inside], pieces.sizes[inside]
    means = pieces.compared(found.corrected)[inside]
    means = means - np.average(means, axis=0, weights=sizes)
    between = np.bincount(labels, sizes) @ averages(means, labels, sizes, labels.max() + 1) ** 2
    if np.ptp(labels) and (share := between.max() / (between.sum() or 1)) > _ONE_FEATURE:
        advice = "If that is not of interest, leave it out"
        if pieces.kind == "signal":
            advice = "If the columns have different units, use --kind table"
        yield (
            f"One feature, {found.features[between.argmax()]!r}, makes {share:.0%} of the "
            f"difference between the clusters. {advice}."
        )


def _of_a_column(found: Clustering, odd: OddColumn) -> str:
    centres, spreads = (moment[:, odd.column] for moment in found.pieces.site_moments)
    here, there = (
        f"{centres[site]:.3g} ± {spreads[site]:.2g} at {found.names[site]!r}"
        for site in (odd.site, odd.reference)
    )
    return (
        f"The column {found.features[odd.column]!r} is {here}, but {there}. Have the sites check "
        "its unit and its codes for missing values, and prepare their uploads again."
    )


def _listed(items: Sequence[object]) -> str:
    *first, last = [*map(str, items[:_MOST_NAMED]), *["others"] * (len(items) > _MOST_NAMED)]
    return f"{', '.join(first)} and {last}" if first else last
