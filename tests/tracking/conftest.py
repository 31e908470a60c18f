import shutil

import pytest


@pytest.fixture
def workdir(blank_mlflow, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "work").mkdir()
    shutil.copy(blank_mlflow / "mlflow.db", tmp_path / "work")
    return tmp_path / "work"
