"""On the device: describe each piece."""

import math

import numpy as np
from scipy import sparse

from fedsc.federation.messages import LocalState, Upload
from fedsc.federation.method import lasso_seconds
from fedsc.federation.pieces import piece_counts
from fedsc.methods.fed_sc_plus import segmentation
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.uploads import LINK_LEVELS, POINTS_PER_VECTOR
from fedsc.numerics.diffusion import members
from fedsc.numerics.graphs import graph_arrays
from fedsc.numerics.points import UNASSIGNED, Array, Points, distinct_directions
from fedsc.numerics.subspaces import principal_axes
from fedsc.numerics.whitening import EXACT_POINTS, ROOT_RANK, Levelled, root_coordinates

_MOST_AXES = 10
_NARROW = 256  # up to this many features, double precision costs next to nothing


def summarize(
    points: Points, groups: Array | None, settings: FedSCPlusSettings, rng: np.random.Generator
) -> tuple[LocalState, Upload]:
    directions = distinct_directions(points, np.float32)
    unit, nodes, least = directions.points, directions.index, settings.min_cluster_size
    size, width = unit.shape
    if width <= _NARROW:
        unit = unit.astype(np.float64)
    pieces, graph = np.full(size, UNASSIGNED), sparse.csr_array((size, size))
    vectors, owners, sizes, links = np.empty((0, width)), np.empty(0), np.empty(0), np.empty((0, 0))
    two_sided = False
    if piece_counts(np.zeros(size, np.int64), nodes, groups).sum() >= least:
        two_sided = segmentation.is_two_sided(unit)
        levelled = Levelled.of(unit)
        coordinates = root_coordinates(levelled)
        graph = segmentation.local_graph(coordinates)
        pieces = segmentation.cut(graph, segmentation.piece_count(size, least), coordinates, rng)
        pieces = segmentation.enforce_floor(graph, pieces, nodes, groups, least)
        sizes = piece_counts(pieces, nodes, groups)
        links = segmentation.link_shares(graph, pieces)
        vectors, owners = _axes(unit, pieces, sizes) if two_sided else _means(levelled, pieces)
    upload = Upload(
        vectors=np.ascontiguousarray(vectors, np.float32),
        owners=owners.astype(np.int32),
        sizes=sizes.astype(np.int32),
        links=np.round(links * LINK_LEVELS).astype(np.uint8),
        two_sided=np.array([two_sided], np.uint8),
    )
    state = LocalState(
        pieces=directions.spread(pieces).astype(np.int32),
        nodes=nodes.astype(np.int32),
        **graph_arrays(graph),
        **{name: upload[name] for name in ("vectors", "owners", "sizes", "two_sided")},
    )
    return state, upload


def _means(levelled: Levelled, pieces: Array) -> tuple[Array, Array]:
    counts = np.bincount(pieces)
    # Dense weights are quicker to set up, and sparse ones to apply to many points.
    few = len(pieces) <= EXACT_POINTS
    weights = pieces == np.arange(len(counts))[:, None] if few else members(pieces)
    return levelled.combined(weights) / counts[:, None], np.arange(len(counts))


def _axes(unit: Points, pieces: Array, sizes: Array) -> tuple[Array, Array]:
    """Each piece's principal axes, as long as the points' root mean square along them."""
    blocks = []
    for piece, size in enumerate(sizes):
        own = unit[pieces == piece]
        values, axes = principal_axes(own, min(size // POINTS_PER_VECTOR, _MOST_AXES))
        signs = np.where((own @ axes.T).sum(axis=0) < 0, -1, 1)
        blocks.append(axes * (signs * values / math.sqrt(own.shape[0]))[:, None])
    return np.vstack(blocks), np.repeat(np.arange(len(sizes)), [len(block) for block in blocks])


def vectors_per_device(points: int, classes: int, settings: FedSCPlusSettings) -> int:
    return segmentation.piece_count(points, settings.min_cluster_size)


def seconds(points: float, features: float) -> float:
    return 3 * lasso_seconds(points, features if points <= EXACT_POINTS else ROOT_RANK)
