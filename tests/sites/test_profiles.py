"""Table 1 against pandas, and what a profile must not give away."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fedsc.cli.main import main
from fedsc.federation.round import Round
from fedsc.reporting.table1 import Summary
from fedsc.sites.profiles.describing import without_small
from fedsc.storage.hdf5 import read_file, write_file

COLUMNS = """name,role,type,levels,unit,low,high,missing,transform
id,id,,,,,,,
age,feature,number,,years,0,110,,
pulse,feature,number,,<i>/min,20,220,,
creatinine,feature,number,,mg/dL,0.05,20,-99,log
smoker,feature,category,never|once|=now,,,,,
died,outcome,category,no|yes,,,,,
days,outcome,number,,,0,60,,
"""
DESIGN = "--kind table --clusters 2 --columns columns.csv"
POOL = "server profile a.h5 b.h5 c.h5 --study study.yaml --out server"


def patients(seed, size=600):
    rng = np.random.default_rng(seed)
    old = rng.random(size) < 0.4
    frame = {
        "id": [f"secret-{row}" for row in range(size)],
        "age": rng.normal(np.where(old, 80, 35), 6).round(1),
        "pulse": rng.normal(np.where(old, 110, 70), 8).round(1),
        "creatinine": rng.lognormal(np.where(old, 1, -0.3), 0.3).round(3),
        "smoker": rng.choice(["never", "once", "=now"], size, p=[0.6, 0.3, 0.1]),
        "died": np.where(rng.random(size) < np.where(old, 0.3, 0.05), "yes", "no"),
        "days": rng.gamma(4, np.where(old, 3, 1)).round(2),
    }
    return pd.DataFrame(frame).mask(lambda f: rng.random(f.shape) < [0, 0, 0, 0.1, 0.05, 0.05, 0.1])


def steps(privacy="--trusted-server"):
    yield f"study init {DESIGN} {privacy} --out study.yaml"
    yield from (f"site prepare {n}.csv --study study.yaml --name {n} --out {n}" for n in "abc")
    yield "server combine a/upload.h5 b/upload.h5 c/upload.h5 --study study.yaml --out server"
    for name in "abc":
        yield f"site apply {name} server/{name}.reply.h5 --out {name}.labels.csv"
        yield f"site profile {name} --out {name}.h5"
    yield POOL


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("patients")):
        Path("columns.csv").write_text(COLUMNS)
        for seed, name in enumerate("abc"):
            patients(seed).to_csv(f"{name}.csv", index=False)
        assert not any(main(step.split()) for step in steps())
    return folder


def again(fedsc, *privacy):
    for name in ("a", "b", "c", "server"):
        shutil.rmtree(name)
    return "".join(map(fedsc, steps(*privacy)))


def labelled():
    frames = [
        pd.read_csv(f"{n}.csv").assign(site=n, cluster=pd.read_csv(f"{n}.labels.csv")["cluster"])
        for n in "abc"
    ]
    return pd.concat(frames).astype({"cluster": str})


def groups():
    records = labelled()
    return {"all": records, **dict(list(records.groupby("cluster")))}


def read(name):
    return pd.read_csv(f"server/{name}.csv", dtype={"cluster": str})


def test_table_1_agrees_with_pandas_on_the_pooled_records(fedsc):
    table, records = read("table1"), groups()
    assert ",".join(table) == "cluster,column,level,n,missing,mean,sd,percent"
    assert len(table) == 3 * 9
    for row in table.itertuples():
        values = records[row.cluster][row.column]
        assert row.missing == pytest.approx(values.isna().sum(), abs=7)
        if pd.isna(row.level):
            assert row.n + row.missing == len(values)
            assert row.mean == pytest.approx(values.mean(), abs=0.015 * values.std())
            assert row.sd == pytest.approx(values.std(), rel=0.02)
        else:
            share = values.value_counts(normalize=True)[row.level.lstrip("'")]
            assert row.percent == pytest.approx(100 * share, abs=1)
    assert "'=now" in set(table["level"])
    sizes = read("table1-sizes").query("site != 'all'").set_index(["cluster", "site"])["n"]
    assert sizes.to_dict() == labelled().groupby(["cluster", "site"]).size().to_dict()


def test_outcomes_have_their_intervals_pooled_and_by_site(fedsc):
    outcomes, records = read("table1-outcomes").query("level != 'no'"), groups()
    assert len(outcomes) == 2 * 3 * 4
    for row in outcomes.itertuples():
        own = records[row.cluster].dropna(subset=row.column)
        own = own if row.site == "all" else own[own["site"] == row.site]
        if row.column == "days":
            expected = np.array(stats.ttest_1samp(own["days"], 0).confidence_interval())
        else:
            test = stats.binomtest((own["died"] == "yes").sum(), len(own))
            expected = 100 * np.array(test.proportion_ci(method="wilson"))
        assert [row.low, row.high] == pytest.approx(expected, abs=0.2 * np.ptp(expected))


def test_the_statistics_are_exact_without_the_blur():
    rng = np.random.default_rng(0)
    cells = [[1e9 + rng.normal(mean, 2, size) for size in (20, 50)] for mean in (0, 3, 4)]
    parts = (np.array([list(map(f, row)) for row in cells]) for f in (len, np.mean, np.var))
    summary = Summary.of(*parts, 0, 0).over_sites()
    own, rest = np.concatenate(cells[0]), np.concatenate(cells[1] + cells[2])
    difference = (own.mean() - rest.mean()) / np.sqrt((own.var(ddof=1) + rest.var(ddof=1)) / 2)
    assert summary.differences()[0] == pytest.approx(difference, rel=1e-5)
    interval = stats.ttest_1samp(own, 0).confidence_interval()
    assert np.array(summary.estimates(False))[1:, 0] == pytest.approx(interval, abs=1e-5, rel=0)
    rate = Summary.of(np.array([[40]]), np.array([[0.25]]), np.array([[0.1875]]), 0, 0)
    wilson = stats.binomtest(10, 40).proportion_ci(method="wilson")
    assert np.ravel(rate.estimates(True))[1:] / 100 == pytest.approx(wilson)


def test_rounding_leaves_no_small_count_and_no_bias():
    rng = np.random.default_rng(0)
    for _ in range(500):
        counts = rng.poisson(rng.choice([0.5, 3, 8]), rng.integers(1, 7))
        shown = without_small(counts, counts.sum(), rng, noise=1)
        assert ((shown == 0) | (shown >= 5)).all()
        assert shown.sum() == counts.sum() * (counts.sum() >= 5)
        assert not shown[counts == 0].any()
    counts = np.array([1, 4, 0, 9, 50])
    shown = [without_small(counts, 64, rng, noise=1) for _ in range(2000)]
    assert np.mean(shown, axis=0) == pytest.approx(counts, abs=0.2)


@pytest.mark.slow
def test_a_small_cluster_a_rare_level_and_a_lone_value_do_not_show(fedsc):
    frame = pd.read_csv("a.csv")
    frame = pd.concat([frame[frame["age"] < 55], frame[frame["age"] > 70][:3]])
    frame["died"] = ["yes"] * 2 + ["no"] * (len(frame) - 2)
    frame["days"] = [59] + [0] * (len(frame) - 1)
    frame.to_csv("a.csv", index=False)
    again(fedsc)
    assert 3 in pd.read_csv("a.labels.csv")["cluster"].value_counts().tolist()
    profile = read_file(Path("a.h5"), None)[0]
    assert not np.isin([*profile["sizes"], *profile["counts"].flat], range(1, 5)).any()
    assert profile["sizes"].sum() == len(frame)  # which the upload has told already
    assert not profile["means"][profile["sizes"].argmin()].any()
    fedsc("inspect a.h5 --study study.yaml --values values.csv")
    assert pd.read_csv("values.csv").query("column == 'days'")["mean"].max() == 0


@pytest.mark.slow
def test_two_profiles_that_differ_by_a_record_do_not_give_it(fedsc):
    def total(path):  # as if the true counts were known
        return read_file(Path(path), None)[0]["means"][:, -1] @ counts

    counts = labelled().query("site == 'a'").groupby("cluster")["days"].count().to_numpy()
    fedsc("site prepare a.csv --study study.yaml --name a --out a")  # from this copy
    assert "compared" not in fedsc("site profile a --out same.h5")
    assert Path("same.h5").read_bytes() == Path("a.h5").read_bytes()
    frame, errors = pd.read_csv("a.csv"), []
    for row in frame["days"].dropna().index[:6]:  # a corrected outcome needs no new upload
        frame.assign(days=frame["days"].mask(frame.index == row, 5)).to_csv("a.csv", index=False)
        assert "Two releases can be compared" in fedsc("site profile a --out new.h5")
        errors.append(total("a.h5") - total("new.h5") - (frame["days"][row] - 5))
    assert np.std(errors) > 0.3 * frame["days"].std()


def test_a_profile_has_an_account_and_nothing_of_a_record(fedsc):
    text, saved = fedsc("site profile a --out a.h5"), Path("a/private/profile-disclosure.txt")
    assert saved.read_text("utf-8") in text
    assert "outcomes 'died', 'days'" in " ".join(text.split())
    assert all(f"\n  {name} " in text for name in read_file(Path("a.h5"), None)[0])
    assert b"secret" not in Path("a.h5").read_bytes()
    assert "not overwritten" in fedsc("site profile a --out a/upload.h5", fails=True)
    assert "no such guarantee" in fedsc("site profile a --out a.h5 --epsilon 1", fails=True)


@pytest.mark.slow
def test_profiles_that_do_not_belong_together_are_refused(fedsc):
    assert "an upload, not a profile" in fedsc(POOL.replace("c.h5", "c/upload.h5"), fails=True)
    arrays, about = read_file(Path("c.h5"), None)
    arrays["counts"] = arrays["counts"][:, 1:]
    write_file(Path("bad.h5"), about.pop("fedsc_kind"), arrays, **about)
    assert "bad.h5: its arrays do not fit" in fedsc(POOL.replace("c.h5", "bad.h5"), fails=True)

    fedsc("server combine a/upload.h5 b/upload.h5 --study study.yaml --out server")
    assert not Path("server/table1.csv").exists()
    assert "results of another combination" in fedsc(POOL, fails=True)
    fedsc("site apply a server/a.reply.h5 --out a.labels.csv")
    fedsc("site profile a --out a.h5")
    assert "different combinations" in fedsc(POOL, fails=True)


def test_a_missing_site_is_named(fedsc):
    assert "no profile of 'b'" in fedsc("server profile a.h5 c.h5 --study study.yaml --out other")
    assert "no profile of &#39;b&#39;" in Path("other/table1.html").read_text("utf-8")


@pytest.mark.slow
def test_cluster_gives_the_same_table_and_the_true_sizes(fedsc):
    fedsc(f"cluster a.csv b.csv c.csv {DESIGN} --out all")
    for name in ("table1.csv", "table1-sizes.csv", "table1-outcomes.csv", "table1.html"):
        assert Path("all", name).read_bytes() == Path("server", name).read_bytes()
    sizes = re.findall(r"<strong>(\d+)</strong>", Path("all/report.html").read_text("utf-8"))
    assert list(map(int, sizes)) == labelled().groupby("cluster").size().tolist()


def test_the_page_leads_with_the_verdict_and_users_text_stays_text(fedsc):
    page = Path("server/table1.html").read_text("utf-8")
    verdict = json.loads(Path("server/verdict.json").read_text())
    order = [verdict["meaning"], "Table 1.", "sets each cluster apart", "Outcomes"]
    assert sorted(order, key=page.index) == order
    assert "pulse, &lt;i&gt;/min" in page
    assert not re.search("secret|https?:|<script", page)
    age = groups()["all"]["age"]
    assert f"{age.mean():.0f} ({age.std():.0f})" in page


@pytest.mark.slow
def test_under_epsilon_a_profile_is_a_release_in_the_ledger(fedsc, monkeypatch):
    def spent():
        ledger = pd.read_csv("a/private/releases.tsv", sep="\t")
        return list(zip(ledger["file"], ledger["epsilon"], strict=True))

    assert "together spend ε = 16 " in " ".join(again(fedsc, "--epsilon 8").split())
    records = groups()
    for row in read("table1").query("column == 'age'").itertuples():
        assert row.mean == pytest.approx(records[row.cluster]["age"].mean(), abs=3)
        assert row.sd == pytest.approx(records[row.cluster]["age"].std(), rel=0.4)
        assert row.n == pytest.approx(len(records[row.cluster]), abs=40)

    pd.read_csv("a.csv")[::-1].to_csv("a.csv", index=False)
    assert "spent nothing" in fedsc("site profile a --out same.h5")
    assert Path("same.h5").read_bytes() == Path("a.h5").read_bytes()
    fedsc("site prepare a.csv --study study.yaml --name a --out a --max-epsilon 17")
    assert "16 is spent" in fedsc("site profile a --out new.h5 --epsilon 2", fails=True)
    assert not Path("new.h5").exists()

    # Labels that depend on other records must not reach it.
    monkeypatch.setattr(Round, "relabel", lambda *_: (np.zeros(600, int), np.ones(600)))
    fedsc("site profile a --out new.h5 --epsilon 1")
    assert read_file(Path("new.h5"), None)[0]["sizes"].min() > 100
    assert spent() == [("upload", 8), ("profile", 8), ("profile", 1)]
