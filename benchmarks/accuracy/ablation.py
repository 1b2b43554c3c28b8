"""ACC with one step or constant of Fed-SC+ changed at a time, on images and on the real sites.

The last row tests the choosing itself: each set is scored with the variant that is best on the
other sets of its column.
"""

from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy.cases import chosen, shards, trials
from benchmarks.common import print_row
from fedsc.methods.fed_sc_plus import batches, clusters, labelling, means, pool, segmentation
from fedsc.numerics.points import Array, Graph
from fedsc.numerics.threads import use_threads

IMAGES = ["coil100/no-reuse-100", "mnist/sites-6", "mnist-iid", "yaleb"]


def all_links(graph: Graph, own: Any, link_weight: float) -> Graph:
    return graph + own.links * (graph.sum() / own.links.sum())


def no_metric(self: means.Means) -> Array:
    return np.eye(self.centred.shape[1], dtype=np.float32)


def nothing_excluded(self: means.Means, rows: Array) -> Array:
    return np.zeros((len(rows), len(self.points)), bool)


def axes_times(factor: float) -> Any:
    count = means.axis_count
    return patch.object(means, "axis_count", lambda *given: round(factor * count(*given)))


LOCAL = {"Pieces three times as large": patch.object(segmentation, "_PIECE_SIZE", 3.6)}
LATER = {
    "Features unscaled at the server": patch.object(pool, "feature_scales", lambda s, _: 1 + 0 * s),
    "Half the axes": axes_times(0.5),
    "Twice the axes": axes_times(2),
    "No batch correction": patch.object(batches, "CLEAR_GAIN", np.inf),
    "Shifts from the sites' means alone": patch.object(batches, "_MOST_PAIRED", 0),
    "No links in the graph": patch.object(means.Means, "link_weight", 0),
    "Links at twice the weight": patch.object(means.Means, "link_weight", 3),
    "All links, not only those above chance": patch.object(clusters, "_with_links", all_links),
    "No metric from the links": patch.object(means.Means, "_link_metric", no_metric),
    "Neighbours from the same device too": patch.object(means.Means, "_excluded", nothing_excluded),
    "No class shares": patch.object(labelling, "_SHARE_STEPS", 0),
    "No smoothing": patch.object(labelling, "_WALK", (0, 0)),
}


def trial(case: str, seed: int) -> list[float]:
    data = shards(case, seed)
    round_ = data.round()
    summaries = data.summarize(round_)
    scores = []
    # The evidence for L is most of the server's time, and no label depends on it.
    with patch("fedsc.methods.fed_sc_plus.server._FEW_PIECES", 0):
        for name, change in {"": nullcontext(), **LOCAL, **LATER}.items():
            with change:
                own = data.summarize(round_) if name in LOCAL else summaries
                scores.append(data.accuracy(round_, own))
    return scores


def left_out(scores: Array) -> float:
    """`scores` is (sets, variants)."""
    choices = (scores.sum(axis=0) - scores).argmax(axis=1)
    return float(scores[np.arange(len(scores)), choices].mean())


def main() -> None:
    real = trials("real_sites")
    cases, seeds = chosen(__doc__, [*IMAGES, *real], 3)
    groups: dict[str, list[Array]] = {}
    for case in cases:
        scores = np.mean([trial(case, seed) for seed in seeds], axis=0)
        for group in (real[case].settings.kind, "real sites") if case in real else ("images",):
            groups.setdefault(group, []).append(scores)
    tables = {group: np.array(groups[group]) for group in sorted(groups)}
    print_row("Change", *tables)
    for index, name in enumerate(["None", *LOCAL, *LATER]):
        print_row(name, *(table[:, index].mean() for table in tables.values()))
    print_row("The best on the column's other sets", *map(left_out, tables.values()))


if __name__ == "__main__":
    with use_threads(1):
        main()
