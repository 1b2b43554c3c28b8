"""The tutorials' own commands, run as a reader would."""

import json
import os
import re
import subprocess
from contextlib import chdir

import pandas as pd
import pytest
from helpers import ROOT

from fedsc import FedSCPlus
from fedsc.cli.main import main
from fedsc.readers.options import ReadOptions
from fedsc.sites.coordinator.example import SITES
from fedsc.storage.batches import read_batch

# A real shell runs the page. Its `fedsc` hands each command to this process, which is warm.
SHIM = """fedsc() {{
  (IFS=$'\\t'; echo "$PWD$IFS$*") >&{asks}
  read -r status <&{answers}
  return "$status"
}}
"""


def run_page(name, folder):
    page = (ROOT / "docs" / name).read_text("utf-8")
    (asked, asks), (answers, answered) = os.pipe(), os.pipe()
    script = SHIM.format(asks=asks, answers=answers)
    script += "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    with (
        subprocess.Popen(["bash", "-ec", script], cwd=folder, pass_fds=(asks, answers)) as shell,
        os.fdopen(asked) as commands,
        os.fdopen(answered, "w") as statuses,
    ):
        os.close(asks)
        os.close(answers)
        for line in commands:
            where, *words = line.rstrip("\n").split("\t")
            with chdir(where):
                print(main(words), file=statuses, flush=True)
    assert shell.returncode == 0


@pytest.mark.slow
def test_all_drivers_give_the_same_labels(tmp_path):
    run_page("sites-tutorial.md", tmp_path)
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


@pytest.mark.slow
def test_the_clinical_study_goes_from_exports_to_a_replication(tmp_path, capsys):
    run_page("clinical-tutorial.md", tmp_path)
    assert "Replication: yes" in capsys.readouterr().out
    assert json.loads((tmp_path / "server/verdict.json").read_text())["verdict"] == "clear"
    table = pd.read_csv(tmp_path / "server/table1.csv").query("cluster != 'all'")
    assert table.query("column == 'age'")["n"].sum() == 2000
    ventilated = table.query("column == 'ventilated' and level == 'yes'")["percent"]
    assert ventilated.tolist() == pytest.approx([4, 15, 38], abs=4)
    effects = pd.read_csv(tmp_path / "server/effects.csv").query("outcome == 'died'")
    crude, adjusted = (effects.query(f"model == '{model}'") for model in ("site", "adjusted"))
    made_with = [0.013 / 0.009, 0.045 / 0.009]
    assert crude["low"].iloc[0] > made_with[0]  # age confounds it
    assert adjusted["estimate"].tolist() == pytest.approx(made_with, rel=0.3)
    page = (ROOT / "docs/clinical-tutorial.md").read_text("utf-8")
    assert all(f"| {estimate:.1f} (" in page for estimate in effects["estimate"])
    for folder in ("server", "eastvale"):
        assert pd.read_csv(tmp_path / folder / "survival.csv")["cluster"].nunique() == 3
    assert "died=yes" not in pd.read_csv(tmp_path / "ashford/values.csv")
    assert len(pd.read_csv(tmp_path / "eastvale.labels.csv")) == 400


def test_every_reading_option_is_documented():
    page = (ROOT / "docs/site-files.md").read_text("utf-8")
    documented = set(re.findall(r"^\| `--([a-z-]+)[ `]", page, re.MULTILINE)) - {"preprocess"}
    assert documented == {name.replace("_", "-") for name in ReadOptions.model_fields}
