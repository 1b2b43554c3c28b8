"""The trials of fed_sc_plus.yaml, dealt in this process as the workflow deals them.

Run the scripts here from a folder that has the .npz files under data/.
"""

import argparse
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from fedsc.datasets.partitions import Partition, draw_generated, draw_records
from fedsc.datasets.scattering import scattering_features
from fedsc.datasets.synthetic import draw_points, random_bases
from fedsc.errors import FedSCWarning
from fedsc.evaluation.scores import accuracy
from fedsc.federation.messages import LocalState, Upload
from fedsc.federation.round import Round
from fedsc.federation.seeds import stream
from fedsc.methods import load_method
from fedsc.numerics.images import as_pixels, jitter
from fedsc.numerics.points import Array
from fedsc.schema import read_yaml
from fedsc.sweep.config.model import Config
from fedsc.sweep.config.trials import Dealing, Trial, expand

CONFIG = Path(__file__).parents[1] / "fed_sc_plus.yaml"

Summaries = Mapping[str, tuple[LocalState, Upload]]


@dataclass(frozen=True)
class Shards:
    devices: dict[str, Array]
    labels: list[Array]
    seed: int

    @property
    def classes(self) -> int:
        return len(np.unique(np.concatenate(self.labels)))

    @property
    def most_classes(self) -> int:
        return max(len(np.unique(own)) for own in self.labels)

    def round(self, name: str = "fed-sc-plus", **settings: Any) -> Round:
        method = load_method(name)
        return Round(method, method.settings(**{"n_clusters": self.classes} | settings), self.seed)

    def summarize(self, round_: Round) -> Summaries:
        return {name: round_.summarize(name, points) for name, points in self.devices.items()}

    def finish(self, round_: Round, summaries: Summaries) -> tuple[float, int]:
        """ACC and the number of clusters."""
        replies, server = round_.combine({name: sent for name, (_, sent) in summaries.items()})
        return self.score(round_, summaries, replies), round_.cluster_count(server)

    def score(self, round_: Round, summaries: Summaries, replies: Mapping[str, Any]) -> float:
        found = [
            round_.relabel(name, points, summaries[name][0], replies[name])[0]
            for name, points in self.devices.items()
        ]
        return accuracy(np.concatenate(self.labels), np.concatenate(found))


@lru_cache(maxsize=1)
def trials() -> dict[tuple[str, str], Trial]:
    """By "experiment" or "experiment/case", and method."""
    listed = expand(Config.parse(read_yaml(CONFIG)))[1]
    return {("/".join([t.experiment, *map(str, t.axes.values())]), t.name): t for t in listed}


def dealings() -> dict[str, Dealing]:
    return {case: trial.dealing for (case, _), trial in trials().items()}


def chosen(description: str, cases: list[str] | None, seeds: int) -> tuple[list[str], range]:
    """The cases and seeds on the command line, or else these; None stands for all cases."""
    warnings.simplefilter("ignore", FedSCWarning)
    names = list(dealings())
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cases", nargs="+", choices=names, default=cases or names)
    parser.add_argument("--seeds", type=int, default=seeds)
    arguments = parser.parse_args()
    return arguments.cases, range(arguments.seeds)


def shards(case: str, seed: int) -> Shards:
    dealing = dealings()[case]
    points, labels = zip(*deal(dealing, dealing.partition, seed), strict=True)
    return Shards({str(index): own for index, own in enumerate(points)}, list(labels), seed)


def deal(dealing: Dealing, partition: Partition, seed: int) -> Iterator[tuple[Array, Array]]:
    """Each device's points and true labels."""
    source = dealing.source
    if source.source == "synthetic":
        shape = (source.subspaces, source.subspace_dim, source.ambient_dim)
        bases = random_bases(*shape, stream(seed, "bases"))
        for device, draw in enumerate(draw_generated(partition, len(bases), seed)):
            rng = stream(seed, "points", str(device))
            yield draw_points(bases, draw.labels, source.noise, rng), draw.labels
        return
    records, labels, sites = _records(Path(source.path), dealing.features)
    for device, draw in enumerate(draw_records(partition, labels, sites, seed)):
        points = np.asarray(records[draw.records])
        if points.ndim == 3:
            points = as_pixels(points)
        if partition.jitter:
            jitter(points, partition.jitter, stream(seed, "jitter", str(device)))
        yield points.reshape(len(points), np.prod(points.shape[1:])), draw.labels


@lru_cache(maxsize=1)
def _records(path: Path, features: str) -> tuple[Array, Array, Array | None]:
    file = np.load(path)
    records = file["images"] if "images" in file else file["X"]
    if features == "scattering":
        cache = path.with_suffix(".scattering.npy")
        if not cache.exists():
            np.save(cache, scattering_features(as_pixels(records)))
        records = np.load(cache, mmap_mode="r")
    return records, file["labels"], file.get("site")


def print_row(*cells: Any) -> None:
    """A row of a Markdown table."""
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
