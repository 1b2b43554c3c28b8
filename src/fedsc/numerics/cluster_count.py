"""Criteria for the number of clusters in a graph of points."""

import numpy as np

from fedsc.numerics.groups import group_means, members
from fedsc.numerics.points import Array, Graph

_STEPS = 3


def eigengaps(eigenvalues: Array, most: int) -> Array:
    """For 1 to `most` clusters, the gap in the spectrum of a short walk, from the Laplacian's."""
    padded = np.pad(eigenvalues, (0, most + 1), constant_values=1)[: most + 1]
    return -np.diff(np.maximum(1 - padded, 0) ** _STEPS)


def modularity(graph: Graph, labels: Array) -> float:
    flows = (members(labels) @ graph @ members(labels).T).toarray() / (graph.sum() or 1)
    return float(np.trace(flows) - np.sum(flows.sum(axis=1) ** 2))


def silhouette(unit: Array, labels: Array) -> float:
    """With root mean square distances, which need the clusters' means and not all pairs."""
    rows, sizes = np.arange(len(unit)), np.bincount(labels)[labels]
    squares = np.maximum(1 - unit @ group_means(unit, labels).T, 0)
    own = np.sqrt(squares[rows, labels] * sizes / np.maximum(sizes - 1, 1))
    squares[rows, labels] = 2
    other = np.sqrt(squares.min(axis=1))
    return float(np.mean((sizes > 1) * (other - own) / np.maximum(np.maximum(own, other), 1e-9)))
