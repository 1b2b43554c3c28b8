"""On the device: describe each piece."""

import numpy as np
from scipy import sparse

from fedsc.errors import InputError, progress
from fedsc.federation.messages import LocalState, Upload
from fedsc.federation.method import lasso_seconds
from fedsc.federation.pieces import piece_counts
from fedsc.federation.privacy import Budget
from fedsc.methods.fed_sc_plus import segmentation
from fedsc.methods.fed_sc_plus.kinds import KINDS, Kind, warn_of_another_kind
from fedsc.methods.fed_sc_plus.private import private_upload
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.uploads import LINK_LEVELS, empty_upload, typed
from fedsc.methods.fed_sc_plus.views import FeatureView, SignalView, distinct_records, structure
from fedsc.numerics.graphs import graph_arrays
from fedsc.numerics.points import UNASSIGNED, Array, Directions, Graph, Points
from fedsc.numerics.whitening import EXACT_POINTS, ROOT_RANK

_KEPT = ("vectors", "owners", "sizes", "two_sided", "centre", "spread")


def summarize(
    points: Points, groups: Array | None, settings: FedSCPlusSettings, rng: np.random.Generator
) -> tuple[LocalState, Upload]:
    kind, width = settings.kind, points.shape[1]
    if points.shape[0] and settings.bounds is not None and len(settings.bounds) != width:
        raise InputError(
            f"bounds has {len(settings.bounds)} pairs; give one for each of the {width} features"
        )
    warn_of_another_kind(points, kind)
    distinct = distinct_records(points, kind)
    graph = sparse.csr_array((distinct.points.shape[0],) * 2)
    if settings.epsilon is None:
        upload, pieces, graph = _plain_upload(points, distinct, groups, settings, rng) or (
            empty_upload(width, kind),
            np.full(points.shape[0], UNASSIGNED),
            graph,
        )
    else:
        progress("grouping the records under noise")
        units = np.arange(points.shape[0]) if groups is None else groups
        budget = Budget(settings.epsilon, settings.delta, units, rng)
        upload, pieces = private_upload(points, budget, settings, rng)
        if len(upload["sizes"]) and graph.shape[0] > 1:  # it never leaves, so it may be exact
            graph = _view(distinct, kind).graph()
    state = LocalState(
        kind=np.array([KINDS.index(kind)], np.uint8),
        private=np.array([settings.epsilon is not None], np.uint8),
        pieces=pieces.astype(np.int32),
        nodes=distinct.index.astype(np.int32),
        **graph_arrays(graph),
        **{name: upload[name] for name in _KEPT if name in upload},
    )
    return state, upload


def _plain_upload(
    points: Points,
    distinct: Directions,
    groups: Array | None,
    settings: FedSCPlusSettings,
    rng: np.random.Generator,
) -> tuple[Upload, Array, Graph] | None:
    """With each record's piece, and the graph. None if the device is below the floor."""
    nodes, size, least = distinct.index, distinct.points.shape[0], settings.min_cluster_size
    if piece_counts(np.zeros(size, np.int64), nodes, groups).sum() < least:
        return None
    view = _view(distinct, settings.kind)
    graph = view.graph()
    progress("cutting the records into groups")
    pieces = segmentation.cut(graph, segmentation.piece_count(size, least), view.coordinates, rng)
    pieces = segmentation.enforce_floor(graph, pieces, nodes, groups, least)
    sizes = piece_counts(pieces, nodes, groups)
    upload = typed(
        **view.describe(pieces, sizes),
        sizes=sizes,
        links=np.round(segmentation.link_shares(graph, pieces) * LINK_LEVELS),
        structure=structure(points, distinct, settings.kind),
    )
    return upload, distinct.spread(pieces), graph


def _view(distinct: Directions, kind: Kind) -> SignalView | FeatureView:
    progress("finding each record's neighbours")
    return SignalView(distinct.points) if kind == "signal" else FeatureView(distinct.points, kind)


def vectors_per_device(points: int, classes: int, settings: FedSCPlusSettings) -> int:
    return segmentation.piece_count(points, settings.min_cluster_size)


def seconds(points: float, features: float) -> float:
    return 3 * lasso_seconds(points, features if points <= EXACT_POINTS else ROOT_RANK)
