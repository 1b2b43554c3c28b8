"""The verdict of `fedsc cluster` on simulated noise of each kind, and on the real sites."""

import io
import json
import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy.cases import chosen, shards, trials
from benchmarks.common import print_row
from fedsc.cli.main import main as fedsc
from fedsc.numerics.points import Array


def noise(kind: str, rng: np.random.Generator) -> list[Array]:
    """2 to 6 sites of 100 to 400 records, whose features are independent but not alike."""
    width = int(rng.integers(*{"counts": (200, 1000), "table": (6, 40)}.get(kind, (10, 200))))
    levels, units = rng.gamma(0.5, 2, width), 10 ** rng.uniform(-1, 3, width)

    def site(size: int) -> Array:
        normal = rng.standard_normal((size, width))
        if kind == "counts":  # cells differ in depth
            return rng.poisson(levels * rng.lognormal(0, 0.4, (size, 1)))
        if kind == "table":  # normal, yes-or-no and skewed columns
            return units * np.choose(np.arange(width) % 3, (normal + 3, normal > 0.3, 2**normal))
        return (
            normal * np.sqrt(levels + 0.2)
            if kind == "embedding"
            else levels + rng.random(normal.shape)
        )

    return [site(size) for size in rng.integers(100, 400, rng.integers(2, 7))]


def verdict(sites: Iterable[Array], clusters: int, flags: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for number, points in enumerate(sites):
            np.save(path := f"{folder}/site{number}.npy", points)
            paths.append(path)
        quiet = io.StringIO()
        with redirect_stdout(quiet), redirect_stderr(quiet):
            words = ["--clusters", str(clusters), "--out", folder, *flags.split()]
            if fedsc(["cluster", *paths, *words]):
                return "refused"
        return json.loads(Path(folder, "verdict.json").read_text())["verdict"]


def main() -> None:
    cases, seeds = chosen(__doc__, list(trials("real_sites")), 20)
    private = [(kind, "--epsilon 16") for kind in ("signal", "counts", "embedding")]
    with patch("fedsc.sites.server.findings.write_study_page"):
        for kind, flags in [
            *((k, "") for k in ("signal", "counts", "table", "embedding")),
            *private,
        ]:
            flags = f"--kind {kind} {flags}"
            found = (
                verdict(noise(kind, np.random.default_rng(s)), 2 + s % 4, flags) for s in seeds
            )
            print_row(f"noise, {flags}", dict(Counter(found)))
    for case in cases:
        data = shards(case, 0)
        print_row(case, verdict(data.devices.values(), data.classes, f"--kind {data.kind}"))


if __name__ == "__main__":
    main()
