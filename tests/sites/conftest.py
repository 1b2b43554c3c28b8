import shlex
import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from fedsc.cli.main import main
from fedsc.reporting import study_page
from fedsc.storage import untrusted


def site_frame(name, seed, each=30):
    """Records of three plain kinds. Kind k is high in the genes 4k to 4k + 3."""
    rng = np.random.default_rng(seed)
    kinds = np.repeat(np.arange(3), each)
    values = rng.poisson(np.where(np.arange(12) // 4 == kinds[:, None], 30, 4))
    frame = pd.DataFrame(values, columns=[f"g{gene}" for gene in range(12)])
    frame.insert(0, "id", [f"{name}-secret-{row}" for row in range(len(frame))])
    return frame.assign(kind=[f"kind {kind}" for kind in kinds])


@pytest.fixture(scope="session")
def finished_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    with chdir(folder):
        for seed, name in enumerate("abc"):
            site_frame(name, seed).to_csv(f"{name}.csv", index=False)
        for command in (
            "study init --clusters 3 --features-from a.csv --out study.yaml --kind signal "
            "--trusted-server",
            *(f"site prepare {n}.csv --study study.yaml --name {n} --out {n}" for n in "abc"),
            "server combine a/upload.h5 b/upload.h5 c/upload.h5 --study study.yaml --out server",
        ):
            assert main(command.split()) == 0
    return folder


@pytest.fixture
def fedsc(finished_study, tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of a study that has got as far as the replies; returns its text."""
    # Drawing and forking would take half of the time. `finished_study` is made with both.
    monkeypatch.setattr(study_page, "to_png", lambda figure: bytes(20))
    monkeypatch.setattr(untrusted, "_CAN_FORK", False)
    monkeypatch.chdir(shutil.copytree(finished_study, tmp_path / "study"))

    def run(command, fails=False):
        capsys.readouterr()
        status = main(shlex.split(command))
        text = "".join(capsys.readouterr())
        assert bool(status) == fails, text
        return text

    return run
