"""Whether a study's clusters can be trusted, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import entr

from fedsc.federation.messages import ServerState, Upload
from fedsc.methods.fed_sc_plus.odd_devices import Oddity
from fedsc.numerics.diffusion import cluster_means
from fedsc.numerics.echo import Strength, echo_between, strength
from fedsc.numerics.points import Array
from fedsc.reporting.study_page import Stability, Verdict
from fedsc.sites.noise import FEWEST_PIECES
from fedsc.sites.server.uploaded import Uploaded, repeats

_FOLLOWS_SITES = 0.8
_AT_ONE_SITE = 0.2  # share of the records in clusters that no second site has
_ONE_FEATURE = 0.5  # of the variance between clusters
_FEW_FEATURES = 4
_BLURRED = 0.15  # share of the records' neighbours in another cluster
_TOUCHING = 0.05
_UNSTEADY = 60  # ARI
_FLAT = 1.3  # ratio of the ends of the range for L

_ODDITIES = {
    Oddity.LOOSE: "its records scatter far more than the other sites', as noise or other units do",
    Oddity.TIGHT: "its records scatter far less than the other sites', as other units do",
    Oddity.OVERSIZED: "it claims a group far larger than fedsc makes",
    Oddity.CENTRED: "its values are centred or standardised, and the other sites' are not",
    Oddity.UNITS: "many of its columns are on another scale, as if in other units or mixed up",
    Oddity.FEATURELESS: "its records have no structure and match no other site's, as noise does",
}


def judge(
    uploads: Mapping[str, Upload],
    uploaded: Uploaded,
    state: ServerState,
    settings: Any,
    features: Sequence[str],
    steadiness: Stability | None,
) -> Verdict:
    if "strength" in state:
        structure = Strength(state["strength"][0])
    else:
        structure = strength(echo_between(uploaded.means, uploaded.sites)[None])
    # Sites with a class each have nothing to compare, and a few features cannot be halved.
    # Noise too can fall apart by site, but not with every seed.
    by_site = site_overlap(uploaded.sizes(uploaded.usual)) > _FOLLOWS_SITES
    agreement = float(np.mean(steadiness.agreements)) if steadiness else 100
    if (by_site and agreement >= _UNSTEADY) or len(features) <= _FEW_FEATURES:
        structure = max(structure, Strength.UNTESTED)
    count, span = int(uploaded.clusters.max()) + 1, _range(state)
    copies = repeats(uploads)
    if structure == Strength.NONE:
        doubts = [_at_chance(uploads, settings), *_of_one_feature(uploaded, features)]
    else:
        doubts = [
            *_of_the_evidence(structure, uploaded, settings),
            *_of_the_sites(uploaded),
            *_of_one_feature(uploaded, features),
            *_of_the_borders(state, agreement),
        ]
        if span and settings.n_clusters == "auto" and span[1] > _FLAT * span[0]:
            doubts.append(
                f"The evidence for the number of clusters is flat: {span[0]} to {span[1]} fit "
                "about as well. Try some of them with --clusters."
            )
    doubts += [
        f"The site {name!r} sent the same records as {other!r}, so they count twice. Leave one out."
        for name, other in copies.items()
    ]
    kinds = zip(uploaded.names, state.get("odd", ()), strict=False)
    odd = {name: Oddity(kind) for name, kind in kinds if kind}
    doubts += [
        f"The site {name!r} is odd: {_ODDITIES[kind]}. It had no part in making the clusters, and "
        "its own labels are doubtful. Unless it holds a class of its own, have it check its file."
        for name, kind in odd.items()
    ]
    return Verdict(
        verdict="none" if structure == Strength.NONE else "weak" if doubts else "clear",
        reasons=doubts,
        n_clusters=count,
        n_clusters_estimated=settings.n_clusters == "auto",
        n_clusters_range=span,
        batch_corrected=uploaded.corrected,
        batch_agreement=[round(float(x), 3) for x in state.get("batch_evidence", ())] or None,
        odd_sites=sorted({*odd, *copies}),
        sites=uploaded.names,
    )


def _at_chance(uploads: Mapping[str, Upload], settings: Any) -> str:
    what = "Records" if any("structure" in u for u in uploads.values()) else "The sites' groups"
    reason = f"{what} that are alike in half of the features are no more alike in the other half."
    if getattr(settings, "epsilon", None) is not None:
        reason += " If the records do have clusters, the sites are too small for this ε."
    return reason


def _range(state: ServerState) -> list[int] | None:
    """Of the criteria's numbers of clusters; one that is far off the others counts as less so."""
    if not len(favourites := state.get("favourites", np.empty(0))):
        return None
    middle = int(np.median(favourites))
    return [max(int(favourites.min()), (middle + 1) // 2), min(int(favourites.max()), 2 * middle)]


def _of_the_evidence(structure: Strength, uploaded: Uploaded, settings: Any) -> Iterator[str]:
    if structure == Strength.UNTESTED:
        yield "The uploads have too few groups or features for a test against chance."
    groups = np.bincount(uploaded.sites, minlength=len(uploaded.names))
    if getattr(settings, "epsilon", None) is not None and np.median(groups) < FEWEST_PIECES:
        yield "At this ε most sites could describe too few groups to tell clusters apart."


def _of_the_sites(uploaded: Uploaded) -> Iterator[str]:
    sizes = uploaded.sizes(uploaded.usual)
    if np.count_nonzero(sizes.any(axis=0)) < 2:
        return
    alone = np.flatnonzero(np.count_nonzero(sizes, axis=1) == 1)
    advice = "look for differences in units or processing, or try --batch on"
    if (overlap := site_overlap(sizes)) > _FOLLOWS_SITES:
        yield (
            f"The clusters mostly follow the sites (overlap {overlap:.0%}). Unless the sites "
            f"really hold different kinds of record, {advice}."
        )
    elif (share := sizes[alone].sum() / sizes.sum()) > _AT_ONE_SITE:
        site = uploaded.names[int(sizes[alone].sum(axis=0).argmax())]
        yield (
            f"{share:.0%} of the records are in clusters that do not recur at a second site, most "
            f"of them at {site!r}. Unless those kinds are really its own, {advice}."
        )


def _of_one_feature(uploaded: Uploaded, features: Sequence[str]) -> Iterator[str]:
    means, weights = uploaded.compared()[uploaded.usual], uploaded.weights[uploaded.usual]
    clusters = np.unique(uploaded.clusters[uploaded.usual], return_inverse=True)[1]
    centres = cluster_means(means, clusters, weights) - np.average(means, axis=0, weights=weights)
    between = np.bincount(clusters, weights) @ centres**2
    share = between.max() / (between.sum() or 1)
    # An embedding's first axis is made to dominate.
    named = len(features) > _FEW_FEATURES and uploaded.kind != "embedding"
    if named and clusters.any() and share > _ONE_FEATURE:
        advice = "If that is not of interest, leave it out"
        if uploaded.kind == "signal":
            advice = "If the columns have different units, use --kind table"
        yield (
            f"One feature, {features[between.argmax()]!r}, makes {share:.0%} of the difference "
            f"between the clusters. {advice}."
        )


def _of_the_borders(state: ServerState, agreement: float) -> Iterator[str]:
    crossing = state.get("crossing", [0])[0]
    if state.get("batch_reach", [0])[0] > 1 and crossing > _TOUCHING:
        yield (
            "Batch correction moved a site further than the clusters lie apart, and they touch. If "
            "the sites hold different kinds of record, it has erased those; try --batch off."
        )
    if crossing > _BLURRED:
        yield (
            f"The clusters run into each other: {crossing:.0%} of the ties between neighbouring "
            "records cross a border."
        )
    if agreement < _UNSTEADY:
        yield f"Other seeds give other clusters: they agree to only {agreement:.0f}%."


def site_overlap(sizes: Array) -> float:
    """Mutual information over the smaller entropy: 1 if clusters split or join whole sites."""
    margins = _entropy(sizes.sum(axis=0)), _entropy(sizes.sum(axis=1))
    if not min(margins) > 0:
        return 0.0
    return float(np.clip((sum(margins) - _entropy(sizes.ravel())) / min(margins), 0, 1))


def _entropy(counts: Array) -> float:
    return float(entr(counts / max(counts.sum(), 1)).sum())
