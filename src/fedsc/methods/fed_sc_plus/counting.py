"""On the server: how many clusters the pieces have."""

from functools import partial

import numpy as np

from fedsc.methods.fed_sc_plus.candidates import choose
from fedsc.methods.fed_sc_plus.piece_graph import MeanGraph
from fedsc.methods.fed_sc_plus.pool import Pool, Projection
from fedsc.methods.fed_sc_plus.spans import SpanGraph
from fedsc.numerics.cluster_count import favourite_counts
from fedsc.numerics.diffusion import eigenpairs_for
from fedsc.numerics.points import Array
from fedsc.numerics.spectral import smallest_eigenvalues

MOST_CANDIDATES = 200
_FIRST_CANDIDATES = 40


def estimate_counts(pool: Pool, seed: int) -> tuple[Array, int]:
    """The criteria's numbers of clusters, and the largest that was considered."""

    def by(graph: MeanGraph | SpanGraph, most: int) -> tuple[Array, int]:
        most = min(most, max(len(pool.devices) // 2, 1))
        components = eigenpairs_for(graph.graph, most)
        eigenvalues = smallest_eigenvalues(components, most + 1)
        if len(components) > most or len(eigenvalues) < 3:
            return np.full(3, min(max(len(components), 1), most)), most
        cluster = partial(graph.labels, components=components)
        return favourite_counts(graph.graph, graph.points, eigenvalues, cluster), most

    if pool.two_sided:
        found = by(SpanGraph(pool, seed), MOST_CANDIDATES)
        if found[0][0] == found[0][1]:  # subspaces stand apart, so the graph's criteria agree
            return np.full(3, found[0][0]), found[1]
    first = choose(pool, min(3, len(pool.devices)), seed)
    found = by(MeanGraph(first.projection, 1, first.winner.shifts, seed), _FIRST_CANDIDATES)
    if np.median(found[0]) > _FIRST_CANDIDATES / 2 or found[0][0] == _FIRST_CANDIDATES:
        return by(MeanGraph(Projection.of(pool, 100), 100, None, seed), MOST_CANDIDATES)
    return found
