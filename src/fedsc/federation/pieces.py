"""Pieces: the local clusters that a device describes to the server."""

from typing import SupportsInt

import numpy as np

from fedsc.errors import InputError, warn_count
from fedsc.federation.messages import LocalState, Reply, Upload
from fedsc.numerics.graphs import edge_list
from fedsc.numerics.points import UNASSIGNED, Array, Graph, Points, look_up

LINK_LEVELS = 255  # a link is a share, sent as one byte
LOWEST_FLOOR = 3  # a smaller group could disclose single records, and is for simulations only
MOST_COMPARED = 50_000  # of more pieces than this, a server clusters a sample


def piece_counts(pieces: Array, nodes: Array, groups: Array | None) -> Array:
    """How many stand behind each piece: its distinct points, or its donors if those are fewer.

    `pieces` has the piece of each distinct point, `nodes` the distinct point of each original one
    (or -1), and `groups` the donor of each original one. Copies of a record count once, and so
    only the donor of the first copy counts.
    """
    counts = np.bincount(pieces)
    if groups is None or not len(pieces):
        return counts
    present, first = np.unique(nodes, return_index=True)
    span = groups.max() + 1
    pairs = np.unique(pieces * span + groups[first[present >= 0]])
    return np.bincount(pairs // span, minlength=len(counts))


def piece_links(graph: Graph, pieces: Array) -> Array:
    """The total edge weight between each two pieces."""
    rows, columns, weights = edge_list(graph)
    count = pieces.max() + 1
    totals = np.bincount(pieces[rows] * count + pieces[columns], weights, count**2)
    return totals.reshape(count, count).astype(np.float64)


def merge_small_pieces(
    pieces: Array, links: Array, nodes: Array, groups: Array | None, least: int
) -> Array:
    """Join each piece with fewer than `least` behind it to the one it has most `links` with.

    See `piece_counts` for the arguments. The result is numbered from 0, and is all UNASSIGNED if
    the whole device is too small.
    """
    present, pieces = np.unique(pieces, return_inverse=True)
    links = links[np.ix_(present, present)].astype(np.float64)
    while len(links) and (counts := piece_counts(pieces, nodes, groups)).min() < least:
        if len(counts) == 1:
            return np.full(len(pieces), UNASSIGNED)
        small = int(np.argmin(counts))
        host = int(np.argmax(np.where(np.arange(len(counts)) == small, -np.inf, links[small])))
        links[host] += links[small]
        links[:, host] += links[:, small]
        links = np.delete(np.delete(links, small, 0), small, 1)
        pieces[pieces == small] = host
        pieces -= pieces > small
    return pieces


def warn_unlabelled(count: SupportsInt) -> None:
    warn_count(count, "point(s) get the label -1: their device has fewer than min_cluster_size")


def inherit_labels(points: Points, state: LocalState, reply: Reply) -> tuple[Array, Array]:
    """Algorithm 1's local update: a point takes its piece's label. `points` is not read."""
    labels = look_up(reply["labels"].astype(np.int64), state["pieces"].astype(np.int64))
    return labels, state["confidence"] if "confidence" in state else 1.0 * (labels >= 0)


def pool_vectors(uploads: list[Upload], n_clusters: int) -> Array:
    """All uploaded vectors in one matrix; there must be one for each cluster."""
    sent = [upload["vectors"] for upload in uploads if len(upload["vectors"])]
    total = sum(map(len, sent))
    if total < n_clusters:
        raise InputError(
            f"the {len(uploads)} device(s) sent {total} sample(s), fewer than n_clusters="
            f"{n_clusters}; lower n_clusters, raise local_clusters or add devices"
        )
    return np.concatenate(sent)


def label_replies(labels: Array, uploads: list[Upload]) -> list[Reply]:
    """Hand each device the labels of its own vectors."""
    ends = np.cumsum([len(upload["vectors"]) for upload in uploads])
    return [Reply(labels=part) for part in np.split(labels.astype(np.int32), ends[:-1])]


def check_only_vectors(upload: Upload, settings: object) -> None:
    if set(upload) != {"vectors"}:
        raise InputError(
            f"it holds {', '.join(sorted(upload))}, but this method sends only vectors"
        )
