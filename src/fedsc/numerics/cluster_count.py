"""How many clusters a graph of points has, by three criteria that err in different ways.

Modularity misses small clusters among many, the silhouette follows the points' geometry rather
than the graph, and the eigengap is exact for clean clusters and erratic for others. Among dozens
of clusters it often sees only a few broad groups, and then the map equation takes its place.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from fedsc.numerics.diffusion import cluster_means, members
from fedsc.numerics.points import Array, Graph

_STEPS = 3
_MANY = 20  # clusters, by modularity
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
    labellings = [np.unique(cluster(count), return_inverse=True)[1] for count in counts]
    scores = [(modularity(graph, labels), silhouette(points, labels)) for labels in labellings]
    by_modularity, by_silhouette = np.take(counts, np.argmax(scores, axis=0))
    if by_modularity > max(_MANY, 2 * by_gap):
        by_gap = counts[np.argmin([walk_bits(graph, labels) for labels in labellings])]
    return np.array([by_gap, by_modularity, by_silhouette])


def support(candidates: Array, favourites: Array) -> Array:
    """Highest at the favourites' median, and 1 there if they all agree."""
    return np.exp(-np.abs(np.log(candidates[:, None] / favourites)).mean(axis=1))


def modularity(graph: Graph, labels: Array) -> float:
    flows = (members(labels) @ graph @ members(labels).T).toarray() / (graph.sum() or 1)
    return float(np.trace(flows) - np.sum(flows.sum(axis=1) ** 2))


def walk_bits(graph: Graph, labels: Array) -> float:
    """Rosvall and Bergstrom's map equation, less the nodes' own entropy, plus a bit per cluster.

    The walk takes two steps at a time: with one, a long, thin cluster looks like several.
    """
    degrees, first_steps = graph.sum(axis=1), members(labels) @ graph
    flows = (first_steps / np.where(degrees > 0, degrees, 1)) @ first_steps.T / degrees.sum()
    visits = flows.sum(axis=1)
    exits = np.maximum(visits - flows.diagonal(), 0)
    nats = 2 * entr(exits).sum() - entr(exits + visits).sum() - entr(exits.sum())
    return float(nats / np.log(2) + len(visits) / len(labels))


def silhouette(unit: Array, labels: Array) -> float:
    """With root mean square distances, which need the clusters' means and not all pairs."""
    rows, sizes = np.arange(len(unit)), np.bincount(labels)[labels]
    squares = np.maximum(1 - unit @ cluster_means(unit, labels).T, 0)
    own = np.sqrt(squares[rows, labels] * sizes / np.maximum(sizes - 1, 1))
    squares[rows, labels] = 2
    other = np.sqrt(squares.min(axis=1))
    return float(np.mean((sizes > 1) * (other - own) / np.maximum(np.maximum(own, other), 1e-9)))
