"""Does a cluster come up at several sites, and is it the same thing there?"""

from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr

from fedsc.federation.messages import Upload
from fedsc.numerics.groups import group_means
from fedsc.numerics.points import Array
from fedsc.numerics.standardising import reciprocal
from fedsc.verdict.clustering import Clustering

FOLLOWS_SITES = 0.8
_UNLIKE = 0.4, 0.65  # of the distance to the nearest other cluster


def site_overlap(sizes: Array) -> float:
    """Mutual information over the smaller entropy: 1 if clusters split or join whole sites."""
    margins = _entropy(sizes.sum(axis=0)), _entropy(sizes.sum(axis=1))
    if not min(margins) > 0:
        return 0.0
    return float(np.clip((sum(margins) - _entropy(sizes.ravel())) / min(margins), 0, 1))


def mismatches(found: Clustering, lump: Array) -> Array:
    """(clusters, sites): where a site's part of a cluster is unlike the other sites' parts.

    It is if it lies some half as far from them as another cluster. Under batch correction each
    site first gets the shift that fits best. That always fits a site with one cluster, so such a
    site is unlike the others if the shift is that far.
    """
    pool, labels, corrected = found.pool, found.labels, found.corrected
    counts = pool.counts(labels)
    clusters, sites = np.nonzero(counts)
    sizes, (n_clusters, n_sites) = counts[clusters, sites], counts.shape
    cells = np.unique_inverse(labels * n_sites + pool.devices)[1]
    parts, shifts = group_means(pool.means, cells, pool.sizes), found.shifts.copy()
    if not (telling := np.count_nonzero(counts, axis=0) > 1).all():
        shifts[~telling] = shifts[telling].mean(axis=0) if telling.any() else 0
    parts -= shifts[sites]

    totals = counts.sum(axis=1)
    centres = group_means(parts, clusters, sizes, n_clusters)
    # Sites may well draw a border without a gap differently, so only other lumps count.
    lump = lump[:n_clusters]
    others = np.where((lump[:, None] == lump) | (totals == 0), np.inf, cdist(centres, centres))
    # The mean squared distance to the other parts, less what sampling alone puts there.
    squares = np.sum((parts - centres[clusters]) ** 2, axis=1)
    squares -= parts.shape[1] * pool.scatter[sites] ** 2 * (1 / sizes - 1 / totals[clusters])
    squares = totals[clusters] * squares + np.bincount(clusters, sizes * squares)[clusters]
    squares *= reciprocal(totals[clusters] - sizes)
    # A correction hides half of a difference, so then one beyond the records' scatter counts too.
    limits = np.outer(_UNLIKE, others.min(axis=1)[clusters])
    limit = np.clip(np.sqrt(2 * parts.shape[1]) * pool.scatter[sites], *limits)
    limit = limit if corrected else limits[1]
    unlike = np.zeros(counts.shape, bool)
    unlike[clusters, sites] = squares > limit**2
    return unlike


def copies(found: Clustering) -> dict[str, str]:
    """Each site whose upload is of the same records as an earlier one's, with that one."""
    marks = {name: _mark(upload) for name, upload in found.uploads.items() if len(upload["sizes"])}
    pairs = pairwise(sorted(marks, key=marks.__getitem__))
    return {max(a, b): min(a, b) for a, b in pairs if np.allclose(marks[a], marks[b], 2e-5, 0)}


def _mark(upload: Upload) -> tuple[float, ...]:
    size, vectors = upload["sizes"].sum(), upload["vectors"].ravel()
    if "structure" in upload and upload["structure"][1] < 1:
        return size, *upload["structure"]  # unlike the pieces, it does not depend on the name
    return size, *np.random.default_rng(0).standard_normal((2, len(vectors))) @ vectors


def _entropy(counts: Array) -> float:
    return float(entr(counts / max(counts.sum(), 1)).sum())
