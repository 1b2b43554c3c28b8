"""A study with noise: the ledger, the site's limit and the account."""

import hashlib
import os
import shutil
import warnings
from itertools import count
from pathlib import Path
from threading import Thread
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from fedsc.cli.main import main
from fedsc.evaluation.scores import accuracy
from fedsc.federation.messages import Upload
from fedsc.federation.round import Round
from fedsc.sites.site.folder import SiteFolder
from fedsc.sites.site.ledger import Ledger

BARE = "study init --clusters 3 --features-from a.csv --out study.yaml"
INIT = f"{BARE} --kind signal"
PREPARE = "site prepare a.csv --study study.yaml --name a --out new"


@pytest.fixture(autouse=True)
def larger_sites(fedsc):
    for name in "abc":
        frame = pd.concat([pd.read_csv(f"{name}.csv")] * 12)
        frame.assign(id=[f"r{n}" for n in range(len(frame))]).to_csv(f"{name}.csv", index=False)
    fedsc(f"{INIT} --epsilon 4")


def uploaded(folder="new"):
    return Path(folder, "upload.h5").read_bytes()


def spent():
    return pd.read_csv("new/private/releases.tsv", sep="\t")["epsilon"].tolist()


@pytest.mark.slow
def test_the_same_records_spend_nothing_in_any_order_or_format(fedsc, monkeypatch):
    # Each upload gets fresh noise, but seeded: about one real draw in a hundred merges two kinds.
    fresh = map(np.random.default_rng, count())
    monkeypatch.setattr("fedsc.federation.round.SecretRandomness", fresh.__next__)
    assert "ε = 4 and δ = 1e-06" in " ".join(fedsc(PREPARE).split())
    first = uploaded()
    Path("new/upload.h5").unlink()
    shuffled = pd.read_csv("a.csv").sample(frac=1, random_state=0)
    shuffled.to_parquet("a.parquet", index=False)
    assert "spent nothing" in fedsc(PREPARE.replace("a.csv", "a.parquet") + " --max-epsilon 4")
    assert (uploaded(), spent()) == (first, [4])

    for name in "abc":
        fedsc(f"site prepare {name}.csv --study study.yaml --name {name} --out own-{name}")
    assert uploaded("own-a") != first
    fedsc("server combine new/upload.h5 own-b/upload.h5 own-c/upload.h5 --study study.yaml --out s")
    fedsc("site apply new s/a.reply.h5 --out labels.csv")
    labels = pd.read_csv("labels.csv")
    assert labels["id"].tolist() == shuffled["id"].tolist()
    assert accuracy(shuffled["kind"].to_numpy(), labels["cluster"].to_numpy()) > 90


def test_new_records_spend_more_up_to_a_limit_that_the_folder_remembers(fedsc):
    original = shutil.copy("a.csv", "original.csv")
    fedsc(f"{PREPARE} --max-epsilon 9")
    first = uploaded()
    pd.read_csv(original)[1:].to_csv("a.csv", index=False)
    assert "spend ε = 8 " in " ".join(fedsc(PREPARE).split())
    second = uploaded()
    pd.read_csv(original)[2:].to_csv("a.csv", index=False)
    assert "8 is spent" in fedsc(PREPARE, fails=True)
    assert (uploaded(), spent()) == (second, [4, 4])
    shutil.copy(original, "a.csv")
    fedsc(PREPARE)
    assert (uploaded(), spent()) == (first, [4, 4])


@pytest.mark.parametrize("design", ["--epsilon 5", "--epsilon 1 --delta 0.5", "--trusted-server"])
def test_no_study_raises_the_limit(fedsc, design):
    fedsc(f"{INIT} {design}")
    assert "limit is ε = 4 " in fedsc(f"{PREPARE} --max-epsilon 4", fails=True)
    assert not Path("new/upload.h5").exists()


@pytest.mark.slow
def test_a_run_that_is_stopped_at_any_point_pays_only_once(fedsc, monkeypatch):
    replace = os.replace
    for allowed in range(7):
        shutil.rmtree("new", ignore_errors=True)
        calls = iter([replace] * allowed + [Mock(side_effect=KeyboardInterrupt)] + [replace] * 9)
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", lambda *paths, calls=calls: next(calls)(*paths))
            fedsc(PREPARE, fails=True)
        assert [path.name for path in Path("new").iterdir()] == ["private"]
        fedsc(PREPARE)
        assert spent() == [4]


