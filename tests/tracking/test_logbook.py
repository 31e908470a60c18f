"""Against real MLflow: the embedded database, and a server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

from fpsp_ray.errors import UserError
from fpsp_ray.tracking.entries import Entry
from fpsp_ray.tracking.logbook import Logbook
from fpsp_ray.tracking.server import SWITCHES, open_client


def entry(key):
    viewers = [{"CC": cc, "Sim": 0.5, "KLdiv": 1.0, "fallback": cc > 0.5, "neighbours": None} for cc in (0.75, 0.25)]
    return Entry(key, f"{key}'); --", {"tau": 0.7, "fold": None}, {"case": "<b>"}, {3: "=1+1", 12: "a@b (2)"}, viewers)


def log(workdir, name, keys):
    with Logbook(workdir, name) as logbook:
        logbook.add(keys, entry)
        logbook.wait()
    return logbook


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    open_client(folder := tmp_path_factory.mktemp("blank"))
    return folder / "mlflow.db"


@pytest.fixture
def workdir(blank, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(tmp_path)
    shutil.copy(blank, tmp_path)
    return tmp_path


def test_the_embedded_writer_leaves_what_mlflows_own_client_does(workdir, monkeypatch):
    ours = log(workdir, "ours", "a")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workdir}/mlflow.db")
    theirs, client = log(workdir, "theirs", "a"), open_client(workdir)

    def seen(logbook):
        (run,) = client.search_runs([str(logbook.experiment.id)], "metrics.CC > 0.4 and params.tau = '0.7'")
        history = [(point.step, point.value) for point in client.get_metric_history(run.info.run_id, "by_subject/CC")]
        table = client.load_table(run.info.experiment_id, "subjects.json").to_dict()
        return run.data.to_dictionary(), run.info.run_name, run.info.status, history, table

    assert seen(ours) == seen(theirs)
    assert seen(ours)[0]["metrics"]["CC"] == 0.5 and seen(ours)[3] == [(3, 0.75), (12, 0.25)]
    assert seen(ours)[4]["subject"] == {0: "=1+1", 1: "a@b (2)"}


def test_a_deleted_run_is_logged_again_and_a_deleted_experiment_is_refused(workdir):
    first, client = log(workdir, "mine", "ab"), open_client(workdir)
    client.delete_run(first.logged["a"])
    assert (first.added, log(workdir, "mine", "ab").added, log(workdir, "mine", "ab").added) == (2, 1, 0)
    assert [log(workdir, "Default", "a").added for _ in range(2)] == [1, 0]
    client.delete_experiment(str(first.experiment.id))
    with pytest.raises(UserError, match="was deleted"):
        Logbook(workdir, "mine")


@contextmanager
def server(workdir, port):
    options = ["--backend-store-uri", f"sqlite:///{workdir}/mlflow.db", "--port", str(port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", *options]
    process = subprocess.Popen(command, env=os.environ | SWITCHES, start_new_session=True)
    try:
        for _ in range(600):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_after_a_server_dies_midway_the_rest_is_logged_and_nothing_is_left_running(workdir, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hush@127.0.0.1:{port}")
    with server(workdir, port):
        logbook = Logbook(workdir, "mine")
        logbook.add("a", entry)
        logbook.wait()
        logbook.experiment.client.create_run(logbook.experiment.id, tags={"run_key": "b"})  # as far as `b` got
    with logbook:
        logbook.add("b", entry)
        logbook.wait()
    assert logbook.added == 1 and logbook.error and "hush" not in logbook.error

    with server(workdir, port):
        runs = open_client(workdir).search_runs([log(workdir, "mine", "ab").experiment.id])
    assert sorted((run.data.tags["run_key"], run.info.status) for run in runs) == [("a", "FINISHED"), ("b", "FINISHED")]
