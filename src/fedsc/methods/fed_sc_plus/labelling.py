"""On the device: label points from the reply.

labels      int32 (P,)             the cluster of each of the device's pieces
prototypes  float (K, features)    a linear scorer for each cluster, or the axes of their bases
offsets     float (K,)             with scorers: their constant terms, less the device's shift
owners      int32 (K,)             with bases: the cluster of each axis
recentred   uint8 (1,)             from release 0.1: 1 if the device is to centre on its own mean
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from fedsc.errors import InputError, warn_count
from fedsc.federation.messages import LocalState, Reply
from fedsc.federation.pieces import warn_unlabelled
from fedsc.methods.fed_sc_plus.kinds import KINDS, Kind, feature_scales, normalised
from fedsc.methods.fed_sc_plus.uploads import first_rows, piece_means
from fedsc.numerics.points import UNASSIGNED, Array, Points, look_up, squared_lengths, unit_rows
from fedsc.numerics.standardising import reciprocal
from fedsc.numerics.whitening import Levelled

_PIECE_WEIGHT = 0.15  # of a piece's label, against a point's own scores
_WALK = 0.7, 8  # the neighbours' weight, and the steps
_PRIVATE_WALK = 0.9, 20  # since the prototypes are noisy, and the graph is not
_SHARE_STEPS = 2
_OWN_SHARPNESS = 50  # turns cosines with a device's own pieces into log-probabilities


def relabel(points: Points, state: LocalState, reply: Reply) -> tuple[Array, Array]:
    """Weigh a point's own scores, its device's classes, its piece's label and its neighbours."""
    nodes = state["nodes"]
    present, first = np.unique(nodes, return_index=True)
    first = first[present >= 0]
    if not len(first) or not _can_label(reply):
        warn_unlabelled(np.count_nonzero(nodes >= 0))
        return np.full(len(nodes), UNASSIGNED), np.zeros(len(nodes), np.float32)
    if "prototypes" in reply:
        distinct = points if len(first) == len(nodes) else points[first]
        likelihoods = _likelihoods(distinct, state, reply)
        beliefs = _with_device_shares(
            likelihoods, _piece_shares(state, reply, likelihoods.shape[1])
        )
    else:
        beliefs = np.zeros((len(first), reply["labels"].max() + 1))
    if len(reply["labels"]):
        beliefs *= 1 - _PIECE_WEIGHT
        beliefs[np.arange(len(first)), reply["labels"][state["pieces"][first]]] += _PIECE_WEIGHT
        beliefs = _smoothed(beliefs, state)
    labels, confidence = _decide(beliefs)
    return look_up(labels, nodes), look_up(confidence, nodes, 0)


def predict(points: Points, state: LocalState, reply: Reply) -> tuple[Array, Array]:
    """Label new points, each on its own. With no prototypes, the device's own pieces stand in."""
    size = points.shape[0]
    if not size or not _can_label(reply):
        warn_unlabelled(size)
        return np.full(size, UNASSIGNED), np.zeros(size, np.float32)
    if "prototypes" in reply:
        beliefs = _likelihoods(points, state, reply)
        beliefs *= _piece_shares(state, reply, beliefs.shape[1])
    else:
        in_cluster = reply["labels"][:, None] == np.arange(reply["labels"].max() + 1)
        beliefs = _likelihoods(points, state, _own_prototypes(state)) @ in_cluster
    labels, confidence = _decide(beliefs)
    zero = (abs(points).sum(axis=1) == 0) & (_kind(state) in ("signal", "counts"))
    warn_count(np.count_nonzero(zero), "point(s) are all zero and get the label -1")
    labels[zero], confidence[zero] = UNASSIGNED, 0
    return labels, confidence


def _can_label(reply: Reply) -> bool:
    return "prototypes" in reply or len(reply["labels"]) > 0


def _kind(state: LocalState) -> Kind:
    return KINDS[state["kind"][0]] if "kind" in state else "signal"


