"""The steps of a round as every driver takes them, so that all give the same labels.

Call them within `use_threads`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from fedsc.errors import InputError, Notes, warn
from fedsc.federation.audit import audited_sizes
from fedsc.federation.channel import Traffic, transmit
from fedsc.federation.messages import LocalState, Reply, ServerState, Upload
from fedsc.federation.method import FederatedMethod, FederatedSettings
from fedsc.federation.pieces import LOWEST_FLOOR
from fedsc.federation.privacy import SecretRandomness
from fedsc.federation.seeds import stream
from fedsc.numerics.points import Array, as_points
from fedsc.numerics.threads import map_tasks, worker_count

Result = TypeVar("Result")

_BATCHES_PER_WORKER = 16  # enough to even out unequal devices


@dataclass(frozen=True)
class Transcript:
    """All that the last round made, and the traffic of all. The dicts are by device name."""

    states: dict[str, LocalState]
    uploads: dict[str, Upload]
    replies: dict[str, Reply]
    server: ServerState
    labels: dict[str, Array]
    confidence: dict[str, Array]
    traffic: Traffic

    def distrusted(self) -> "Transcript":
        """As if the server had said that the clusters are no stronger than chance."""
        replies = {name: reply.distrusted() for name, reply in self.replies.items()}
        confidence = {
            name: self.confidence[name] * (reply.trust / self.replies[name].trust)
            for name, reply in replies.items()
        }
        return replace(self, replies=replies, confidence=confidence)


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
        names = list(devices)
        made = self.on_each(
            names, lambda own, name: own.summarize(name, devices[name], groups.get(name))
        )
        states, uploads = _by_name(names, made)
        replies, server = self.combine(uploads)
        traffic, bits = Traffic(), self.settings.quantize_bits

        def refine(own: Round, name: str) -> tuple[LocalState, Upload]:
            return own.refine(name, devices[name], states[name], replies[name], traffic.rounds)

        while True:
            traffic.add_round(uploads.values(), replies.values(), bits, self.cluster_count(server))
            if self.is_over(server, traffic.rounds):
                break
            states, uploads = _by_name(names, self.on_each(names, refine))
            replies, server = self.combine(uploads, server, traffic.rounds)

        def relabel(own: Round, name: str) -> tuple[Array, Array]:
            return own.relabel(name, devices[name], states[name], replies[name])

        if self.method.needs_points:
            labelled = self.on_each(names, relabel)
        else:  # a mere look-up
            labelled = [relabel(self, name) for name in names]
        return Transcript(states, uploads, replies, server, *_by_name(names, labelled), traffic)

    def on_each(self, names: Sequence[str], step: Callable[["Round", str], Result]) -> list[Result]:
        """`step(round, name)` for each device, on the cores of `use_threads`, as if one by one."""
        if worker_count() == 1:
            return [step(self, name) for name in names]

        def run_batch(batch: Sequence[str]) -> tuple[list[Result], Notes, dict[str, Any]]:
            own = replace(self, notes=Notes(), _first_width=dict(self._first_width))
            return [step(own, name) for name in batch], own.notes, own._first_width

        size = 1 + len(names) // (_BATCHES_PER_WORKER * worker_count())
        # Among many devices, the first loads the method's kernels here, once for all workers.
        results = [step(self, names[0])] if size > 1 else []
        batches = [names[start : start + size] for start in range(len(results), len(names), size)]
        for part, notes, shapes in map_tasks(run_batch, batches):
            results += part
            self.notes.absorb(notes.dump())
            for name, shape in shapes.items():
                self._note_width(name, shape)
        return results

    def summarize(
        self, name: str, points: Any, groups: Any = None, secret: bool = False
    ) -> tuple[LocalState, Upload]:
        """With `secret`, nothing random follows from the seed, as privacy needs at a real site."""
        with self._on_device(name):
            points = as_points(points, self.settings.takes_gaps)
            donors = None if groups is None else _donor_codes(groups, points.shape[0])
        self._note_width(name, points.shape)
        with self._on_device(name):
            rng = SecretRandomness() if secret else stream(self.seed, "summarize", name)
            return self.method.summarize(points, donors, self.settings, rng)

    def audit(self, name: str, points: Any, groups: Any, state: LocalState, upload: Upload) -> None:
        """Check an upload as a site would, if the settings promise a floor that sites allow."""
        floor = getattr(self.settings, "min_cluster_size", 1)
        if floor >= LOWEST_FLOOR and getattr(self.settings, "epsilon", None) is None:
            with self._on_device(name):
                audited_sizes(
                    upload,
                    as_points(points, self.settings.takes_gaps),
                    groups,
                    state["pieces"],
                    self.settings,
                )

    def is_over(self, state: ServerState, rounds: int) -> bool:
        return rounds >= self.method.rounds(self.settings) or bool(np.any(state.get("done")))

    def refine(
        self, name: str, points: Any, state: LocalState, reply: Reply, after: int
    ) -> tuple[LocalState, Upload]:
        """A device's part in the round that comes `after` so many."""
        assert self.method.refine
        with self._on_device(name):
            points = as_points(points, self.settings.takes_gaps)
            rng = self._stream("summarize", name, after)
            return self.method.refine(points, state, reply, self.settings, rng)

    def receive(self, uploads: Mapping[str, Upload], after: int = 0) -> list[Upload]:
        """As they come out of the channel, in order of name."""
        noise, bits = self.settings.channel_noise, self.settings.quantize_bits
        return [
            transmit(uploads[name], noise, bits, self._stream("channel", name, after))
            if noise or bits
            else uploads[name]
            for name in sorted(uploads)
        ]

    def combine(
        self, uploads: Mapping[str, Upload], kept: ServerState | None = None, after: int = 0
    ) -> tuple[dict[str, Reply], ServerState]:
        """`after` one or more rounds, the server has `kept` a state."""
        names = sorted(uploads)
        for name in names:
            if not isinstance(uploads[name], Upload):
                raise TypeError(f"device {name}: the server accepts only Uploads")
        require_one_width({name: uploads[name]["vectors"].shape for name in names})
        received, rng = self.receive(uploads, after), self._stream("combine", "", after)
        with self.notes.collect():
            if after and self.method.recombine:
                replies, state = self.method.recombine(received, kept, self.settings, rng)
            else:
                replies, state = self.method.combine(received, self.settings, rng)
            if self.is_over(state, after + 1):
                _warn_of_empty_clusters(state, self.settings.n_clusters)
        return dict(zip(names, replies, strict=True)), state

    def _stream(self, purpose: str, name: str, after: int) -> np.random.Generator:
        return stream(self.seed, f"{purpose} {after}" if after else purpose, name)

    def cluster_count(self, state: ServerState) -> int:
        """L, as given or as the server estimated it."""
        given = self.settings.n_clusters
        return given if isinstance(given, int) else int(np.max(state.get("labels", 0))) + 1

    def relabel(
        self, name: str, points: Any, state: LocalState, reply: Reply
    ) -> tuple[Array, Array]:
        """`points` may be None unless `needs_points`."""
        with self._on_device(name):
            points = (
                as_points(points, self.settings.takes_gaps) if self.method.needs_points else None
            )
            labels, confidence = self.method.relabel(points, state, reply)
        return labels, confidence * Reply(reply).trust

    def predict(
        self, name: str, points: Any, state: LocalState, reply: Reply
    ) -> tuple[Array, Array]:
        if self.method.predict is None:
            raise InputError("this method cannot label new points; fed-sc-plus can")
        with self._on_device(name):
            labels, confidence = self.method.predict(
                as_points(points, self.settings.takes_gaps), state, reply
            )
        return labels, confidence * Reply(reply).trust

    def _note_width(self, name: str, shape: tuple[int, ...]) -> None:
        """Uploads would not show a mismatch after a projection, or on a silent device."""
        if shape[0] and not self._first_width:
            self._first_width[name] = shape
        elif shape[1] != self.width:
            require_one_width({**self._first_width, name: shape})

    @contextmanager
    def _on_device(self, name: str) -> Iterator[None]:
        try:
            with self.notes.collect(name):
                yield
        except InputError as error:
            raise InputError(f"device {name}: {error}") from None


def _by_name(
    names: list[str], pairs: list[tuple[Any, Any]]
) -> tuple[dict[str, Any], dict[str, Any]]:
    named = dict(zip(names, pairs, strict=True))
    return {name: named[name][0] for name in names}, {name: named[name][1] for name in names}


def _warn_of_empty_clusters(state: ServerState, wanted: object) -> None:
    if isinstance(wanted, int) and "labels" in state:
        found = np.count_nonzero(np.unique(state["labels"]) >= 0)
        if found < wanted:
            warn(
                f"only {found} of the n_clusters={wanted} clusters got any points; the data may "
                "have fewer distinct points than that, so lower n_clusters or add data"
            )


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
