"""Time and peak memory of a site's commands on a sparse single-cell file.

python -m benchmarks.speed.sparse_site [--cells 5000 50000] [--genes 20000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

TYPES = 12
READS_PER_CELL = 1800


def write_counts(path: Path, cells: int, genes: int) -> int:
    """Counts of 12 cell types, each with its own raised genes. Returns the non-zeros."""
    import anndata
    import numpy as np
    import pandas as pd
    from scipy import sparse

    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 1.8, genes) * np.where(rng.random((TYPES, genes)) < 0.05, 6, 1)
    shares = np.cumsum(rates / rates.sum(axis=1, keepdims=True), axis=1)[:, :-1]
    types = rng.integers(TYPES, size=cells)
    rows = [
        np.unique(np.searchsorted(shares[kind], rng.random(READS_PER_CELL)), return_counts=True)
        for kind in types
    ]
    counts = sparse.csr_matrix(
        (
            np.concatenate([values for _, values in rows], dtype=np.float32),
            np.concatenate([columns for columns, _ in rows], dtype=np.int32),
            np.cumsum([0, *(len(columns) for columns, _ in rows)]),
        ),
        shape=(cells, genes),
    )
    obs = pd.DataFrame({"type": types}, index=[f"cell{row}" for row in range(cells)])
    var = pd.DataFrame(index=[f"gene{column}" for column in range(genes)])
    anndata.AnnData(counts, obs, var).write_h5ad(path)
    return counts.nnz


def measure(command: str, folder: Path) -> tuple[float, float, float, str]:
    """Wall seconds, CPU seconds, peak GB and the output of one command."""
    start = time.perf_counter()
    words = [sys.executable, "-m", "fedsc", *command.split()]
    process = subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"fedsc {command} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[5000, 50000])
    parser.add_argument("--genes", type=int, default=20000)
    arguments = parser.parse_args()
    design = f"--clusters {TYPES} --kind counts"
    commands = {
        "study init": f"{design} --trusted-server --features-from cells.h5ad --out study.yaml",
        "site prepare": "cells.h5ad --study study.yaml --name a --out a --label-column type",
        "server combine": "a/upload.h5 --study study.yaml --out server",
        "site apply": "a server/a.reply.h5 --out labels.csv",
    }
    for cells in arguments.cells:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # In another process, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                job = pool.submit(write_counts, folder / "cells.h5ad", cells, arguments.genes)
            print(f"{cells:,} cells × {arguments.genes:,} genes, {job.result():,} non-zeros")
            for command, rest in commands.items():
                wall, cpu, peak, output = measure(f"{command} {rest}", folder)
                print(
                    f"  {command:15} {wall:6.1f} s wall {cpu:6.1f} s CPU {peak:5.2f} GB", flush=True
                )
                if command == "site apply":
                    print(f"    {output.splitlines()[-1]}")
            print(f"  upload.h5 has {(folder / 'a/upload.h5').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
