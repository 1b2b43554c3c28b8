"""How well an upload tells whether a known record is at a site, and ACC, against a piece's size.

python -m benchmarks.privacy.membership [--data FILE.npz] [--seeds 5]

The file holds `X` or `images`, and `labels`; the default is scikit-learn's digits. Half of the
records (at most 1,500) are dealt to three sites. A quarter are outsiders. The attacker has the last
quarter as a sample of the population, and scores each member and outsider against a site's upload.
"""

import argparse
from contextlib import suppress

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from fedsc.errors import InputError
from fedsc.evaluation.scores import accuracy
from fedsc.federation.round import Round
from fedsc.methods.fed_sc_plus import METHOD
from fedsc.numerics.points import Array, unit_rows
from fedsc.numerics.threads import use_threads

FLOORS = (3, 5, 10, 20, 40)
SITES = 3
MOST_RECORDS = 3000


def centred(points: Array) -> Array:
    return unit_rows(points - points.mean(axis=1, keepdims=True))


class Attacker:
    """Scores a record by its best match with an uploaded vector, in two ways.

    Plain correlation; and the cosine after whitening by the population's covariance, which brings
    out what is peculiar to a record.
    """

    def __init__(self, population: Array) -> None:
        population = centred(population)
        self.centre = population.mean(axis=0)
        values, axes = np.linalg.eigh(ledoit_wolf(population)[0])
        self.whitener = axes / np.sqrt(values)

    def whitened(self, points: Array) -> Array:
        return unit_rows((centred(points) - self.centre) @ self.whitener)

    def scores(self, records: Array, vectors: Array) -> Array:
        views = (centred, self.whitened)
        return np.array([(view(records) @ view(vectors).T).max(axis=1) for view in views])


def trial(points: Array, truth: Array, seed: int) -> Array:
    """For each floor: median piece, ACC, then each attack's AUC and its hits at 1% false alarms."""
    order = np.random.default_rng(seed).permutation(len(points))[:MOST_RECORDS]
    members, outsiders, population = np.split(order, [len(order) // 2, 3 * len(order) // 4])
    sites = {str(site): rows for site, rows in enumerate(np.array_split(members, SITES))}
    attacker = Attacker(points[population])
    results = []
    for floor in FLOORS:
        settings = {"n_clusters": len(np.unique(truth)), "min_cluster_size": floor}
        round_ = Round(METHOD, METHOD.settings(kind="signal", **settings), seed)
        states, uploads, attacks = {}, {}, []
        for name, rows in sites.items():
            states[name], uploads[name] = round_.summarize(name, points[rows])
            vectors = uploads[name]["vectors"].astype(np.float64)
            inside, outside = (attacker.scores(points[r], vectors) for r in (rows, outsiders))
            is_member = np.arange(len(rows) + len(outsiders)) < len(rows)
            areas = [roc_auc_score(is_member, both) for both in np.hstack((inside, outside))]
            hits = (inside > np.quantile(outside, 0.99, axis=1, keepdims=True)).mean(axis=1)
            attacks.append([*areas, *hits])
        score = np.nan
        with suppress(InputError):  # fewer groups than clusters
            replies = round_.combine(uploads)[0]
            found = [round_.relabel(n, points[r], states[n], replies[n]) for n, r in sites.items()]
            score = accuracy(truth[members], np.concatenate([labels for labels, _ in found]))
        group = np.median(np.concatenate([upload["sizes"] for upload in uploads.values()]))
        results.append([group, score, *np.mean(attacks, axis=0)])
    return np.array(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.data:
        with np.load(arguments.data) as file:
            points, truth = file["X" if "X" in file else "images"], file["labels"]
    else:
        points, truth = load_digits(return_X_y=True)
    points = points.reshape(len(points), -1).astype(np.float64)
    with use_threads(1):
        means = np.mean([trial(points, truth, seed) for seed in range(arguments.seeds)], axis=0)
    print("| `min_cluster_size` | Median piece | ACC | Membership AUC | Members found |")
    print("|--:|--:|--:|--:|--:|")
    for floor, (group, score, *attacks) in zip(FLOORS, means, strict=True):
        area, hits = max(attacks[:2]), max(attacks[2:])
        shown = "–" if np.isnan(score) else f"{score:.1f}%"
        print(f"| {floor} | {group:.0f} | {shown} | {area:.2f} | {hits:.0%} |")


if __name__ == "__main__":
    main()
