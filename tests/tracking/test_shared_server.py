"""A real MLflow server on loopback, behind a gate that can refuse requests, hold them, or drop them."""

import http.server
import json
import os
import shutil
import sys
import threading
from types import SimpleNamespace

import pytest
import requests

from fpsp_ray.errors import UserError
from fpsp_ray.tracking.logbook import Logbook
from fpsp_ray.tracking.server import open_client
from tests.tracking.logs import entry, free_port, listening, log

DROP = 0, ""


@pytest.fixture(scope="module")
def server(blank_mlflow, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    shutil.copy(blank_mlflow / "mlflow.db", folder)
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    variables = os.environ | quiet | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with listening([*command, "--backend-store-uri", "sqlite:///mlflow.db"], port, cwd=folder, env=variables):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def gate(server, workdir, monkeypatch):
    """`gate.rule(path)` gives a status and a body to answer with, or None to let the request through."""
    gate = SimpleNamespace(rule=lambda path: None)

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (answer := gate.rule(self.path)) == DROP:
                return
            if not answer:
                headers = {"Content-Type": "application/json"}
                real = requests.request(self.command, server + self.path, data=sent, headers=headers, timeout=120)
                answer = real.status_code, real.text
            self.send_response(answer[0])
            self.end_headers()
            self.wfile.write(answer[1].encode())

        do_GET = do_POST = do_PUT = forward

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hush@127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        yield gate
        proxy.shutdown()


def runs(workdir, name, view=1):
    client = open_client(workdir)
    return client.search_runs([client.get_experiment_by_name(name).experiment_id], run_view_type=view)


def states(workdir, name):
    """Of deleted runs too."""
    found = runs(workdir, name, view=3)
    return sorted((run.data.tags["run_key"], run.info.status, run.info.lifecycle_stage) for run in found)


def test_another_sweeps_open_run_is_left_alone(gate, workdir):
    held, release = threading.Event(), threading.Event()

    def hold_once(path):
        if "log-batch" in path and not held.is_set():
            held.set()
            release.wait(120)

    gate.rule = hold_once
    with Logbook(workdir, "together") as slow:
        slow.add("a", entry)
        assert held.wait(120)
        log(workdir.with_name("colleague"), "together", "b")
        release.set()
        slow.wait()
    assert slow.error is None
    assert states(workdir, "together") == [("a", "FINISHED", "active"), ("b", "FINISHED", "active")]


def test_two_people_log_one_run_key_and_each_attaches_to_their_own(gate, workdir):
    for person in ("ann", "bob", "ann"):
        (report := workdir / f"{person}.html").write_text(person)
        with Logbook(workdir.with_name(person), "twice") as logbook:
            logbook.add("a", entry)
            logbook.describe("A finding.", "fpsp sweep", "a", report)
            logbook.wait()
    client = open_client(workdir)
    files = [sorted(file.path for file in client.list_artifacts(run.info.run_id)) for run in runs(workdir, "twice")]
    assert sorted(files) == [["ann.html", "subjects.json"], ["bob.html", "subjects.json"]]


@pytest.mark.parametrize("left", ["deleted", "active"])
def test_our_own_interrupted_run_is_closed_by_the_next_sweep_even_after_a_move(gate, workdir, left):
    log(workdir, left, "a")
    with Logbook(workdir, left) as logbook:
        gate.rule = lambda path: None if "runs/create" in path else DROP
        logbook.add("b", entry)
        logbook.wait()
    assert "does not answer" in logbook.error and "hush" not in logbook.error

    gate.rule = lambda path: (403, "Permission denied") if "runs/delete" in path and left == "active" else None
    assert ("b", "RUNNING", "active") in states(workdir, left)
    assert log(workdir.rename(workdir.with_name("moved")), left, "ab").added == 1
    assert states(workdir, left) == [("a", "FINISHED", "active"), ("b", "FINISHED", "active"), ("b", "KILLED", left)]


def test_a_refused_upload_gives_its_remedy_and_leaves_nothing_running(gate, workdir):
    gate.rule = lambda path: (403, "Permission denied") if "mlflow-artifacts" in path else None
    with Logbook(workdir, "no uploads") as logbook:
        logbook.add("a", entry)
        logbook.wait()
    assert "denies access" in logbook.error
    assert states(workdir, "no uploads") == [("a", "KILLED", "deleted")]


def error(code):
    return json.dumps({"error_code": code, "message": "An experiment name must be an absolute path"})


@pytest.mark.parametrize(
    ("endpoint", "answer", "message"),
    [
        ("", (401, "You are not authenticated."), "asks for a valid login.*MLFLOW_TRACKING_PASSWORD"),
        ("", (401, error(401)), "asks for a valid login"),
        ("", (401, '{"detail": "Not authenticated"}'), "answers with an error.*Not authenticated.*_PASSWORD"),
        ("", (403, "Invalid Host header"), "denies access.*Invalid Host header"),
        ("get-by-name", (403, "Permission denied"), "denies access.*administrator"),
        ("experiments/create", (403, error("PERMISSION_DENIED")), "denies access"),
        ("experiments/create", (400, error("INVALID_PARAMETER_VALUE")), "refuses the .*absolute path.*--experiment"),
    ],
)
def test_a_refusal_gives_its_cause_and_remedy(gate, workdir, endpoint, answer, message):
    gate.rule = lambda path: answer if endpoint in path else None
    with pytest.raises(UserError, match=message) as refusal:
        Logbook(workdir, "refused")
    assert "hush" not in str(refusal.value)
