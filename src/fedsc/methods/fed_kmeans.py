"""Federated k-means: k-FED's round, and then one step of Lloyd's algorithm in each further one."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fedsc.federation.messages import LocalState, Reply, ServerState, Upload
from fedsc.federation.method import FederatedMethod, FederatedSettings
from fedsc.methods import k_fed
from fedsc.methods.k_fed import KFedSettings, centre_distances, margins
from fedsc.numerics.groups import group_means
from fedsc.numerics.points import UNASSIGNED, Array, Points, squared_lengths, unit_rows
from fedsc.schema import Count


class FedKMeansSettings(FederatedSettings):
    server_keys: ClassVar = KFedSettings.server_keys | {"rounds"}

    rounds: Count = Field(10, description="The rounds in all. The first is k-FED's.")
    local_clusters: Count | None = KFedSettings.model_fields["local_clusters"]  # type: ignore[assignment]
    unit_length: bool = Field(True, description="Scale points to unit length first.")

    def of_k_fed(self) -> KFedSettings:
        shared = KFedSettings.model_fields.keys() & type(self).model_fields.keys()
        return KFedSettings.model_construct(**{key: getattr(self, key) for key in shared})


def summarize(
    points: Points, groups: Array | None, settings: FedKMeansSettings, rng: np.random.Generator
) -> tuple[LocalState, Upload]:
    upload = k_fed.summarize(points, groups, settings.of_k_fed(), rng)[1]
    return LocalState(unit_length=np.array([settings.unit_length])), upload


def combine(
    uploads: list[Upload], settings: FedKMeansSettings, rng: np.random.Generator
) -> tuple[list[Reply], ServerState]:
    return broadcast(k_fed.combine(uploads, settings.of_k_fed(), rng)[1]["centres"], uploads)


def refine(
    points: Points,
    state: LocalState,
    reply: Reply,
    settings: FedKMeansSettings,
    rng: np.random.Generator,
) -> tuple[LocalState, Upload]:
    """Means and counts say what sums and counts do, and means can be rounded for the channel."""
    points = usable_points(points, state)[0]
    nearest = centre_distances(points, reply["centres"].astype(np.float64)).argmin(axis=1)
    means = group_means(points, nearest, count=len(reply["centres"]))
    counts = np.bincount(nearest)
    held = np.flatnonzero(counts).astype(np.int32)
    vectors = means[held].astype(np.float32)
    return state, Upload(vectors=vectors, counts=counts[held].astype(np.int32), clusters=held)


def recombine(
    uploads: list[Upload], state: ServerState, settings: FedKMeansSettings, rng: np.random.Generator
) -> tuple[list[Reply], ServerState]:
    vectors, clusters, counts = joined(uploads, "vectors", "clusters", "counts")
    return broadcast(moved(state["centres"], vectors, clusters, counts), uploads)


def relabel(points: Points, state: LocalState, reply: Reply) -> tuple[Array, Array]:
    """Each point takes its nearest centre."""
    points, usable = usable_points(points, state)
    distances = centre_distances(points, reply["centres"].astype(np.float64))
    labels, confidence = np.full(len(usable), UNASSIGNED), np.zeros(len(usable))
    labels[usable] = distances.argmin(axis=1)
    confidence[usable] = margins(distances, labels[usable])
    return labels, confidence


def usable_points(points: Points, state: LocalState) -> tuple[Points, Array]:
    """As k-FED sees them, and which they are: a zero row has no unit length."""
    if not state["unit_length"][0]:
        return points.astype(np.float64, copy=False), np.ones(points.shape[0], bool)
    points = unit_rows(points)
    usable = squared_lengths(points) > 0
    return points if usable.all() else points[usable], usable


def moved(centres: Array, vectors: Array, labels: Array, weights: Array) -> Array:
    """Lloyd's update. A centre with no vectors stays where it is."""
    means = group_means(vectors.astype(np.float64), labels, weights, len(centres))
    totals = np.bincount(labels, weights, len(centres))
    return np.where(totals[:, None] > 0, means, centres)


def joined(uploads: list[Upload], *fields: str) -> list[Array]:
    return [np.concatenate([upload[field] for upload in uploads]) for field in fields]


def broadcast(centres: Array, uploads: list[Upload]) -> tuple[list[Reply], ServerState]:
    sent = centres.astype(np.float32)
    return [Reply(centres=sent) for _ in uploads], ServerState(centres=centres)


METHOD = FederatedMethod(
    FedKMeansSettings,
    summarize,
    combine,
    vectors_per_device=k_fed.METHOD.vectors_per_device,
    relabel=relabel,
    predict=relabel,
    seconds=k_fed.seconds,
    version=k_fed.METHOD.version,
    refine=refine,
    recombine=recombine,
)
