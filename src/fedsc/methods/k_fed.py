"""k-FED (Dennis, Li and Smith, 2021): one-round federated k-means."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from fedsc.errors import InputError, warn_count
from fedsc.federation.blur import Blur, record_worth, winsorised
from fedsc.federation.messages import LocalState, Reply, ServerState, Upload
from fedsc.federation.method import FederatedMethod, FederatedSettings
from fedsc.federation.order import in_canonical_order
from fedsc.federation.pieces import (
    LOWEST_FLOOR,
    check_only_vectors,
    label_replies,
    merge_small_pieces,
    pool_vectors,
    warn_unlabelled,
)
from fedsc.numerics.kmeans import lloyd, seed_rows
from fedsc.numerics.points import (
    UNASSIGNED,
    Array,
    Directions,
    Points,
    dense,
    first_copies,
    look_up,
    squared_lengths,
    unit_rows,
)
from fedsc.numerics.subspaces import principal_axes
from fedsc.schema import Count


class KFedSettings(FederatedSettings):
    # n_clusters is read on the devices too, where local_clusters is not given.
    server_keys: ClassVar = FederatedSettings.server_keys - {"n_clusters"}

    local_clusters: Count | None = Field(
        None,
        description="k′, the centres on a device. Default: `max_classes` in a config, and "
        "`n_clusters` where the classes are not known.",
    )
    unit_length: bool = Field(True, description="Scale points to unit length first.")
    pca: Count | None = Field(
        None, description="Each device first projects on this many of its own principal axes."
    )
    min_cluster_size: Count = Field(
        1,
        description="Merge local clusters with fewer distinct points, or donors, than this. "
        "From 3, uploads are also blurred.",
    )


@in_canonical_order
def summarize(
    points: Points, groups: Array | None, settings: KFedSettings, rng: np.random.Generator
) -> tuple[LocalState, Upload]:
    points, nodes = _usable_points(points, settings)
    pieces, confidence = np.empty(0, np.int64), np.empty(0)
    centres = np.empty((0, settings.pca or points.shape[1]))
    if points.shape[0]:
        if settings.pca:
            points = _own_principal_components(points, settings.pca)
        count = min(settings.local_clusters or settings.required_clusters(), points.shape[0])
        pieces = np.unique(_local_kmeans(points, count, rng), return_inverse=True)[1]
        if settings.min_cluster_size > 1:
            means = _means(points, pieces)
            closeness = 1 / (1e-12 + centre_distances(means, means))
            pieces = merge_small_pieces(pieces, closeness, nodes, groups, settings.min_cluster_size)
            warn_unlabelled(np.count_nonzero(look_up(pieces < 0, nodes, False)))
        confidence = np.zeros(len(pieces))
        if pieces[0] != UNASSIGNED:
            centres = _means(points, pieces)
            confidence = margins(centre_distances(points, centres), pieces)
            if settings.min_cluster_size >= LOWEST_FLOOR:
                donors = None if groups is None else groups[Directions(points, nodes).firsts]
                records, blur = winsorised(points, donors), Blur(points, pieces, donors, "k-fed")
                centres = blur.means(dense(blur.weights @ records), record_worth(records))
    if np.abs(centres).max(initial=0) > np.finfo(np.float32).max:
        raise InputError("its values are too large to send; scale them, or set unit_length")
    state = LocalState(
        pieces=look_up(pieces, nodes).astype(np.int32),
        confidence=look_up(confidence, nodes, 0).astype(np.float32),
    )
    return state, Upload(vectors=centres.astype(np.float32))


def _usable_points(points: Points, settings: KFedSettings) -> tuple[Points, Array]:
    """The points to cluster, and each original point's row among them or -1."""
    points = unit_rows(points) if settings.unit_length else points.astype(np.float64, copy=False)
    first = np.arange(points.shape[0])
    usable = np.ones(len(first), bool)
    if settings.unit_length:
        usable = squared_lengths(points) > 0
        warn_count(np.count_nonzero(~usable), "point(s) are all zero and get the label -1")
    if settings.min_cluster_size > 1:  # many copies of a record would pull a centre onto it
        first = first_copies(points if settings.unit_length else unit_rows(points))
    keep = usable & (first == np.arange(len(first)))
    nodes = np.where(usable, np.cumsum(keep)[first] - 1, UNASSIGNED)
    return points if keep.all() else points[keep], nodes


