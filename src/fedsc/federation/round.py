"""The steps of a round as every driver takes them, so that all give the same labels.

Call them within `use_threads`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedsc.errors import InputError, Notes
from fedsc.federation.audit import LOWEST_FLOOR, audited_sizes
from fedsc.federation.channel import transmit
from fedsc.federation.messages import LocalState, Reply, ServerState, Upload
from fedsc.federation.method import FederatedMethod, FederatedSettings
from fedsc.federation.seeds import stream
from fedsc.numerics.points import Array, as_points


@dataclass(frozen=True)
class Transcript:
    """All that a round made. The dicts are by device name."""

    states: dict[str, LocalState]
    uploads: dict[str, Upload]
    replies: dict[str, Reply]
    server: ServerState
    labels: dict[str, Array]
    confidence: dict[str, Array]


@dataclass
class Round:
    """One method, its settings and a seed. Warnings gather in `notes`; errors name the device."""

    method: FederatedMethod
    settings: FederatedSettings
    seed: int
    notes: Notes = field(default_factory=Notes)
    _first_width: dict[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The number of features of the devices summarized so far."""
        return next((shape[1] for shape in self._first_width.values()), 0)

    def run(self, devices: Mapping[str, Any], groups: Mapping[str, Any]) -> Transcript:
        """Every party's steps in one process. `groups` has the donors of those that have any."""
        states, uploads, labels, confidence = {}, {}, {}, {}
        for name, points in devices.items():
            states[name], uploads[name] = self.summarize(name, points, groups.get(name))
        replies, server = self.combine(uploads)
        for name, points in devices.items():
            labels[name], confidence[name] = self.relabel(name, points, states[name], replies[name])
        return Transcript(states, uploads, replies, server, labels, confidence)

    def summarize(self, name: str, points: Any, groups: Any = None) -> tuple[LocalState, Upload]:
        with self._on_device(name):
            points = as_points(points)
            donors = None if groups is None else _donor_codes(groups, points.shape[0])
        # The uploads' widths would not show this after a projection, or from a silent device.
        require_one_width({**self._first_width, name: points.shape})
        if points.shape[0] and not self._first_width:
            self._first_width[name] = points.shape
        with self._on_device(name):
            rng = stream(self.seed, "summarize", name)
            return self.method.summarize(points, donors, self.settings, rng)

    def audit(self, name: str, points: Any, groups: Any, state: LocalState, upload: Upload) -> None:
        """Check an upload as a site would, if the settings promise a floor that sites allow."""
        floor = getattr(self.settings, "min_cluster_size", 1)
        if floor >= LOWEST_FLOOR:
            with self._on_device(name):
                audited_sizes(upload, as_points(points), groups, state["pieces"], floor)

    def combine(self, uploads: Mapping[str, Upload]) -> tuple[dict[str, Reply], ServerState]:
        names = sorted(uploads)
        for name in names:
            if not isinstance(uploads[name], Upload):
                raise TypeError(f"device {name}: the server accepts only Uploads")
        sent = {name: uploads[name]["vectors"] for name in names}
        require_one_width({name: vectors.shape for name, vectors in sent.items()})
        noise, bits = self.settings.channel_noise, self.settings.quantize_bits
        received = [
            transmit(uploads[name], noise, bits, stream(self.seed, "channel", name))
            if noise or bits
            else uploads[name]
            for name in names
        ]
        with self.notes.collect():
            replies, state = self.method.combine(
                received, self.settings, stream(self.seed, "combine")
            )
        return dict(zip(names, replies, strict=True)), state

    def cluster_count(self, state: ServerState) -> int:
        """L, as given or as the server estimated it."""
        given = self.settings.n_clusters
        return given if isinstance(given, int) else int(state["labels"].max()) + 1

    def relabel(
        self, name: str, points: Any, state: LocalState, reply: Reply
    ) -> tuple[Array, Array]:
        """`points` may be None unless `needs_points`."""
        with self._on_device(name):
            points = as_points(points) if self.method.needs_points else None
            return self.method.relabel(points, state, reply)

    def predict(
        self, name: str, points: Any, state: LocalState, reply: Reply
    ) -> tuple[Array, Array]:
        if self.method.predict is None:
            raise InputError("this method cannot label new points; fed-sc-plus can")
        with self._on_device(name):
            return self.method.predict(as_points(points), state, reply)

    @contextmanager
    def _on_device(self, name: str) -> Iterator[None]:
        try:
            with self.notes.collect(name):
                yield
        except InputError as error:
            raise InputError(f"device {name}: {error}") from None


def require_one_width(shapes: Mapping[str, tuple[int, ...]]) -> None:
    """All devices with any rows must have the same number of features."""
    widths = {name: shape[1] for name, shape in shapes.items() if len(shape) == 2 and shape[0]}
    if len(set(widths.values())) > 1:
        usual = max(dict.fromkeys(widths.values()), key=list(widths.values()).count)
        good = next(name for name, width in widths.items() if width == usual)
        bad = next(name for name, width in widths.items() if width != usual)
        raise InputError(
            f"device {bad} has {widths[bad]} features, but device {good} has {usual}; "
            "give all devices the same features"
        )


def _donor_codes(groups: Any, size: int) -> Array:
    groups = np.asarray(groups)
    if groups.shape != (size,):
        raise InputError(f"groups has shape {groups.shape}; give one for each of the {size} points")
    codes: dict[Any, int] = {}
    if any(donor is None or donor != donor for donor in groups.tolist()):
        raise InputError("groups has missing values; name the donor of every point")
    return np.array([codes.setdefault(donor, len(codes)) for donor in groups.tolist()], np.int64)
