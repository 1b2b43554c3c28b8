"""On the device: label points from the reply."""

import numpy as np
from scipy.special import softmax

from fedsc.errors import InputError, warn_count
from fedsc.methods.pieces import warn_unlabelled
from fedsc.numerics.graphs import graph_from_arrays
from fedsc.numerics.points import UNASSIGNED, Array, Points, look_up, squared_lengths, unit_rows
from fedsc.numerics.whitening import Levelled
from fedsc.protocol.messages import LocalState, Reply


def relabel(points: Points, state: LocalState, reply: Reply) -> tuple[Array, Array]:
    nodes = state["nodes"]
    present, first = np.unique(nodes, return_index=True)
    first = first[present >= 0]
    if not len(first) or not ("prototypes" in reply or len(reply["labels"])):
        warn_unlabelled(np.count_nonzero(nodes >= 0))
        return np.full(len(nodes), UNASSIGNED), np.zeros(len(nodes), np.float32)
    beliefs = _beliefs(unit_rows(points[first]), state, reply)
    if len(reply["labels"]):
        own = reply["labels"][state["pieces"][first]]
        beliefs = 0.75 * beliefs + 0.25 * (own[:, None] == np.arange(beliefs.shape[1]))
        graph = graph_from_arrays(state["edges"], state["weights"], len(first))
        start, degrees = beliefs, np.maximum(graph.sum(axis=1), 1e-300)[:, None]
        for _ in range(10):
            beliefs = 0.3 * start + 0.7 * (graph @ beliefs) / degrees
    confidence = (beliefs.max(axis=1) / beliefs.sum(axis=1)).astype(np.float32)
    return look_up(beliefs.argmax(axis=1), nodes), look_up(confidence, nodes, 0)


def predict(points: Points, state: LocalState, reply: Reply) -> tuple[Array, Array]:
    size = points.shape[0]
    if not size or not ("prototypes" in reply or len(reply["labels"])):
        warn_unlabelled(size)
        return np.full(size, UNASSIGNED), np.zeros(size, np.float32)
    width = reply.get("prototypes", state["vectors"]).shape[1]
    if points.shape[1] != width:
        raise InputError(
            f"the new points have {points.shape[1]} features, but the round had {width}; "
            "give the same features"
        )
    unit = unit_rows(points)
    zero = squared_lengths(unit) == 0
    warn_count(np.count_nonzero(zero), "point(s) are all zero and get the label -1")
    beliefs = _beliefs(unit, state, reply)
    confidence = np.where(zero, 0, beliefs.max(axis=1)).astype(np.float32)
    return np.where(zero, UNASSIGNED, beliefs.argmax(axis=1)), confidence


def _beliefs(unit: Points, state: LocalState, reply: Reply) -> Array:
    if "offsets" in reply:
        scores = Levelled.of(unit).times(reply["prototypes"].T) + reply["offsets"]
    else:
        axes = reply.get("prototypes", unit_rows(state["vectors"]))
        owners = reply["owners"] if "owners" in reply else reply["labels"][state["owners"]]
        scores = (unit @ axes.T) ** 2 @ (owners[:, None] == np.arange(owners.max() + 1))
    return softmax(30 * scores, axis=1)
