import shutil

import pytest
from workflow.workspace import Workspace, small_experiment


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if {"workspace", "finished"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _own_mlflow(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "my work")


@pytest.fixture(scope="session")
def _finished_once(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("finished"))
    space.configure(small_experiment())
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        space.run()
    return space


@pytest.fixture
def finished(_finished_once, tmp_path):
    """A copy of a folder in which the small experiment has run."""
    shutil.copytree(_finished_once.folder, tmp_path / "my copy")
    return Workspace(tmp_path / "my copy")
