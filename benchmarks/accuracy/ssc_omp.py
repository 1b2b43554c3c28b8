"""Why SSC-OMP fails on COIL-100: its graph, near copies from reuse, or the spectral step?

    python -m benchmarks.accuracy.ssc_omp data/coil100.npz

It deals 10 objects to 40 devices, so that an image is drawn about 8 times, as in Table III. SSC on
the same points is the control. Shares are in percent.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.manifold import spectral_embedding
from sklearn.preprocessing import normalize

from benchmarks.dealt import TABLE_III, deal
from fedsc.evaluation.scores import accuracy
from fedsc.numerics.graphs import coefficient_graph, edge_list
from fedsc.numerics.greedy import matching_pursuit
from fedsc.numerics.lasso import self_expression
from fedsc.numerics.points import Array, Graph, unit_rows
from fedsc.numerics.spectral import spectral_clustering

OBJECTS, DEVICES = 10, 40
DEALS = {
    "each image once": {"reuse": False, "jitter": 0},
    "once, jittered": {"reuse": False},
    "reused, jittered": {},
}


def reference_labels(graph: Graph) -> Array:
    """scikit-learn's spectral step on the same graph."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is not fully connected")
        vectors = spectral_embedding(graph, n_components=OBJECTS, drop_first=False, random_state=0)
    return KMeans(OBJECTS, n_init=10, random_state=0).fit_predict(normalize(vectors))


def findings(
    picks: sparse.csr_array, unit: Array, truth: Array, sources: Array
) -> dict[str, float]:
    graph = coefficient_graph(picks)
    labels = spectral_clustering(graph, OBJECTS, unit, np.random.default_rng(0))
    rows, columns, weights = edge_list(picks)
    copies = sources[rows] == sources[columns]
    hub, flatness = np.bincount(columns).argmax(), unit.sum(axis=1)  # the cosine with plain grey
    return {
        "ACC": accuracy(truth, labels),
        "sklearn's ACC": accuracy(truth, reference_labels(graph)),
        "components": connected_components(graph)[0],
        "false picks": 100 * np.mean(truth[rows] != truth[columns]),
        "weight on copies": 100 * np.abs(weights)[copies].sum() / np.abs(weights).sum(),
        "most picked": np.count_nonzero(columns == hub),
        "which is flatter than": 100 * np.mean(flatness < flatness[hub]),
    }


def compare(data: Path) -> None:
    for name, changes in DEALS.items():
        devices, hidden = deal(data, TABLE_III | {"devices": DEVICES} | changes, 0)
        unit = unit_rows(np.vstack(devices))
        print(f"{name}: {len(unit)} points")
        solutions = {f"OMP, {k} pick(s)": matching_pursuit(unit, k, 1e-3) for k in (1, 2, 10)}
        for method, picks in (solutions | {"SSC": self_expression(unit)}).items():
            found = findings(picks, unit, hidden["labels"], hidden["records"])
            print(f"  {method:16}", *(f"{key} {value:<5.0f}" for key, value in found.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with np.load(parser.parse_args().data) as file, tempfile.TemporaryDirectory() as folder:
        kept, few = (
            np.unique(file["labels"], return_inverse=True)[1] < OBJECTS,
            Path(folder, "a.npz"),
        )
        np.savez(few, images=file["images"][kept], labels=file["labels"][kept])
        compare(few)


if __name__ == "__main__":
    main()
