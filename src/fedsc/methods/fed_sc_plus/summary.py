"""On the device: cut the points into small, pure pieces and describe each."""

import math

import numpy as np
from scipy import sparse

from fedsc.methods.base import lasso_seconds
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.uploads import LINK_LEVELS, POINTS_PER_VECTOR
from fedsc.methods.pieces import merge_small_pieces, piece_counts, piece_links
from fedsc.numerics.graphs import coefficient_graph, graph_arrays
from fedsc.numerics.lasso import self_expression
from fedsc.numerics.neighbours import strongest
from fedsc.numerics.points import UNASSIGNED, Array, Graph, Points, dense, distinct_directions
from fedsc.numerics.spectral import spectral_clustering
from fedsc.numerics.subspaces import principal_axes
from fedsc.numerics.whitening import Levelled, root_coordinates
from fedsc.protocol.messages import LocalState, Upload

GAMMA = 3.0
_EXACT_POINTS = 1000
_RANK = 128
_MOST_AXES = 10
_MOST_PARTS = 40


def summarize(
    points: Points, groups: Array | None, settings: FedSCPlusSettings, rng: np.random.Generator
) -> tuple[LocalState, Upload]:
    directions = distinct_directions(points)
    unit, size = directions.points, directions.points.shape[0]
    least = settings.min_cluster_size
    pieces, graph = np.full(size, UNASSIGNED), sparse.csr_array((size, size))
    two_sided = False
    if size >= least:
        two_sided = _is_two_sided(unit)
        levelled = Levelled.of(unit)
        rank = None if size <= _EXACT_POINTS else _RANK
        coordinates = unit if two_sided else root_coordinates(levelled, rank)
        graph = coefficient_graph(self_expression(coordinates, GAMMA))
        pieces = _segment(graph, piece_count(size, least), coordinates, rng)
        pieces = merge_small_pieces(
            pieces, piece_links(graph, pieces), directions.index, groups, least
        )
    count = pieces.max(initial=-1) + 1
    sizes, links = np.empty(0), np.empty((0, 0))
    vectors, owners = np.empty((0, points.shape[1])), np.empty(0)
    if count:
        sizes = piece_counts(pieces, directions.index, groups)
        links = piece_links(graph, pieces)
        links /= np.maximum(links.sum(axis=1, keepdims=True), 1e-300)
        links = (links + links.T) / 2 * (1 - np.eye(count))
        if two_sided:
            axes = [_axes(unit[pieces == piece], sizes[piece]) for piece in range(count)]
            vectors, owners = np.vstack(axes), np.repeat(np.arange(count), list(map(len, axes)))
        else:
            members = pieces[:, None] == np.arange(count)
            vectors, owners = levelled.combined(members / members.sum(axis=0)), np.arange(count)
    upload = Upload(
        vectors=np.ascontiguousarray(vectors, np.float32),
        owners=owners.astype(np.int32),
        sizes=sizes.astype(np.int32),
        links=np.round(links * LINK_LEVELS).astype(np.uint8),
        two_sided=np.array([two_sided], np.uint8),
    )
    state = LocalState(
        pieces=directions.spread(pieces).astype(np.int32),
        nodes=directions.index.astype(np.int32),
        vectors=upload["vectors"],
        owners=upload["owners"],
        **graph_arrays(graph),
    )
    return state, upload


def piece_count(points: int, least: int) -> int:
    return max(1, round(min(points / (1.5 * least), 3 * math.sqrt(points))))


def _is_two_sided(unit: Points) -> bool:
    rows = np.arange(0, unit.shape[0], -(-unit.shape[0] // 64))
    queries = dense(unit[rows])
    nearest = strongest(queries, unit.astype(np.float32), 1, rows)[0][:, 0]
    return bool(np.mean(np.vecdot(queries, dense(unit[nearest])) < 0) > 0.25)


def _segment(graph: Graph, count: int, coordinates: Points, rng: np.random.Generator) -> Array:
    if count <= _MOST_PARTS:
        return spectral_clustering(graph, count, coordinates, rng)
    parts = spectral_clustering(graph, _MOST_PARTS // 2, coordinates, rng)
    pieces = np.empty_like(parts)
    used = 0
    for part in np.unique(parts):
        nodes = np.flatnonzero(parts == part)
        share = min(count - 1, max(1, round(count * len(nodes) / len(parts))))
        pieces[nodes] = used + _segment(graph[nodes][:, nodes], share, coordinates[nodes], rng)
        used = pieces[nodes].max() + 1
    return pieces


def _axes(members: Points, size: int) -> Array:
    values, axes = principal_axes(members, min(size // POINTS_PER_VECTOR, _MOST_AXES))
    signs = np.where((members @ axes.T).sum(axis=0) < 0, -1, 1)
    return axes * (signs * values / math.sqrt(members.shape[0]))[:, None]


def vectors_per_device(points: int, classes: int, settings: FedSCPlusSettings) -> int:
    return piece_count(points, settings.min_cluster_size)


def seconds(points: float, features: float) -> float:
    return 3 * lasso_seconds(points, features if points <= _EXACT_POINTS else _RANK)
