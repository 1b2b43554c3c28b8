"""What leaves a site."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fedsc.errors import InputError
from fedsc.federation.blur import FEW, FEWEST_VALUES, winsorised
from fedsc.federation.messages import Upload
from fedsc.federation.round import Round
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.sites.site.auditing import audit
from fedsc.sites.site.folder import SiteFolder
from fedsc.storage.hdf5 import read_file

INIT = "study init --clusters 3 --trusted-server --features-from a.csv --out study.yaml"
PREPARE = "site prepare a.csv --study study.yaml --name a --out new"


def uploaded(folder="new"):
    return read_file(Path(folder, "upload.h5"), None)[0]


def test_only_the_upload_is_public_and_the_account_covers_it(fedsc):
    text = fedsc(PREPARE)
    content = Path("new/upload.h5").read_bytes()
    assert sorted(path.name for path in Path("new").iterdir()) == ["private", "upload.h5"]
    assert Path("new/private").stat().st_mode & 0o777 == 0o700
    assert b"secret" not in content
    assert b"a.csv" not in content
    saved = Path("new/private/disclosure.txt").read_text("utf-8")
    assert saved in text
    assert hashlib.sha256(content).hexdigest() in saved
    assert f"groups of {uploaded()['sizes'].min()} to" in " ".join(saved.split())
    assert re.search("two_sided .* main directions", saved)
    for name, array in uploaded().items():
        assert re.search(rf"{name} +{' × '.join(map(str, array.shape))}  +\w", saved)
    assert "similarity of 0.9" in saved
    assert "similarity" not in fedsc("inspect new/upload.h5")


@pytest.mark.parametrize("kind", ["table", "counts"])
def test_the_values_that_the_server_sees_can_be_read_in_their_own_units(fedsc, kind):
    fedsc(f"{INIT} --kind {kind} --label-column kind")
    fedsc(PREPARE)
    fedsc("inspect new/upload.h5 --study study.yaml --values values.csv")
    values, records = pd.read_csv("values.csv"), pd.read_csv("a.csv").filter(regex="^g")
    assert list(values) == ["size", *records]
    assert values.pop("size").tolist() == uploaded()["sizes"].tolist()
    if kind == "counts":
        records = np.log1p(1e4 * records.div(records.sum(axis=1), axis=0))
    pieces = SiteFolder(Path("new")).latest().state["pieces"]
    errors = (values - records.groupby(pieces).mean()) / records.std()
    assert errors.abs().max(axis=None) < 0.6  # under five times the blur's 0.125
    assert "--study" in fedsc("inspect new/upload.h5 --values values.csv", fails=True)
    inspect = "inspect new/upload.h5 --study study.yaml --values b.csv"
    assert "not overwritten" in fedsc(inspect, fails=True)


def test_the_same_input_gives_the_same_bytes_and_changed_input_warns(fedsc):
    fedsc(PREPARE)
    first = Path("new/upload.h5").read_bytes()
    assert "compared" not in fedsc(PREPARE)
    assert Path("new/upload.h5").read_bytes() == first
    np.testing.assert_equal(uploaded(), uploaded("a"))  # another folder has another key
    assert first != Path("a/upload.h5").read_bytes()
    pd.read_csv("a.csv")[1:].to_csv("a.csv", index=False)
    assert "Two releases can be compared" in fedsc(PREPARE)


def test_the_higher_floor_wins(fedsc):
    fedsc(f"{INIT} --kind signal --min-cluster-size 3")
    assert "this site's limit of 10 applies" in fedsc(PREPARE)
    assert uploaded()["sizes"].min() >= 10
    fedsc(f"{PREPARE} --min-cluster-size 3")
    assert 3 <= uploaded()["sizes"].min() < 10
    fedsc(f"{INIT} --kind signal --min-cluster-size 25")
    fedsc(f"{PREPARE} --min-cluster-size 3")
    assert uploaded()["sizes"].min() >= 25


def test_nothing_goes_below_three(fedsc):
    assert "at least 3" in fedsc(f"{PREPARE} --min-cluster-size 2", fails=True)
    fedsc(f"{INIT} --method fed-sc")
    study = Path("study.yaml")
    study.write_text(study.read_text().replace("min_cluster_size: 10", "min_cluster_size: 1"))
    assert "study.yaml: min_cluster_size is 1" in fedsc(PREPARE, fails=True)
    assert not Path("new").exists()


@pytest.mark.parametrize("method", ["fed-sc-plus", "fed-sc", "k-fed"])
@pytest.mark.parametrize("few", ["donors", "distinct records"])
def test_a_site_with_too_few_sends_nothing(fedsc, method, few):
    frame = pd.read_csv("a.csv").assign(who=[f"p{row % 9}" for row in range(90)])
    if few == "distinct records":
        frame = pd.concat([frame[::10]] * 10).assign(id=range(90), who=range(90))
    kind = "--kind signal" if method == "fed-sc-plus" else ""
    fedsc(f"{INIT} --method {method} {kind}")
    frame.to_csv("a.csv", index=False)
    assert "its upload is empty" in fedsc(f"{PREPARE} --donor-column who")
    assert not any(array.any() for array in uploaded().values())


def test_a_method_that_breaks_the_floor_releases_nothing(fedsc, monkeypatch):
    summarize = Round.summarize

    def forgetting_donors(self, name, points, donors, secret):
        return summarize(self, name, points)

    monkeypatch.setattr(Round, "summarize", forgetting_donors)
    assert "nothing was written" in fedsc(f"{PREPARE} --donor-column kind", fails=True)
    assert not list(Path("new").rglob("*.h5"))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_audit_counts_and_measures_for_itself(form):
    points = np.random.default_rng(0).random((12, 40))
    pieces, six = np.arange(12) // 6, FedSCPlusSettings(min_cluster_size=6)
    means = Upload(vectors=points.reshape(2, 6, 40).mean(axis=1))
    found = audit(means, form(points), None, pieces, six)
    lengths = np.outer(np.linalg.norm(points, axis=1), np.linalg.norm(means["vectors"], axis=1))
    assert found.closeness == pytest.approx((points @ means["vectors"].T / lengths).max())
    shifted_records = Upload(vectors=points[[0, 6]] - 0.5)
    assert audit(shifted_records, form(points), None, pieces, six).closeness == pytest.approx(1)

    with pytest.raises(InputError):
        audit(Upload(vectors=points[:4], owners=np.array([0, 0, 0, 1])), points, None, pieces, six)
    points[1] = 2 * points[0]
    with pytest.raises(InputError, match="a group of 5"):
        audit(means, form(points), None, pieces, six)


def test_near_copies_are_pointed_out(fedsc):
    frame = pd.read_csv("a.csv")
    genes = frame.columns[1:-1]
    frame[genes] = frame[genes].to_numpy()[0] + np.random.default_rng(0).normal(0, 0.01, (90, 12))
    frame.to_csv("a.csv", index=False)
    assert "almost a single record" in fedsc(PREPARE)


@pytest.mark.parametrize(("floor", "remains"), [(FEWEST_VALUES, False), (FEWEST_VALUES - 1, True)])
def test_the_account_says_if_the_floor_lets_a_rare_feature_remain(fedsc, floor, remains):
    has_feature = np.arange(floor)[:, None] < FEW - 1
    assert winsorised(has_feature.astype(float)).any() == remains
    fedsc(f"{INIT.replace('study.yaml', 'low.yaml')} --kind signal --min-cluster-size {floor}")
    account = fedsc(f"{PREPARE.replace('study.yaml', 'low.yaml')} --min-cluster-size {floor}")
    assert ("such a feature may remain" in " ".join(account.split())) == remains
