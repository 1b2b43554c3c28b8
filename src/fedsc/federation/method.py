"""What a method consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from fedsc.errors import InputError
from fedsc.federation.messages import LocalState, Reply, ServerState, Upload
from fedsc.federation.pieces import check_only_vectors, inherit_labels
from fedsc.numerics.neighbours import search_seconds
from fedsc.numerics.points import Array, Graph, Points
from fedsc.schema import Count, Schema, suggest

CHANNEL_KEYS = frozenset({"channel_noise", "quantize_bits"})


class Settings(Schema):
    """A method's settings: one definition for the config, the study file and the estimator."""

    needs_clusters: ClassVar[bool] = True

    n_clusters: Count | None = Field(
        None, description="Number of clusters. In a config it defaults to the classes drawn."
    )

    @property
    def takes_gaps(self) -> bool:
        """Whether the points may hold NaN."""
        return False

    def required_clusters(self) -> int:
        if self.n_clusters is None:
            raise InputError("n_clusters is not set; give the number of clusters")
        return self.n_clusters


class FederatedSettings(Settings):
    # Keys that `summarize` never reads. Trials that differ only in these share their local work.
    server_keys: ClassVar[frozenset[str]] = CHANNEL_KEYS | {"n_clusters"}

    channel_noise: float = Field(
        0.0,
        ge=0,
        description="δ: each coordinate of r uploaded vectors gets noise of variance δ/√r.",
    )
    quantize_bits: int | None = Field(
        None, ge=1, le=32, description="Round uploaded vectors to this many bits per coordinate."
    )


class MethodSettings(FederatedSettings):
    """The base of a user's settings. `summarize` cannot read those named in `server_keys`."""

    server_keys: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for key in set(cls.server_keys) - cls.model_fields.keys():
            raise InputError(f"server_keys: no setting {key!r}; {suggest(key, cls.model_fields)}")


def lasso_seconds(points: float, features: float) -> float:
    """Rough CPU time of SSC on this many points. It sizes batches and asks for run time."""
    return 1e-3 + 2e-5 * points + 4 * search_seconds(points, features)


@dataclass(frozen=True)
class FederatedMethod:
    """Three pure functions and two messages.

    summarize(points, groups, settings, rng) -> what stays, what leaves. `groups` is None or an
        integer for each point that says which donor it came from.
    combine(uploads, settings, rng) -> a reply for each upload, what stays. The uploads are in order
        of name, and those that hold vectors have one width.
    relabel(points, state, reply) -> a label and a confidence in [0, 1] for each point.
    predict(points, state, reply) -> the same for new points, if the method can.
    check_upload(upload, settings) raises InputError unless `combine` can take an untrusted upload,
        whose arrays are finite numbers and whose `vectors` is a float32 matrix.
    vectors_per_device(points, classes, settings) -> roughly how many a device sends, for planning.
    label_absent(absent, arrived, server's state) -> a label for each vector of the devices whose
        uploads were lost, and the array that such a device must be sent to work those out.

    A method of several rounds has a setting `rounds`, and for each round after the first:
    refine(points, state, reply, settings, rng) -> a device's new state and upload.
    recombine(uploads, server's state, settings, rng) -> new replies and a new state. One that
        holds a true `done` ends the rounds early.

    `version` is raised with any change that can alter a result: sweeps then run its trials again.
    """

    settings: type[FederatedSettings]
    summarize: Callable[[Points, Array | None, Any, np.random.Generator], tuple[LocalState, Upload]]
    combine: Callable[[list[Upload], Any, np.random.Generator], tuple[list[Reply], ServerState]]
    check_upload: Callable[[Upload, Any], None] = check_only_vectors
    vectors_per_device: Callable[[int, int, Any], int] = lambda points, classes, settings: classes
    relabel: Callable[[Points, LocalState, Reply], tuple[Array, Array]] = inherit_labels
    predict: Callable[[Points, LocalState, Reply], tuple[Array, Array]] | None = None
    seconds: Callable[[float, float], float] = lasso_seconds
    version: int | str = 1
    label_absent: Callable[[Array, Array, ServerState], tuple[Array, Array]] | None = None
    refine: Callable[..., tuple[LocalState, Upload]] | None = None
    recombine: Callable[..., tuple[list[Reply], ServerState]] | None = None

    def rounds(self, settings: Any) -> int:
        """At most."""
        return settings.rounds if self.refine else 1

    @property
    def needs_points(self) -> bool:
        """Whether `relabel` reads the points."""
        return self.relabel is not inherit_labels


@dataclass(frozen=True)
class Clustering:
    labels: Array
    graph: Graph = None  # over the distinct directions
    nodes: Array | None = None  # each point's node in the graph, or -1


@dataclass(frozen=True)
class CentralizedMethod:
    """A baseline that sees all points at once: cluster(points, settings, rng)."""

    settings: type[Settings]
    cluster: Callable[[Points, Any, np.random.Generator], Clustering]
    seconds: Callable[[float, float], float] = lasso_seconds
    version: int | str = 1
