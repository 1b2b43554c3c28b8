"""On the device: cut the points into small, pure pieces."""

import math

import numpy as np

from fedsc.federation.pieces import merge_small_pieces, piece_links
from fedsc.numerics.points import Array, Graph, Points
from fedsc.numerics.spectral import spectral_clustering

_MOST_PARTS = 48  # of one spectral cut; more are reached by cutting the parts again
_PIECE_SIZE = 1.2  # aimed for, in multiples of the floor


def piece_count(points: int, least: int) -> int:
    """Nearly as many as the floor allows, until a device is large enough to need fewer."""
    return max(1, round(min(points / (_PIECE_SIZE * least), 3 * math.sqrt(points))))


def cut(graph: Graph, count: int, coordinates: Points, rng: np.random.Generator) -> Array:
    """About `count` pieces."""
    if count <= _MOST_PARTS:
        return spectral_clustering(graph, count, coordinates, rng)
    parts = spectral_clustering(graph, _MOST_PARTS // 2, coordinates, rng)
    pieces = np.empty_like(parts)
    used = 0
    for part in np.unique(parts):
        nodes = np.flatnonzero(parts == part)
        share = min(count - 1, max(1, round(count * len(nodes) / len(parts))))
        pieces[nodes] = used + cut(graph[nodes][:, nodes], share, coordinates[nodes], rng)
        used = pieces[nodes].max() + 1
    return pieces


def enforce_floor(
    graph: Graph, pieces: Array, nodes: Array, groups: Array | None, least: int
) -> Array:
    """A small piece joins the one that gives it the largest share of its own edge weight."""
    return merge_small_pieces(pieces, _shares(graph, pieces).T, nodes, groups, least)


def link_shares(graph: Graph, pieces: Array) -> Array:
    """The share of one piece's edge weight that goes to another, averaged over both ways."""
    shares = _shares(graph, pieces)
    np.fill_diagonal(shares, 0)
    return (shares + shares.T) / 2


def _shares(graph: Graph, pieces: Array) -> Array:
    links = piece_links(graph, pieces)
    return links / np.maximum(links.sum(axis=1, keepdims=True), 1e-300)
