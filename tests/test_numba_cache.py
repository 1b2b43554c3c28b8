"""A cache that cannot be read or written costs a compilation, not the job."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
from fedsc.numerics.jit import kernel

@kernel
def double(value):
    return 2 * value

print(double(21), "loaded" if double.stats.cache_hits else "compiled")
"""


@pytest.fixture
def call(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    places = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = [sys.executable, tmp_path / "script.py"]
    return lambda: subprocess.check_output(command, env=os.environ | places, text=True).strip()


def test_a_corrupt_cache_is_replaced(call, tmp_path):
    assert call() == "42 compiled"
    for ending in ("nbc", "nbi"):
        [file] = tmp_path.rglob(f"*.{ending}")
        os.truncate(file, file.stat().st_size // 2)
        assert call() == "42 compiled"
    assert call() == "42 loaded"


def test_an_unwritable_cache_is_done_without(call, tmp_path):
    # Permissions do not stop root. A file where a folder belongs, or the reverse, stops everyone.
    call()
    [index] = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()
    assert call() == "42 compiled"
    (tmp_path / "cache").rename(tmp_path / "aside")
    for folder in ("cache", "__pycache__"):
        (tmp_path / folder).touch()
    assert call() == "42 compiled"
