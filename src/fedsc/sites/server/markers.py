"""Each cluster's distinctive features, from the uploads alone."""

from collections.abc import Sequence

import numpy as np

from fedsc.numerics.points import Array
from fedsc.numerics.standardising import reciprocal
from fedsc.reporting.study_page import Marker
from fedsc.sites.server.uploaded import Uploaded

_MOST = 10  # of a cluster
_SMALLEST_EFFECT = 0.2
_HOLDS = 0.5  # of the whole study's effect, that a site must show


def find_markers(uploaded: Uploaded, features: Sequence[str]) -> list[Marker]:
    """An effect is the mean inside the cluster less that outside, in standard deviations.

    Counts and signals are marked by what they have more of; the other kinds by either sign.
    """
    standard = uploaded.means * reciprocal(uploaded.deviations)
    markers = []
    for cluster in np.unique(uploaded.clusters[uploaded.usual]):
        inside = uploaded.usual & (uploaded.clusters == cluster)
        outside = uploaded.usual & ~inside
        if not outside.any():
            continue
        effects, at_sites = _effects(standard, uploaded, inside, outside)
        strengths = effects if uploaded.kind in ("counts", "signal") else np.abs(effects)
        for feature in np.argsort(-strengths, kind="stable")[:_MOST]:
            if strengths[feature] >= _SMALLEST_EFFECT:
                holding = np.count_nonzero(at_sites[:, feature] / effects[feature] >= _HOLDS)
                effect = round(float(effects[feature]), 2)
                markers.append(
                    Marker(int(cluster), features[feature], effect, int(holding), len(at_sites))
                )
    return markers


def _effects(
    standard: Array, uploaded: Uploaded, inside: Array, outside: Array
) -> tuple[Array, Array]:
    """Over the study, and at each site that has the cluster, against its own other records."""

    def mean(groups: Array) -> Array:
        return np.average(standard[groups], axis=0, weights=uploaded.weights[groups])

    rest = mean(outside)
    at_sites, precisions = [], []
    for site in np.unique(uploaded.sites[inside]):
        own, others = (side & (uploaded.sites == site) for side in (inside, outside))
        at_sites.append(mean(own) - (mean(others) if others.any() else rest))
        ins, outs = uploaded.weights[own].sum(), uploaded.weights[others].sum()
        precisions.append(ins * outs / (ins + outs))
    if uploaded.corrected and any(precisions):  # a site's shift cancels within the site
        return np.average(at_sites, axis=0, weights=precisions), np.array(at_sites)
    return mean(inside) - rest, np.array(at_sites)
