import subprocess
import sys

import h5py
import numpy as np
import pytest
from helpers import run_fedsc

from fedsc.datasets import records
from fedsc.errors import InputError
from fedsc.storage.batches import read_batch, write_batch
from fedsc.storage.hdf5 import read_file, write_file


def test_a_batch_comes_back_whole_and_shared_arrays_are_stored_once(tmp_path):
    shared = np.arange(20_000.0).reshape(100, 200)
    devices = {f"é{z}": {"own": np.ones((z, 3), np.float32), "shared": shared} for z in range(30)}
    devices["é1"]["rare"] = np.array(2)
    write_batch(tmp_path / "a.h5", "replies", devices, note="x")
    found, attributes = read_batch(tmp_path / "a.h5", "replies")
    np.testing.assert_equal(found, devices)
    assert found["é3"]["own"].dtype == np.float32
    assert attributes == {"fedsc_kind": "replies", "format_version": 1, "note": "x"}
    assert (tmp_path / "a.h5").stat().st_size < 2 * shared.nbytes


def test_wrong_files_are_named_with_their_cause(tmp_path):
    path = tmp_path / "a.h5"
    write_file(path, "upload", {"vectors": np.ones((50, 50))})
    with pytest.raises(InputError, match=r"a\.h5: is of the kind 'upload', but 'reply'"):
        read_file(path, "reply")
    whole = path.read_bytes()
    for content, cause in ((whole[:-100], "is truncated"), (b"hello", "not an HDF5 file")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=rf"a\.h5: .*{cause}"):
            read_file(path, "upload")
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 5
    with pytest.raises(InputError, match=r"format version 5.*up to 4; upgrade"):
        read_file(path, "upload")


@pytest.mark.parametrize(
    "write",
    [
        "write_file(path, 'data', {'x': np.ones(10**6)})",
        "with streaming_file(path, 'data') as file: file['x'] = np.ones(10**6)",
    ],
)
def test_a_full_disk_leaves_no_file_and_a_clear_error(tmp_path, write):
    script = (
        "import resource, pathlib, numpy as np; from fedsc.storage.hdf5 import *\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))\n"
        f"path = pathlib.Path('a.h5')\n{write}"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "a.h5: cannot be written" in done.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_inspect_lists_what_a_file_holds(tmp_path):
    write_file(tmp_path / "a.h5", "upload", {"vectors": np.ones((4, 9), np.float32)}, site="north")
    shown = run_fedsc("inspect", tmp_path / "a.h5").stdout
    assert all(text in shown for text in ("upload", "version 1", "north", "float32", "4 × 9"))
    missing = run_fedsc("inspect", tmp_path / "b.h5", check=False)
    assert missing.returncode == 1
    assert "b.h5: no such file" in missing.stderr


@pytest.mark.parametrize("layout", ["npz", "compressed", "fortran", "big-endian", "h5"])
def test_data_files_stream_back_the_same_records(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(records, "_CHUNK_BYTES", 500)
    points, labels = np.arange(700.0).reshape(100, 7), np.array([b"b", b"a"] * 50)
    path = tmp_path / "data.npz"
    if layout == "h5":
        with h5py.File(path, "w") as file:
            file.update(X=points, labels=labels)
    else:
        stored = {"fortran": np.asfortranarray(points), "big-endian": points.astype(">f8")}
        save = np.savez_compressed if layout == "compressed" else np.savez
        save(path, X=stored.get(layout, points), labels=labels)
    with records.open_records(path) as data:
        chunks = list(data.chunks())
    assert len(chunks) > 10
    np.testing.assert_array_equal(np.vstack(chunks), points)
    np.testing.assert_array_equal(data.labels, [1, 0] * 50)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.ones((3, 2)), "b": np.ones((3, 2))}, "holds 'a', 'b'.*`X`"),
        ({"X": np.ones((3, 2)), "y": np.ones(3)}, "has `y` but no `labels`"),
        ({"X": np.ones(3)}, r"`X` has shape \(3,\)"),
        ({"X": np.ones((3, 2)), "labels": np.ones(2)}, "one for each of 3 records"),
        ({"X": np.ones((2, 2)), "labels": np.array([1, np.nan])}, "`labels` holds NaN"),
        ({"X": np.ones((2, 2)), "labels": np.array([1, "a"], object)}, "Python objects"),
        ({"X": np.append(np.arange(30), [-99] * 4).reshape(-1, 2)}, "repeats -99 far outside"),
        ({"X": np.array([[1, 2], [3, np.inf]])}, "record 1 of `X` holds NaN or infinity"),
    ],
)
def test_bad_data_files_are_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "d.npz", **arrays)
    with (
        pytest.raises(InputError, match=rf"d\.npz: .*{message}"),
        records.open_records(tmp_path / "d.npz") as data,
    ):
        list(data.chunks())


@pytest.mark.parametrize("how", ["link", "virtual"])
def test_a_data_file_may_not_reach_into_others(tmp_path, how):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["X"] = np.ones((3, 2))
    with h5py.File(tmp_path / "d.h5", "w") as file:
        if how == "link":
            file["X"] = h5py.ExternalLink("other.h5", "X")
        else:
            layout = h5py.VirtualLayout((3, 2), float)
            layout[:] = h5py.VirtualSource("other.h5", "X", (3, 2))
            file.create_virtual_dataset("X", layout)
    with pytest.raises(InputError, match="`X` links"), records.open_records(tmp_path / "d.h5"):
        pass
