import csv

import numpy as np
import pytest

from fedsc.errors import InputError
from fedsc.readers import site_names, write_labels


def test_ids_cannot_run_as_formulas(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1"]
    plain = ["007", "-5", "+1.5e3", "a,b", "a;=1", 'say "é"', "a=b"]
    count = len(risky + plain)
    path = tmp_path / "labels.csv"
    assert write_labels(path, risky + plain, np.arange(count) - 1, np.ones(count)) == len(risky)
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert (header, rows[0][1:]) == (["id", "cluster", "confidence"], ["-1", "1.000"])
    assert [row[0] for row in rows] == [f"'{name}" for name in risky] + plain


def test_sites_are_named_by_their_stems():
    paths = ["x/a.csv.gz", "b.v2.H5AD", "runs/pbmc/", "st. mary.xlsx"]
    assert site_names(paths) == ["a", "b.v2", "pbmc", "st. mary"]
    with pytest.raises(InputError, match=r"x/a\.csv and x/A\.npy would both be"):
        site_names(["x/a.csv", "x/A.npy"])


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["north/data.csv", "St Mary's/Data.xlsx", "west.csv"], ["north", "St Mary's", "west"]),
        (["a/outs/matrix", "b/outs/matrix"], ["a", "b"]),
        (["a/1/x.csv", "a/2/x.csv", "b/1/x.csv"], ["a-1", "a-2", "b-1"]),
        (["all/x.csv", "all/late/x.csv"], ["all", "late"]),
    ],
)
def test_files_of_one_name_take_their_folders_names(paths, names):
    assert site_names(paths) == names
