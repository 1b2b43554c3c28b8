"""The server gathers the uploads that arrive, and writes a reply for each device.

A method's further rounds run here too, the devices' parts included: a round is too short for a job.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedsc.federation.channel import Traffic
from fedsc.federation.messages import LocalState, Reply, ServerState, Upload
from fedsc.federation.pieces import MOST_COMPARED, label_replies
from fedsc.federation.round import Round
from fedsc.federation.seeds import stream
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.storage.batches import read_batch, write_batch
from fedsc.storage.hdf5 import open_file, write_file
from fedsc.sweep import devices
from fedsc.sweep.config.trials import Trial
from fedsc.sweep.jobs.task import Task
from fedsc.sweep.plan import sizing
from fedsc.sweep.plan.builder import Builder
from fedsc.sweep.plan.sizing import MB, Size
from fedsc.sweep.plan.steps import Step
from fedsc.verdict.chance import is_noise

VERSION = 2

preload = devices.preload_method


def plan(builder: Builder, trial: Trial, size: Size, shards: Step, local: Step) -> Step:
    further = trial.method.rounds(trial.settings) - 1
    # In later rounds a device may send a vector for every cluster.
    clusters = getattr(trial.settings, "n_clusters", None) or trial.dealing.outline.classes or 1
    samples = size.devices * max(size.vectors(trial), clusters if further else 0)
    sizing.require_at_most(
        samples, sizing.MOST_SAMPLES, "samples at the server", "use fewer devices"
    )
    compared = min(samples, MOST_COMPARED)
    at_server = trial.within_limit(trial.method.seconds(compared, size.features) + 2e-5 * samples)
    on_devices = further * local.seconds * len(local.batches)
    held = 2000 * size.devices + 16 * samples * size.features + 1500 * size.total * bool(further)
    return builder.add_method(
        "central",
        trial,
        {"dropout": trial.entry.dropout} if trial.entry.dropout else {},
        version=VERSION,
        reads=[(shards, *devices.POINTS), (local,)]
        if further
        else [(shards, *devices.DRAW), (local, "uploads.h5")],
        writes=["server.h5", *["state.h5"] * bool(further or trial.entry.dropout), "replies.h5"],
        seconds=0.02 + trial.within_limit(at_server + on_devices),
        memory_mb=sizing.clustering_memory_mb(compared, size.features)
        + held / MB
        + local.memory_mb * bool(further),
        threads=sizing.useful_threads(at_server),
    )


@dataclass
class _Exchange:
    """A trial's rounds. A device whose upload is lost is absent from all of them."""

    task: Task
    round_: Round
    uploads: dict[str, Upload]
    absent: dict[str, Upload]
    states: dict[str, LocalState] = field(default_factory=dict)  # those that changed here
    traffic: Traffic = field(default_factory=Traffic)
    seconds: float = 0  # the server's
    slowest: float = 0  # the slowest device's in each further round

    def run(self) -> tuple[dict[str, Reply], ServerState]:
        round_, server = self.round_, None
        if self.absent and round_.method.predict and not round_.method.label_absent:
            self._stand_in_for_absent()
        while True:
            with self.task.clock() as elapsed:
                replies, server = round_.combine(self.uploads, server, self.traffic.rounds)
                self.seconds += elapsed()
            is_over = round_.is_over(server, self.traffic.rounds + 1)
            self.traffic.add_round(
                (upload for name, upload in self.uploads.items() if name not in self.absent),
                (reply for name, reply in replies.items() if is_over or name not in self.absent),
                round_.settings.quantize_bits,
                round_.cluster_count(server),
            )
            if is_over:
                if is_noise(self.uploads, round_.settings, server):
                    replies = {name: reply.distrusted() for name, reply in replies.items()}
                return replies | self._late_replies(server), server
            self._refine(replies)

    def _stand_in_for_absent(self) -> None:
        """A device with no points gets the reply from which an absent one will `predict`."""
        with open_file(self.task.parent("shards").files(*devices.DRAW)[0]) as file:
            state, upload = self.round_.summarize("", np.empty((0, file.attrs["width"])))
        self.states |= dict.fromkeys(self.absent, state)
        self.uploads |= dict.fromkeys(self.absent, upload)

    def _refine(self, replies: dict[str, Reply]) -> None:
        after, longest = self.traffic.rounds, 0.0
        for path in self.task.parent("local").files("state.h5") if after == 1 else ():
            for name, state in read_batch(path, "states")[0].items():
                del state["seconds"]
                self.states.setdefault(name, LocalState(state))
        for name, shard in devices.shards(self.task.parent("shards")):
            if name in replies:
                points = shard.points[:0] if name in self.absent else shard.points
                with self.task.clock() as elapsed:
                    made = self.round_.refine(name, points, self.states[name], replies[name], after)
                    longest = max(longest, elapsed())
                self.states[name], self.uploads[name] = made
        self.slowest += longest

    def _late_replies(self, server: ServerState) -> dict[str, Reply]:
        """The labels that absent devices work out for their vectors, from what they are sent."""
        if not self.absent or not self.round_.method.label_absent:
            return {}
        late = list(self.absent.values())
        with self.task.clock() as elapsed:
            arrived = _vectors(self.round_.receive(self.uploads))
            labels, sent = self.round_.method.label_absent(_vectors(late), arrived, server)
            self.seconds += elapsed()
        self.traffic.bits_down += 8 * sent.nbytes * len(late)
        return dict(zip(self.absent, label_replies(labels, late), strict=True))


def _vectors(uploads: list[Upload]) -> Array:
    return np.concatenate([upload["vectors"] for upload in uploads])


def run(task: Task) -> None:
    uploads = {
        name: Upload(arrays)
        for path in task.parent("local").files("uploads.h5")
        for name, arrays in read_batch(path, "uploads")[0].items()
    }
    # The same devices for every method, and more of the same for a larger share.
    order = stream(task.spec["seed"], "dropout").permutation(len(uploads))
    lost = np.sort(order[: round(task.spec.get("dropout", 0) * len(uploads))])
    absent = {name: uploads.pop(name) for name in np.array(list(uploads))[lost].tolist()}
    made = _Exchange(task, devices.start_round(task), uploads, absent)
    with use_threads(task.threads):
        replies, state = made.run()
    uploads.clear()
    times: dict[str, Any] = {
        "seconds": made.seconds,
        "refining": task.spent - made.seconds,
        "slowest": made.slowest,
    }
    write_file(task.outputs[0], "server", state | {"lost": lost}, **times, **vars(made.traffic))
    for path in task.step.files("state.h5"):
        write_batch(path, "states", made.states)
    write_batch(task.outputs[-1], "replies", replies, **task.footer())


def lost_devices(central: Step) -> set[int]:
    """The numbers of those whose uploads never arrived."""
    if "dropout" not in central.spec:
        return set()
    with open_file(central.outputs()[0], "server") as file:
        return set(file["lost"][()].tolist())