def _own_principal_components(points: Points, count: int) -> Array:
    if sparse.issparse(points):
        raise InputError("pca would make this large sparse matrix dense; leave pca out")
    centred = points - points.mean(axis=0)
    scores = centred @ principal_axes(centred, count)[1].T
    return np.pad(scores, ((0, 0), (0, count - scores.shape[1])))


def _local_kmeans(points: Points, count: int, rng: np.random.Generator) -> Array:
    """Awasthi and Sheffet's k-means: seed in the top singular subspace, then run Lloyd."""
    projected = points @ principal_axes(points, count)[1].T
    if not projected.shape[1]:  # every point is zero
        return np.zeros(points.shape[0], np.int64)
    seeds = np.unique(seed_rows(projected, count, rng, 1))
    distances = centre_distances(projected, projected[seeds])
    nearest = distances.argmin(axis=1)
    clear = margins(distances, nearest) >= 0.75  # three times closer than to any other seed
    clear[seeds] = True
    centres = _means(points[clear], np.unique(nearest[clear], return_inverse=True)[1])
    if not sparse.issparse(points):
        return lloyd(points, centres)[0]
    for _ in range(100):
        previous = nearest
        nearest = np.unique(centre_distances(points, centres).argmin(axis=1), return_inverse=True)[
            1
        ]
        if np.array_equal(previous, nearest):
            break
        centres = _means(points, nearest)
    return nearest


def _means(points: Points, labels: Array) -> Array:
    members = labels[:, None] == np.arange(labels.max() + 1)
    return (points.T @ (members / members.sum(axis=0))).T


def centre_distances(points: Points, centres: Array) -> Array:
    squares = squared_lengths(points)[:, None] - 2 * (points @ centres.T) + squared_lengths(centres)
    return np.sqrt(np.maximum(squares, 0))


def margins(distances: Array, own: Array) -> Array:
    """d_other / (d_own + d_other): 1 on a point's own centre, ½ halfway to the next."""
    if distances.shape[1] == 1:
        return np.ones(len(own))
    mine = own[:, None] == np.arange(distances.shape[1])
    other = np.where(mine, np.inf, distances).min(axis=1)
    return other / np.maximum(distances[mine] + other, 1e-300)


def combine(
    uploads: list[Upload], settings: KFedSettings, rng: np.random.Generator
) -> tuple[list[Reply], ServerState]:
    n_clusters = settings.required_clusters()
    centres = pool_vectors(uploads, n_clusters).astype(np.float64)
    counts = np.array([len(upload["vectors"]) for upload in uploads])
    device = rng.choice(np.flatnonzero(counts))
    chosen = list(counts[:device].sum() + np.arange(min(counts[device], n_clusters)))
    gaps = centre_distances(centres, centres[chosen]).min(axis=1)
    while len(chosen) < n_clusters:
        chosen.append(np.argmax(gaps))
        gaps = np.minimum(gaps, centre_distances(centres, centres[chosen[-1:]])[:, 0])
    labels, centres, _ = lloyd(centres, centres[chosen])
    return label_replies(labels, uploads), ServerState(labels=labels, centres=centres)


def label_absent(absent: Array, arrived: Array, state: ServerState) -> tuple[Array, Array]:
    """A local centre takes the nearest of the server's."""
    centres = state["centres"].astype(np.float32)
    return centre_distances(absent.astype(np.float64), state["centres"]).argmin(axis=1), centres


def vectors_per_device(points: int, classes: int, settings: KFedSettings) -> int:
    return settings.local_clusters or classes


def seconds(points: float, features: float) -> float:
    return 1e-3 + points * (5e-6 + features * (3e-8 + 5e-11 * min(points, features)))


METHOD = FederatedMethod(
    KFedSettings,
    summarize,
    combine,
    check_only_vectors,
    vectors_per_device,
    seconds=seconds,
    version=2,
    label_absent=label_absent,
)
