"""Federated fuzzy c-means (Stallmann and Wilbik, 2022), from k-FED's centres."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsc.federation.messages import LocalState, Reply, ServerState, Upload
from fedsc.methods import fed_kmeans
from fedsc.methods.fed_kmeans import FedKMeansSettings, broadcast, joined, moved, usable_points
from fedsc.methods.k_fed import centre_distances
from fedsc.numerics.points import Array, Points
from fedsc.schema import Count

_MOST_SERVER_STEPS = 100


class FFCMSettings(FedKMeansSettings):
    server_keys: ClassVar = FedKMeansSettings.server_keys | {"fuzziness", "local_steps"}

    fuzziness: float = Field(2.0, gt=1, description="m. Near 1, memberships are all but hard.")
    local_steps: Count = Field(5, description="Steps of fuzzy c-means on a device in each round.")


def memberships(points: Points, centres: Array, fuzziness: float) -> Array:
    """(points, centres), each row summing to 1."""
    distances = np.maximum(centre_distances(points, centres), 1e-150)
    closeness = (distances.min(axis=1, keepdims=True) / distances) ** (2 / (fuzziness - 1))
    return closeness / closeness.sum(axis=1, keepdims=True)


def refine(
    points: Points,
    state: LocalState,
    reply: Reply,
    settings: FFCMSettings,
    rng: np.random.Generator,
) -> tuple[LocalState, Upload]:
    points, centres = usable_points(points, state)[0], reply["centres"].astype(np.float64)
    for _ in range(settings.local_steps):
        weights = memberships(points, centres, settings.fuzziness) ** settings.fuzziness
        totals = weights.sum(axis=0)
        held = totals > 0
        centres[held] = (points.T @ (weights[:, held] / totals[held])).T
    vectors = centres[held].astype(np.float32)
    return state, Upload(vectors=vectors, weights=totals[held].astype(np.float32))


def recombine(
    uploads: list[Upload], state: ServerState, settings: FFCMSettings, rng: np.random.Generator
) -> tuple[list[Reply], ServerState]:
    """k-means on all the devices' centres, each weighted by its memberships."""
    vectors, weights = joined(uploads, "vectors", "weights")
    vectors, centres, labels = vectors.astype(np.float64), state["centres"], np.empty(0)
    for _ in range(_MOST_SERVER_STEPS):
        previous, labels = labels, centre_distances(vectors, centres).argmin(axis=1)
        if np.array_equal(previous, labels):
            break
        centres = moved(centres, vectors, labels, weights)
    return broadcast(centres, uploads)


METHOD = replace(fed_kmeans.METHOD, settings=FFCMSettings, refine=refine, recombine=recombine)
