"""CPU time and peak memory of `site prepare` as a site grows, on 30 features and 8 classes.

python -m benchmarks.speed.large_site [--records 20000 200000 1000000] [--kinds table signal]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.speed.sparse_site import measure


def write_records(path: Path, count: int) -> None:
    import numpy as np

    rng = np.random.default_rng(0)
    centres = 5 + rng.standard_normal((8, 30))
    np.save(path, centres[rng.integers(8, size=count)] + rng.standard_normal((count, 30)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[20_000, 200_000, 1_000_000])
    parser.add_argument("--kinds", nargs="+", default=["table", "signal"])
    arguments = parser.parse_args()
    for kind in arguments.kinds:
        first = None
        for count in arguments.records:
            with tempfile.TemporaryDirectory() as name:
                # In another process, since a child's peak memory starts from its parent's.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(write_records, Path(name, "a.npy"), count).result()
                design = f"--clusters 8 --kind {kind} --trusted-server --features-from a.npy"
                measure(f"study init {design} --out s.yaml", Path(name))
                prepare = "site prepare a.npy --study s.yaml --name a --out a"
                _, seconds, peak, _ = measure(prepare, Path(name))
            first = first or seconds
            print(f"{kind}, {count:,}: {seconds:.1f} s, {seconds / first:.1f}×, {peak:.2f} GB")


if __name__ == "__main__":
    main()
