"""The tutorial's own commands, run as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
from helpers import ROOT

from fedsc import FedSCPlus
from fedsc.readers.options import ReadOptions
from fedsc.sites.coordinator.example import SITES
from fedsc.storage.batches import read_batch


def test_all_drivers_give_the_same_labels(tmp_path):
    tutorial = (ROOT / "docs/sites-tutorial.md").read_text("utf-8")
    script = "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr

    trial = pd.read_csv(tmp_path / "results/metrics.tsv", sep="\t").iloc[0]
    workflow = read_batch(tmp_path / trial["folder"] / "labels.h5", "labels")[0]
    records = {s: pd.read_csv(tmp_path / f"example/{s}.csv", dtype={"id": str}) for s in SITES}
    pixels = {site: frame.filter(like="pixel").to_numpy() for site, frame in records.items()}
    python = FedSCPlus(n_clusters=10, random_state=0).fit_predict(pixels)
    for site in SITES:
        path = tmp_path / site / "labels.csv"
        labels = pd.read_csv(path, dtype={"id": str})
        assert labels["id"].equals(records[site]["id"])
        assert path.read_bytes() == (tmp_path / f"together/{site}.labels.csv").read_bytes()
        assert labels["cluster"].tolist() == workflow[site]["labels"].tolist()
        assert labels["cluster"].tolist() == python[site].tolist()
    assert trial["acc"] > 70
    assert len(pd.read_csv(tmp_path / "north/new-labels.csv")) == 100


def test_every_reading_option_is_documented():
    page = (ROOT / "docs/site-files.md").read_text("utf-8")
    documented = set(re.findall(r"^\| `--([a-z-]+)[ `]", page, re.MULTILINE)) - {"preprocess"}
    assert documented == {name.replace("_", "-") for name in ReadOptions.model_fields}
