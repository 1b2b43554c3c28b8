"""How many clusters a graph of points has, by three criteria that err in different ways.

Modularity misses small clusters among many, the silhouette follows the points' geometry rather
than the graph, and the eigengap is exact for clean clusters and erratic for others.
"""

from collections.abc import Callable

import numpy as np

from fedsc.numerics.diffusion import cluster_means, members
from fedsc.numerics.points import Array, Graph

_STEPS = 3
_EVERY_COUNT = 20  # beyond this, the counts that are tried lie 10% apart


def favourite_counts(
    graph: Graph, points: Array, eigenvalues: Array, cluster: Callable[[int], Array]
) -> Array:
    """The count that each criterion prefers, from 2 to one less than there are eigenvalues.

    `eigenvalues` are the smallest of the graph's Laplacian, and `cluster(count)` gives labels.
    """
    most = len(eigenvalues) - 1
    by_gap = int(np.argmax(-np.diff(np.maximum(1 - eigenvalues, 0) ** _STEPS)[1:])) + 2
    spaced = np.round(_EVERY_COUNT * 1.1 ** np.arange(30)).astype(int).tolist()
    counts = [n for n in sorted({*range(2, _EVERY_COUNT), *spaced, by_gap}) if n <= most]
    labellings = (np.unique(cluster(count), return_inverse=True)[1] for count in counts)
    scores = [(modularity(graph, labels), silhouette(points, labels)) for labels in labellings]
    return np.array([by_gap, *np.take(counts, np.argmax(scores, axis=0))])


def support(candidates: Array, favourites: Array) -> Array:
    """Highest at the favourites' median, and 1 there if they all agree."""
    return np.exp(-np.abs(np.log(candidates[:, None] / favourites)).mean(axis=1))


def modularity(graph: Graph, labels: Array) -> float:
    flows = (members(labels) @ graph @ members(labels).T).toarray() / (graph.sum() or 1)
    return float(np.trace(flows) - np.sum(flows.sum(axis=1) ** 2))


def silhouette(unit: Array, labels: Array) -> float:
    """With root mean square distances, which need the clusters' means and not all pairs."""
    rows, sizes = np.arange(len(unit)), np.bincount(labels)[labels]
    squares = np.maximum(1 - unit @ cluster_means(unit, labels).T, 0)
    own = np.sqrt(squares[rows, labels] * sizes / np.maximum(sizes - 1, 1))
    squares[rows, labels] = 2
    other = np.sqrt(squares.min(axis=1))
    return float(np.mean((sizes > 1) * (other - own) / np.maximum(np.maximum(own, other), 1e-9)))
