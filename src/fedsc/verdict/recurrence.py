"""Does a cluster come up at several sites, and is it the same thing there?"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr

from fedsc.numerics.points import Array
from fedsc.numerics.standardising import reciprocal
from fedsc.verdict.pieces import Pieces, averages

FOLLOWS_SITES = 0.8
_UNLIKE = 0.4, 0.65  # of the distance to the nearest other cluster
_STEPS = 20


def site_overlap(sizes: Array) -> float:
    """Mutual information over the smaller entropy: 1 if clusters split or join whole sites."""
    margins = _entropy(sizes.sum(axis=0)), _entropy(sizes.sum(axis=1))
    if not min(margins) > 0:
        return 0.0
    return float(np.clip((sum(margins) - _entropy(sizes.ravel())) / min(margins), 0, 1))


def mismatches(pieces: Pieces, labels: Array, lump: Array, corrected: bool) -> Array:
    """(clusters, sites): where a site's part of a cluster is unlike the other sites' parts.

    It is if it lies some half as far from them as another cluster. Under batch correction each
    site first gets the shift that fits best. That always fits a site with one cluster, so such a
    site is unlike the others if the shift is that far.
    """
    counts, inside = pieces.counts(labels), labels >= 0
    clusters, sites = np.nonzero(counts)
    sizes, (n_clusters, n_sites) = counts[clusters, sites], counts.shape
    cells = np.unique(labels[inside] * n_sites + pieces.sites[inside], return_inverse=True)[1]
    parts = averages(pieces.means[inside], cells, pieces.sizes[inside], len(sizes))
    shifts = averages(parts, sites, sizes, n_sites) * corrected
    for _ in range(_STEPS * corrected):
        centres = averages(parts - shifts[sites], clusters, sizes, n_clusters)
        shifts = averages(parts - centres[clusters], sites, sizes, n_sites)
    if not (telling := np.count_nonzero(counts, axis=0) > 1).all():
        shifts[~telling] = shifts[telling].mean(axis=0) if telling.any() else 0
    parts -= shifts[sites]

    totals = counts.sum(axis=1)
    centres = averages(parts, clusters, sizes, n_clusters)
    # Sites may well draw a border without a gap differently, so only other lumps count.
    lump = lump[:n_clusters]
    others = np.where((lump[:, None] == lump) | (totals == 0), np.inf, cdist(centres, centres))
    # The mean squared distance to the other parts, less what sampling alone puts there.
    squares = np.sum((parts - centres[clusters]) ** 2, axis=1)
    squares -= parts.shape[1] * pieces.scatter[sites] ** 2 * (1 / sizes - 1 / totals[clusters])
    squares = totals[clusters] * squares + np.bincount(clusters, sizes * squares)[clusters]
    squares *= reciprocal(totals[clusters] - sizes)
    # A correction hides half of a difference, so then one beyond the records' scatter counts too.
    limits = np.outer(_UNLIKE, others.min(axis=1)[clusters])
    limit = np.clip(np.sqrt(2 * parts.shape[1]) * pieces.scatter[sites], *limits)
    limit = limit if corrected else limits[1]
    found = np.zeros(counts.shape, bool)
    found[clusters, sites] = squares > limit**2
    return found


def _entropy(counts: Array) -> float:
    return float(entr(counts / max(counts.sum(), 1)).sum())
