"""Preparing and combining again, also on a full disk or after a kill."""

import errno
import os
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from fedsc.storage.hdf5 import read_file, write_file

PREPARE = "site prepare a.csv --study study.yaml --name a --out a"
COMBINE = "server combine a/upload.h5 b/upload.h5 c/upload.h5 --study study.yaml --out server"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def failing(monkeypatch, name, call, error):
    """Make that call of a function in `os` fail. Returns a list that is empty until it has."""
    real, calls, failed = getattr(os, name), [], []

    def wrapper(*arguments, **options):
        calls.append(None)
        if len(calls) == call:
            failed.append(True)
            raise error
        return real(*arguments, **options)

    monkeypatch.setattr(os, name, wrapper)
    return failed


def test_the_reply_to_an_earlier_upload_still_applies(fedsc):
    fedsc("site apply a server/a.reply.h5 --out before.csv")
    pd.read_csv("a.csv")[5:].to_csv("a.csv", index=False)
    assert "earlier uploads still apply" in fedsc(PREPARE)
    fedsc("site predict a b.csv --out new.csv")
    fedsc("site apply a server/a.reply.h5 --out after.csv")
    assert Path("after.csv").read_bytes() == Path("before.csv").read_bytes()
    fedsc(COMBINE)
    assert "85 records" in fedsc("site apply a server/a.reply.h5 --out after.csv")


@pytest.mark.parametrize(
    ("name", "error"),
    [("fsync", OSError(errno.ENOSPC, "No space left")), ("replace", KeyboardInterrupt())],
)
def test_a_prepare_that_fails_at_any_point_loses_nothing(fedsc, monkeypatch, name, error):
    pd.read_csv("a.csv")[5:].to_csv("a.csv", index=False)
    before = contents("a")
    for call in range(1, 13 if name == "replace" else 10):
        for path in contents("a"):
            path.unlink()
        for path, content in before.items():
            path.write_bytes(content)
        with monkeypatch.context() as patch:
            assert not (failed := failing(patch, name, call, error))
            fedsc(PREPARE, fails=True)
        assert failed and Path("a/upload.h5").read_bytes() == before[Path("a/upload.h5")]
        assert "90 records" in fedsc("site apply a server/a.reply.h5 --out labels.csv")


def test_a_killed_runs_copy_of_the_records_is_removed(fedsc):
    before = contents("a")
    for left in ("private/.state.h5.1f.partial", "private/.next.partial/state.h5"):
        Path("a", left).parent.mkdir(exist_ok=True)
        Path("a", left).write_text("records")
    fedsc(PREPARE)
    assert contents("a") == before


def test_replies_of_two_combinations_never_lie_together(fedsc, monkeypatch):
    before = contents("server")
    for call in range(1, 13):  # six files are written, and then moved
        with monkeypatch.context() as patch:
            failing(patch, "replace", call, KeyboardInterrupt())
            fedsc(f"{COMBINE} --clusters 2", fails=True)
        now = contents("server")
        assert now == before if call <= 6 else not now.items() & before.items()


def test_an_upload_that_no_site_could_have_made_is_refused(fedsc):
    arrays, attributes = read_file(Path("c/upload.h5"), None)
    arrays["vectors"] = np.tile(arrays["vectors"][:1], (40_000, 1))
    arrays |= {"owners": np.zeros(40_000, "i4"), "sizes": np.array([10**6], "i4")}
    arrays |= {"links": np.zeros((1, 1), "u1"), "two_sided": np.ones(1, "u1")}
    write_file(Path("c/upload.h5"), attributes.pop("fedsc_kind"), arrays, **attributes)
    assert "c/upload.h5: a piece has 40,000 vectors" in fedsc(COMBINE, fails=True)


def test_a_study_of_version_1_is_finished_in_that_version(fedsc, request):
    stored = request.config.rootpath / "tests/stored/version-1"
    fedsc(f"site prepare {stored}/a.csv --study {stored}/study.yaml --name a --out late")
    uploads = f"late/upload.h5 {stored}/b.upload.h5 {stored}/c.upload.h5"
    assert "Verdict" in fedsc(f"server combine {uploads} --study {stored}/study.yaml --out out")
    assert "in 2 clusters" in fedsc("site apply late out/a.reply.h5 --out labels.csv")
    with h5py.File("late/upload.h5") as new, h5py.File(stored / "b.upload.h5") as old:
        assert list(new) == list(old)
    for path, version in (("late/upload.h5", 1), ("out/b.reply.h5", 1), ("a/upload.h5", 2)):
        assert read_file(Path(path), None)[1]["format_version"] == version
