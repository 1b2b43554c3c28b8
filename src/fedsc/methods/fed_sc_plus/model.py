"""The clusters as a study may publish them: no device's name, piece or shift.

Besides a scorer (see `scoring`), and `kind` and `private` as in a device's state:

means      (clusters, features)  on the study's scale
shares     (clusters,)           of the study's records
fit        (1,)                  their root mean square distance from their clusters, by feature
shiftable  (features,)           if the study corrected for batches: 1 where a feature may shift
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fedsc.errors import warn
from fedsc.federation.messages import ServerState
from fedsc.methods.fed_sc_plus.candidates import Choice
from fedsc.methods.fed_sc_plus.kinds import KINDS
from fedsc.methods.fed_sc_plus.labelling import decide_each, with_own_shares
from fedsc.methods.fed_sc_plus.scoring import Arrays, Scaled, cluster_scores, coordinates, explained
from fedsc.numerics.diffusion import members
from fedsc.numerics.points import Array, Points, squared_lengths
from fedsc.numerics.standardising import Standardised, reciprocal

PREFIX = "model_"  # of its arrays in the server's state
FEWEST_SHIFTED = 30  # records; the mean of fewer says more about their classes than their site
_SHIFT_STEPS = 5


class Applied(NamedTuple):
    labels: Array
    confidence: Array
    fit: float  # on the scale of the model's own
    embedding: Array


def describe_clusters(choice: Choice, scorer: dict[str, Array]) -> dict[str, Array]:
    pool, labels, shifts = choice.projection.pool, choice.winner.labels, choice.winner.shifts
    points, devices, settings = pool.means, pool.devices, pool.settings
    seen = pool.seen if len(pool.seen) > 1 else np.ones((len(points), 1), np.float32)
    counts = (pool.weights[:, None] * seen).astype(np.float32)

    def averages(values: Array, groups: Array) -> Array:
        return members(groups) @ (counts * values) * reciprocal(members(groups) @ counts)

    if shifts is not None:  # also off the axes, where the candidates did not look
        points = points - (shifts @ choice.projection.axes.T)[devices]
        points -= (
            pool.numbers * averages(points - averages(points, labels)[labels], devices)[devices]
        )
    means = averages(points, labels).astype(np.float32)
    if "owners" in scorer:
        axes = Scaled(Standardised(pool.vectors, np.zeros(points.shape[1])), pool.seen)
        own = explained(axes, scorer)[np.arange(len(pool.owners)), labels[pool.owners]]
        squares = np.maximum(1 - np.bincount(pool.owners, own), 0)
    else:
        squares = squared_lengths((points - means[labels]) * np.sqrt(seen))
        squares = squares + np.vecdot(pool.seen, pool.within[devices])
    variance = pool.weights @ squares / (counts.mean(axis=1).sum() * points.shape[1])
    model: dict[str, Array] = scorer | {
        "kind": np.array([list(KINDS).index(settings.kind or "signal")], np.uint8),
        "private": np.array([settings.epsilon is not None], np.uint8),
        "means": means,
        "shares": np.bincount(labels, pool.weights) / pool.weights.sum(),
        "fit": np.sqrt([variance]),
    }
    if shifts is not None:
        model["shiftable"] = pool.numbers.astype(np.uint8)
    return model


def published(state: ServerState) -> dict[str, Array] | None:
    """None if the devices were not to see the clusters either."""
    names = [name for name in state if name.startswith(PREFIX)]
    return {name.removeprefix(PREFIX): state[name] for name in names} or None


def apply_model(points: Points, model: Arrays) -> Applied:
    """Label the records of a device that took no part."""
    records = Scaled.of(points, model, model)
    if "shiftable" in model and points.shape[0] >= FEWEST_SHIFTED:
        records = records.less(fitted_shift(records, model))
    elif "shiftable" in model:
        warn(
            f"the study corrected for batches, but {points.shape[0]} records are too few to show "
            f"their own; they are labelled as they are, so give {FEWEST_SHIFTED} or more at once"
        )
    likelihoods = softmax(cluster_scores(records, model), axis=1)
    labels, confidence = decide_each(with_own_shares(likelihoods, model["shares"]), points, model)
    return Applied(labels, confidence, _fit(records, labels, model), coordinates(records, model))


def fitted_shift(records: Scaled, model: Arrays) -> Array:
    """The mean residual from the clusters, in turn with the labels that it gives."""
    size = records.rows.points.shape[0]
    seen, means = np.broadcast_to(records.seen, (size, len(model["shiftable"]))), model["means"]
    total = records.rows.combined(np.ones((1, size), np.float32))[0]
    factors = model["shiftable"] * reciprocal(seen.sum(axis=0))
    shift = (total - seen.sum(axis=0) * (model["shares"] @ means)) * factors
    for _ in range(_SHIFT_STEPS):
        by_cluster = members(cluster_scores(records.less(shift), model).argmax(axis=1))
        counts = by_cluster @ seen if len(records.seen) > 1 else by_cluster.sum(axis=1)[:, None]
        shift = (total - (counts * means[: len(counts)]).sum(axis=0)) * factors
    return shift.astype(np.float32)


def _fit(records: Scaled, labels: Array, model: Arrays) -> float:
    if "owners" in model:
        squares = 1 - explained(records, model)
    else:
        targets = model["means"] + (0 if records.shift is None else records.shift)
        squares = records.seen @ targets.T**2 - 2 * records.rows.times(targets.T)
        squares = squares + records.rows.lengths()[:, None] ** 2
    rows = np.flatnonzero(labels >= 0)
    values = len(rows) * records.seen.sum(axis=1).mean()
    return float(np.sqrt(max(squares[rows, labels[rows]].sum(), 0) / max(values, 1)))
