import shutil

import pytest

from fpsp_ray.tracking.server import open_client


@pytest.fixture(scope="session")
def blank(tmp_path_factory):
    """A new database, which takes MLflow seconds to make."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        open_client(folder := tmp_path_factory.mktemp("blank"))
    return folder / "mlflow.db"


@pytest.fixture
def workdir(blank, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "work").mkdir()
    shutil.copy(blank, tmp_path / "work")
    return tmp_path / "work"