def _likelihoods(points: Points, state: LocalState, reply: Reply) -> Array:
    """(points, clusters), each row summing to 1."""
    prototypes, kind = reply["prototypes"], _kind(state)
    if points.shape[1] != prototypes.shape[1]:
        raise InputError(
            f"the points have {points.shape[1]} features, but the round had {prototypes.shape[1]}; "
            "give the same features"
        )
    if kind != "signal":
        records = normalised(points, kind)
        if kind != "table" and state["private"][0]:  # as they went into the means
            records = unit_rows(records)
        scores = records @ prototypes.T + reply["offsets"]
    elif "offsets" in reply:
        offsets = reply["offsets"]
        if "recentred" in reply and reply["recentred"].any() and len(reply["labels"]):
            means = unit_rows(state["vectors"][first_rows(state["owners"])], np.float32)
            offsets = -prototypes @ means.mean(axis=0)
        scores = Levelled.of(unit_rows(points, np.float32)).times(prototypes.T) + offsets
    else:
        squares = (unit_rows(points, np.float32) @ prototypes.T) ** 2
        explained = np.add.reduceat(squares, first_rows(reply["owners"]), axis=1)
        # Only the ratio of two residuals matters, so the noise level need not be known.
        scores = -4 * np.log(np.maximum(1 - explained, 1e-4))
    return softmax(scores.astype(np.float64), axis=1)


def _own_prototypes(state: LocalState) -> Reply:
    """Each piece as a cluster of its own."""
    if state["two_sided"][0]:
        return Reply(prototypes=unit_rows(state["vectors"], np.float32), owners=state["owners"])
    if "centre" not in state:
        means = piece_means(state)
        return Reply(prototypes=_OWN_SHARPNESS * means, offsets=np.zeros(len(means)))
    factors = reciprocal(feature_scales(state["spread"], _kind(state)))
    means = state["vectors"] * state["spread"] * factors
    sharpness = _OWN_SHARPNESS / max(squared_lengths(means).mean(), 1e-20)
    scorers = sharpness * means * factors
    offsets = -sharpness * squared_lengths(means) / 2 - scorers @ state["centre"]
    return Reply(prototypes=scorers, offsets=offsets)


def _piece_shares(state: LocalState, reply: Reply, n_clusters: int) -> Array:
    """The clusters' shares of the device by its pieces' labels, as if one point were unknown."""
    counts = np.bincount(reply["labels"], state["sizes"], n_clusters) + 1 / n_clusters
    return counts / counts.sum()


def _with_device_shares(likelihoods: Array, piece_shares: Array) -> Array:
    """A device holds few classes: EM for their shares, held halfway to what the pieces say."""
    beliefs = likelihoods
    for _ in range(_SHARE_STEPS):
        beliefs = likelihoods * (beliefs.mean(axis=0) + piece_shares)
        beliefs /= beliefs.sum(axis=1, keepdims=True)
    return beliefs


def _smoothed(beliefs: Array, state: LocalState) -> Array:
    """Average over short random walks on the local graph."""
    (one, other), size = state["edges"].T, len(beliefs)
    rows, columns = np.concatenate((one, other)), np.concatenate((other, one))
    weights = np.tile(state["weights"], 2)
    onward, count = _PRIVATE_WALK if state.get("private", [0])[0] else _WALK
    steps = onward * weights / np.bincount(rows, weights, size)[rows]
    walk = sparse.csr_array((steps, (rows, columns)), shape=(size, size))
    smoothed = (1 - onward) * beliefs
    likely = beliefs.max(axis=0) > 0.01 * beliefs.max()  # the others are not worth the time
    current, own = beliefs[:, likely], smoothed[:, likely]
    for _ in range(count):
        current = own + walk @ current
    smoothed[:, likely] = current
    return smoothed


def _decide(beliefs: Array) -> tuple[Array, Array]:
    confidence = beliefs.max(axis=1) / beliefs.sum(axis=1)
    return beliefs.argmax(axis=1), confidence.astype(np.float32)