@pytest.mark.slow
def test_the_account_does_not_overstate(fedsc):
    fedsc(PREPARE)
    pd.read_csv("a.csv").assign(who=np.arange(1080) // 2).to_csv("a.csv", index=False)
    assert "holds for neither" in " ".join(fedsc(f"{PREPARE} --donor-column who").split())
    fedsc(f"{INIT} --epsilon 1 --delta 0.9")
    assert "warning: the study's ε = 1 with δ = 0.9 promises little" in fedsc(PREPARE)


def test_a_study_cannot_make_the_columns_the_records(fedsc):
    Path("ids.csv").write_text("r0,r1,r2\n")
    fedsc(
        "study init --kind signal --clusters 3 --features-from ids.csv --epsilon 4 --out study.yaml"
    )
    pd.read_csv("a.csv").drop(columns="kind").to_csv("a.csv", index=False)
    assert "--features-in-rows" in fedsc(PREPARE, fails=True)


def test_a_damaged_ledger_is_not_taken_for_an_empty_one(fedsc):
    fedsc(PREPARE)
    ledger = Path("new/private/releases.tsv")
    ledger.write_text(ledger.read_text().replace("\t4.0\t", "\tfour\t"))
    assert "releases.tsv: is damaged" in fedsc(PREPARE, fails=True)


def test_sites_that_are_too_small_are_warned_and_then_stopped_before_they_spend(fedsc):
    assert "too few" not in fedsc(f"{PREPARE} --dry-run")
    promise = fedsc(f"{INIT} --epsilon 8")
    assert "83 records, or donors, to take part" in promise and "1,328" in promise
    assert "close to" not in promise
    assert "3 donors are too few" in fedsc(f"{PREPARE} --dry-run --donor-column kind")
    assert "1,080 records are too few" in fedsc(f"{INIT} --epsilon 0.1")
    assert not Path("new").exists()
    assert "too small for ε = 0.1" in fedsc(PREPARE, fails=True)
    assert not list(Path("new").rglob("*.h5"))
    assert not Path("new/private/releases.tsv").exists()


def test_only_the_noisy_size_decides_who_takes_part_and_only_once(fedsc, monkeypatch):
    summarize = Round.summarize

    def unlucky(*arguments):
        state, upload = summarize(*arguments)
        return state, Upload(upload, sizes=np.full_like(upload["sizes"], 1))

    with monkeypatch.context() as patch:
        patch.setattr(Round, "summarize", unlucky)
        assert "too small" in fedsc(PREPARE, fails=True)
    assert "too small" in fedsc(PREPARE, fails=True)
    assert "too small" in fedsc(PREPARE.replace("--name a", "--name other"), fails=True)
    assert "too small" in fedsc(f"{PREPARE} --min-cluster-size 11", fails=True)
    fedsc(f"{INIT} --epsilon 4 --seed 1")
    assert "too small" in fedsc(PREPARE, fails=True)
    fedsc(f"{INIT} --epsilon 8")
    fedsc(PREPARE)


@pytest.mark.slow
def test_a_prepare_waits_for_one_that_is_under_way(fedsc, monkeypatch):
    pd.read_csv("a.csv")[1:].to_csv("b.csv", index=False)
    second = Thread(target=main, args=[PREPARE.replace("a.csv", "b.csv").split()])
    add, waited = Ledger.add, []

    def add_after_the_second_has_had_its_chance(ledger, release):
        if not second.ident:
            second.start()
            second.join(1)
            waited.append(second.is_alive())
        add(ledger, release)

    monkeypatch.setattr(Ledger, "add", add_after_the_second_has_had_its_chance)
    with warnings.catch_warnings():  # which two threads would leave in disorder
        fedsc(PREPARE)
        second.join()
    assert waited == [True]
    listed = pd.read_csv("new/private/releases.tsv", sep="\t")["upload"].tolist()
    assert listed[1:] == [hashlib.sha256(uploaded()).hexdigest()]


def test_a_table_takes_its_bounds_by_name_and_fills_gaps_from_them(fedsc):
    table = f"{INIT} --epsilon 4 --kind table"
    assert "low and high in --columns FILE" in fedsc(table, fails=True)
    table = table.replace("--features-from a.csv", "--columns columns.csv")
    rows = [f"g{gene},0,{60.1 + gene}\n" for gene in range(12)]
    Path("columns.csv").write_text("name,low,high\n" + "".join(rows[:-1]) + "g11\n")
    assert "none for 'g11'" in fedsc(table, fails=True)
    Path("columns.csv").write_text("name,low,high\n" + "".join(rows))
    fedsc(table)
    frame = pd.read_csv("a.csv")
    frame.assign(g5=np.where(frame.index == 3, np.nan, frame["g5"])).to_csv("a.csv", index=False)
    fedsc(f"{PREPARE} --missing mean")
    assert SiteFolder(Path("new")).latest().table.points[3, 5] == pytest.approx(32.55)


@pytest.mark.parametrize(
    "design", ["--epsilon 1 --method fed-sc", "--delta 1e-9 --kind signal --trusted-server"]
)
def test_a_design_that_would_give_no_guarantee_is_refused(fedsc, design):
    assert "error: --" in fedsc(f"{BARE} {design}", fails=True)
