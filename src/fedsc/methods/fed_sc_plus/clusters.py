"""On the server: from a pool of pieces to their clusters."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from fedsc.methods.fed_sc_plus.means import Means
from fedsc.methods.fed_sc_plus.pool import Pool
from fedsc.methods.fed_sc_plus.spans import Spans
from fedsc.numerics.cluster_count import favourite_counts
from fedsc.numerics.diffusion import diffusion_clustering, eigenpairs_for
from fedsc.numerics.graphs import edge_list, share_within
from fedsc.numerics.kmeans import kmeans
from fedsc.numerics.linkage import AverageLinkage
from fedsc.numerics.points import Array, Graph
from fedsc.numerics.spectral import Component, smallest_eigenvalues

MOST_CANDIDATES = 200
_FIRST_CANDIDATES = 40
_CLEAN_CUT = 0.02  # share of the edges between clusters
_APART = 0.8  # share of the edges within devices
_MOST_COPIES = 16  # of a piece, which weigh it in k-means


class Comparison:
    """One way to compare the pieces, and the clusters that it gives."""

    def __init__(self, geometry: Means | Spans, seed: int) -> None:
        self.geometry, self.seed = geometry, seed
        self.graph = _with_links(geometry.graph(), geometry.pool, geometry.link_weight)

    def labels(self, count: int, components: list[Component] | None = None) -> Array:
        pool, points = self.geometry.pool, self.geometry.points
        rng = np.random.default_rng(self.seed)
        if pool.kind != "counts":
            return diffusion_clustering(self.graph, count, points, rng, components)
        if not pool.private:
            return self._tree.cut(count)  # which finds small cell types beside large ones
        # A small private piece is mostly noise, and the tree would give it a branch of its own.
        copies = np.ceil(_MOST_COPIES * pool.weights / pool.weights.max()).astype(int)
        return kmeans(np.repeat(points, copies, axis=0), count, rng)[0][np.cumsum(copies) - 1]

    def favourites(self, most: int) -> Array:
        """The number of clusters by each criterion, up to `most`."""
        components = eigenpairs_for(self.graph, most)
        eigenvalues = smallest_eigenvalues(components, most + 1)
        if len(components) > most or len(eigenvalues) < 3:
            return np.full(3, min(max(len(components), 1), most))
        cluster = partial(self.labels, components=components)
        found = favourite_counts(self.graph, self.geometry.points, eigenvalues, cluster)
        by_gap, by_modularity, by_silhouette = found
        if self.geometry.pool.kind == "counts" and by_gap != by_silhouette:
            # Cell types are nested, and those two see only the top: lean towards modularity.
            found[0] = (np.median(found) + by_modularity) // 2
        return found

    @cached_property
    def _tree(self) -> AverageLinkage:
        return AverageLinkage(self.geometry.points, np.random.default_rng(self.seed))


@dataclass(frozen=True)
class Clusters:
    comparison: Comparison
    labels: Array
    cut: float  # the share of the graph's weight that lies between clusters


def find_clusters(pool: Pool, count: int, batch: str, seed: int) -> Clusters:
    """Two-sided pieces may be subspaces, or only centred: the cleaner cut decides."""

    def by(geometry: Means | Spans) -> Clusters:
        comparison = Comparison(geometry, seed)
        labels = np.unique(comparison.labels(count), return_inverse=True)[1]
        return Clusters(
            comparison, labels, 1 - float(share_within(comparison.graph, labels).mean())
        )

    spans = by(Spans(pool)) if pool.two_sided else None
    # Two classes under a shift look like one plane on each device, which no other device shares.
    apart = spans and share_within(spans.comparison.graph, pool.devices).mean() > _APART
    if spans and spans.cut < _CLEAN_CUT and not apart:
        return spans
    geometry = Means(pool, count, batch)
    means = by(geometry)
    if not spans or (apart and geometry.batches.corrected):
        return means
    return spans if spans.cut < means.cut + _CLEAN_CUT else means


def estimate_counts(pool: Pool, batch: str, seed: int) -> tuple[Array, int]:
    """The criteria's numbers of clusters, and the largest that was considered."""

    def by(geometry: Means | Spans, most: int) -> tuple[Array, int]:
        most = min(most, max(len(pool.devices) // 2, 1))
        return Comparison(geometry, seed).favourites(most), most

    if pool.two_sided:
        found = by(Spans(pool), MOST_CANDIDATES)
        if found[0][0] == found[0][1]:  # subspaces stand apart, so the graph's criteria agree
            return np.full(3, found[0][0]), found[1]
    found = by(Means(pool, 1, batch), _FIRST_CANDIDATES)
    if np.median(found[0]) > _FIRST_CANDIDATES / 2 or found[0][0] == _FIRST_CANDIDATES:
        return by(Means(pool, MOST_CANDIDATES // 2, batch), MOST_CANDIDATES)
    return found


def _with_links(graph: Graph, pool: Pool, link_weight: float) -> Graph:
    """Add the devices' links, as far as they are stronger than chance on their device.

    Where pieces are mixed, all of a device's are linked alike, and that would make it a cluster.
    """
    rows, columns, shares = edge_list(pool.links)
    if not len(shares):
        return graph
    # Private links, unlike a graph's edges, also join classes that merely lie close.
    weights = shares ** (1.5 if pool.private else 0.5)
    degrees = np.bincount(rows, weights, len(pool.devices))
    chance = (
        degrees[rows] * degrees[columns] / np.bincount(pool.devices, degrees)[pool.devices[rows]]
    )
    surplus = np.maximum(weights - chance, 0) * link_weight * (graph.sum() or 1) / weights.sum()
    return graph + sparse.csr_array((surplus, (rows, columns)), shape=graph.shape)
