"""`obsm["X_fedsc"]` from the site commands, beside PCA and Harmony on the pooled cells.

Needs `pip install harmonypy==0.0.10`. Among each cell's 30 nearest neighbours in all sites:
purity is the share of its own type; mixing is the share from other sites, among those of its type,
over what chance would give. 100 is best for both.
"""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import anndata
import harmonypy
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from benchmarks.common import print_row
from fedsc.cli.main import main as fedsc

SETS = {
    "sc_kang_4samples": "counts",
    "sc_mixology_celllines": "counts",
    "sc_pancreas_5tech": "counts",
    "sc_pbmc_3chemistries": "counts",
    "sc_mesc_2batches": "counts",
    "sc_jurkat_293t_pcs": "embedding",
}
NEIGHBOURS, AXES = 30, 30


def federated(cells: np.ndarray, sites: np.ndarray, design: str) -> np.ndarray:
    names = np.unique(sites)
    commands = [f"study init {design} --trusted-server --features-from 0.npy --out study.yaml"]
    commands += [f"site prepare {n}.npy --study study.yaml --name {n} --out {n}" for n in names]
    uploads = " ".join(f"{name}/upload.h5" for name in names)
    commands.append(f"server combine {uploads} --study study.yaml --out server")
    commands += [f"site apply {n} server/{n}.reply.h5 --out {n}.h5ad" for n in names]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in names:
            np.save(f"{name}.npy", cells[sites == name])
        with contextlib.redirect_stdout(io.StringIO()):
            if any(fedsc(command.split()) for command in commands):
                raise SystemExit(1)
        places = [anndata.read_h5ad(f"{name}.h5ad").obsm["X_fedsc"] for name in names]
    return np.vstack(places)[np.argsort(np.argsort(sites, kind="stable"))]


def pooled_axes(cells: np.ndarray, kind: str, seed: int) -> np.ndarray:
    """As scanpy's usual steps give them."""
    if kind != "counts":
        return cells.astype(float)
    logs = np.log1p(1e4 * cells / cells.sum(axis=1, keepdims=True))
    scaled = np.minimum((logs - logs.mean(axis=0)) / np.maximum(logs.std(axis=0), 1e-12), 10)
    return PCA(AXES, random_state=seed).fit_transform(scaled)


def scores(places: np.ndarray, types: np.ndarray, sites: np.ndarray) -> tuple[float, float]:
    near = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(places).kneighbors()[1]
    alike, elsewhere = types[near] == types[:, None], sites[near] != sites[:, None]
    counts = pd.crosstab(types, sites).to_numpy()
    of_type = counts.sum(axis=1)[types]
    by_chance = alike.sum(axis=1) * (of_type - counts[types, sites]) / np.maximum(of_type - 1, 1)
    return 100 * (alike & elsewhere).sum() / by_chance.sum(), 100 * alike.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data/sites"))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    ways = "X_fedsc", "Pooled Harmony", "Pooled PCA"
    print_row("Set", *(f"{way}: {score}" for way in ways for score in ("mixing", "purity")))
    rows = []
    for name, kind in SETS.items():
        data = np.load(arguments.data / f"{name}.npz")
        cells, types, sites = data["X"], data["labels"], data["site"]
        found = []
        for seed in range(arguments.seeds):
            design = f"--kind {kind} --clusters {types.max() + 1} --batch auto --seed {seed}"
            plain, batches = (
                pooled_axes(cells, kind, seed),
                pd.DataFrame({"site": sites.astype(str)}),
            )
            harmony = harmonypy.run_harmony(
                plain, batches, "site", verbose=False, random_state=seed
            )
            embeddings = federated(cells, sites, design), harmony.Z_corr.T, plain
            found.append([scores(places, types, sites) for places in embeddings])
        rows.append(np.mean(found, axis=0).ravel())
        print_row(name, *rows[-1].tolist())
    print_row("Mean", *np.mean(rows, axis=0).tolist())


if __name__ == "__main__":
    main()
