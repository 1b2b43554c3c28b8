"""ACC with one step of Fed-SC+ taken out at a time."""

from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
from cases import chosen, print_row, shards

from fedsc.methods.fed_sc_plus import cones, labelling, segmentation, server, summary
from fedsc.numerics import whitening
from fedsc.numerics.points import Array, Graph, unit_rows
from fedsc.numerics.spectral import spectral_clustering
from fedsc.numerics.threads import use_threads

CASES = ["coil100/no-reuse-100", "mnist/sites-6", "mnist-iid", "yaleb", "pbmc"]


def all_links(graph: Graph, pool: Any, link_weight: float) -> Graph:
    return graph + pool.links * (graph.sum() / pool.links.sum())


def plain_coordinates(levelled: whitening.Levelled) -> Array:
    return unit_rows(levelled.points, np.float32)


def no_metric(self: cones.Cones) -> Array:
    return np.eye(self.centred.shape[1], dtype=np.float32)


def nothing_excluded(self: cones.Cones, rows: Array) -> Array:
    return np.zeros((len(rows), len(self.points)), bool)


LOCAL = {
    "No levelling": patch.object(whitening, "_FEW_FEATURES", np.inf),
    "G for G^½": patch.object(summary, "root_coordinates", plain_coordinates),
    "Pieces four times as large": patch.object(segmentation, "_PIECE_SIZE", 4.8),
}
LATER = {
    "No links in the graph": patch.object(cones.Cones, "link_weight", 0),
    "All links, not only those above chance": patch.object(server, "_with_links", all_links),
    "No metric from the links": patch.object(cones.Cones, "_link_metric", no_metric),
    "Neighbours from the same device too": patch.object(cones.Cones, "_excluded", nothing_excluded),
    "No batch correction": patch.object(cones, "_CLEAR_GAIN", np.inf),
    "Plain spectral clustering": patch.object(server, "diffusion_clustering", spectral_clustering),
    "No class shares": patch.object(labelling, "_SHARE_STEPS", 0),
    "No vote for the piece's label": patch.object(labelling, "_PIECE_WEIGHT", 0),
    "No smoothing": patch.object(labelling, "_NEIGHBOUR_WEIGHT", 0),
}


def trial(case: str, seed: int, batch_effects: bool) -> list[float]:
    data = shards(case, seed)
    if batch_effects:  # each site measures each feature with its own gain
        rng = np.random.default_rng(seed)
        for name, points in data.devices.items():
            data.devices[name] = points * rng.lognormal(0, 0.4, points.shape[1])
    round_ = data.round()
    summaries = data.summarize(round_)
    scores = []
    for name, change in {"": nullcontext(), **LOCAL, **LATER}.items():
        with change:
            own = data.summarize(round_) if name in LOCAL else summaries
            scores.append(data.finish(round_, own)[0])
    return scores


def main() -> None:
    cases, seeds = chosen(__doc__, CASES, 5)
    columns = [*((case, False) for case in cases), (cases[-1], True)]
    means = [np.mean([trial(c, seed, batch) for seed in seeds], axis=0) for c, batch in columns]
    print_row("Change", *cases, f"{cases[-1]} with batch effects")
    for name, row in zip(["None", *LOCAL, *LATER], np.transpose(means), strict=True):
        print_row(name, *row)


if __name__ == "__main__":
    with use_threads(1):
        main()
