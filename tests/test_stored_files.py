"""Files as each released format version wrote them, from made-up data. Never regenerate them."""

import csv
import shutil

import pandas as pd
import pytest
from helpers import ROOT

from fedsc.cli.main import main
from fedsc.storage.batches import read_batch
from fedsc.storage.hdf5 import read_file
from fedsc.sweep.score_files import Scores

pytestmark = pytest.mark.filterwarnings("ignore::fedsc.errors.FedSCWarning")


@pytest.fixture(params=["version-1", "version-2", "version-2/noisy", "version-3"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored" / request.param, tmp_path / "stored"))
    return tmp_path / "stored"


def clusters(path):
    with path.open() as file:
        return [(row["id"], row["cluster"]) for row in csv.DictReader(file)]


def fedsc(command):
    assert main(command.split()) == 0


def test_a_sites_state_and_reply_still_give_its_labels(stored):
    fedsc("site apply a a.reply.h5 --out again.csv")
    fedsc("site predict a a.csv --label-column kind --out new.csv")
    expected = clusters(stored / "labels.csv")
    assert clusters(stored / "again.csv") == clusters(stored / "new.csv") == expected


def test_the_study_and_its_uploads_still_combine(stored):
    fedsc("server combine a/upload.h5 b.upload.h5 c.upload.h5 --study study.yaml --out replies")
    fedsc("site apply a replies/a.reply.h5 --out again.csv")
    found = [cluster for _, cluster in clusters(stored / "again.csv")]
    assert found[0] != found[-1]
    assert found == [found[0]] * 24 + [found[-1]] * 24


@pytest.mark.slow
def test_a_late_site_joins_in_the_present_format(stored):
    fedsc("site prepare a.csv --study study.yaml --label-column kind --name late --out late")
    fedsc("server combine late/upload.h5 b.upload.h5 c.upload.h5 --study study.yaml --out replies")
    fedsc("site apply late replies/late.reply.h5 --out again.csv")
    found = [cluster for _, cluster in clusters(stored / "again.csv")]
    assert found == [found[0]] * 24 + [found[-1]] * 24 != [found[0]] * 48
    for name in ("late/upload.h5", "late/private/state.h5", "replies/b.reply.h5"):
        assert read_file(stored / name, None)[1]["format_version"] == 3


@pytest.mark.parametrize("stored", ["version-2/noisy"], indirect=True)
def test_a_ledger_still_knows_its_records_and_its_limit(stored):
    before = (stored / "a/upload.h5").read_bytes()
    prepare = "site prepare a.csv --study study.yaml --label-column kind --out a --name"
    fedsc(f"{prepare} a")
    assert (stored / "a/upload.h5").read_bytes() == before
    assert main(f"{prepare} other".split()) == 1


def test_a_reply_of_any_version_leads_to_a_table_1(stored):
    fedsc("site apply a a.reply.h5 --out again.csv")
    (stored / "a/private/max-epsilon.txt").unlink(missing_ok=True)
    fedsc("site profile a --out new.h5")
    fedsc("server profile new.h5 --study study.yaml --out table")
    sizes = pd.read_csv("table/table1-sizes.csv").query("site == 'a' and n > 0")["n"]
    assert sizes.tolist() == pytest.approx([24, 24], abs=2)


@pytest.mark.parametrize("stored", ["version-3"], indirect=True)
def test_profiles_and_a_model_still_give_their_table_and_labels(stored):
    fedsc("server profile a.profile.h5 b.profile.h5 c.profile.h5 --study study.yaml --out table")
    pd.testing.assert_frame_equal(pd.read_csv("table/table1.csv"), pd.read_csv("table1.csv"))
    fedsc("predict model.h5 a.csv --out new.csv")
    assert clusters(stored / "new.csv") == clusters(stored / "labels.csv")


@pytest.mark.parametrize("stored", ["version-1"], indirect=True)  # later versions left these alone
def test_labels_and_scores_still_open(stored):
    devices, _ = read_batch(stored / "labels.h5", "labels")
    scores = Scores.read(stored / "scores.json")
    assert [len(device["labels"]) for device in devices.values()] == [16] * 6
    assert (scores.status, scores.metrics["points"]) == ("done", 96)
    assert scores.labels_bytes == (stored / "labels.h5").stat().st_size
