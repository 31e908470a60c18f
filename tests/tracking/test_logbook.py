"""The workdir's own database, read back through real MLflow."""

import math
import os
import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import requests

from fpsp_ray.errors import UserError
from fpsp_ray.tracking.logbook import Logbook
from fpsp_ray.tracking.server import open_client, serve
from tests.support import FPSP
from tests.tracking.logs import entry, free_port, listening, log

AWKWARD = "a?b=c %20 #1 é日本's"


def sql(workdir, query):
    with closing(sqlite3.connect(workdir / "mlflow.db")) as database, database:
        return database.execute(query).fetchall()


def as_if_unknown(monkeypatch):
    """MLflow's schema is then one that we do not know, as after its next migration."""
    monkeypatch.setattr("fpsp_ray.tracking.database.REVISION", "an earlier one")


def seen(workdir, name):
    """All that MLflow shows of an experiment of one run, but for ids and times."""
    client = open_client(workdir)
    experiment = client.get_experiment_by_name(name)
    (run,) = client.search_runs([experiment.experiment_id], "params.tau = '0.7'")
    return {
        "experiment": (experiment.tags, experiment.artifact_location, experiment.lifecycle_stage),
        "run": (run.info.run_name, run.info.status),
        "params": run.data.params,
        "tags": {key: value for key, value in run.data.tags.items() if not key.startswith("fpsp.")},
        "metrics": {key: str(value) for key, value in run.data.metrics.items()},
        "history": [(point.step, point.value) for point in client.get_metric_history(run.info.run_id, "by_subject/CC")],
        "subjects": list(client.load_table(experiment.experiment_id, "subjects.json")["subject"]),
    }


def unruly(key):
    usual = entry(key)
    return replace(
        usual,
        name="n" * 9000,
        settings={**usual.settings, "params.a@[1]": "x" * 9000, "params.größe": "\0\udcff\n'%s' 日本", "params.no": ""},
        labels={"command": "fpsp sweep " + "tau=0.1 " * 9000 + "\udcff"},
        viewers=[viewer | {"Sim": math.nan, "KLdiv": math.inf} for viewer in usual.viewers],
    )


@pytest.mark.parametrize("make", [entry, unruly])
def test_sql_leaves_what_the_client_does_with_a_schema_that_we_do_not_know(workdir, monkeypatch, make):
    ours = log(workdir, "ours", "a", make)
    as_if_unknown(monkeypatch)
    theirs = log(workdir, "theirs", "a", make)
    assert [type(logbook.experiment).__name__ for logbook in (ours, theirs)] == ["SqlExperiment", "ClientExperiment"]
    found = seen(workdir, "ours")
    assert found == seen(workdir, "theirs")
    assert found["metrics"]["CC"] == "0.5" and found["history"] == [(3, 0.75), (12, 0.25)]
    assert found["subjects"] == ["=1+1", "a@b (2)"]
    assert [log(workdir, name, "ab").added for name in ("ours", "theirs")] == [1, 1]


def test_a_deleted_run_is_logged_again_and_a_deleted_experiment_is_refused(workdir):
    first, client = log(workdir, "mine", "ab"), open_client(workdir)
    client.delete_run(first.logged["a"])
    assert (first.added, log(workdir, "mine", "ab").added, log(workdir, "mine", "ab").added) == (2, 1, 0)
    assert [log(workdir, "Default", "a").added for _ in range(2)] == [1, 0]
    client.delete_experiment(str(first.experiment.id))
    with pytest.raises(UserError, match="was deleted"):
        Logbook(workdir, "mine")


def test_an_older_schema_is_left_untouched_and_the_remedy_is_an_upgrade(workdir):
    workdir = workdir.rename(workdir.with_name(AWKWARD))
    sql(workdir, "UPDATE alembic_version SET version_num = '867495a8f9d4'")
    before = (workdir / "mlflow.db").read_bytes()
    with pytest.raises(UserError, match="mlflow db upgrade") as refusal:
        Logbook(workdir, "mine")
    assert (workdir / "mlflow.db").read_bytes() == before and "away" not in str(refusal.value)
    from sqlalchemy import make_url

    *_, uri = shlex.split(re.search("`(.*)`", str(refusal.value))[1])
    assert make_url(uri).database == str(workdir / "mlflow.db")


def test_a_damaged_database_is_kept(workdir):
    (workdir / "mlflow.db").write_text("my notes" * 100)
    with pytest.raises(UserError, match=r"damaged database.*backup"):
        Logbook(workdir, "mine")
    assert (workdir / "mlflow.db").read_text() == "my notes" * 100


def test_an_empty_database_in_an_awkward_workdir_is_set_up_and_nothing_lands_outside(workdir, capsys):
    workdir = workdir.rename(workdir.with_name(AWKWARD))
    (workdir / "mlflow.db").write_bytes(b"")
    with pytest.raises(UserError, match=r"is empty. Run a sweep"):
        serve(workdir, free_port())
    assert log(workdir, "mine", "a").added == 1 and "is empty" in capsys.readouterr().err
    assert seen(workdir, "mine")["subjects"] == ["=1+1", "a@b (2)"]
    assert list(workdir.parent.iterdir()) == [workdir]


@pytest.mark.parametrize("name", ["", " ", "n" * 501, "\udcff"])
def test_a_name_that_mlflow_refuses_is_refused_before_any_work(tmp_path, name):
    with pytest.raises(UserError, match=r"refuses the experiment name.*--experiment"):
        Logbook(tmp_path, name)


def test_a_copy_has_artifacts_of_its_own_and_a_users_run_keeps_its_place(workdir):
    log(workdir, "mine", "a")
    client = open_client(workdir)
    theirs = client.create_run(client.create_experiment("theirs", (workdir.parent / "theirs").as_uri())).info
    copy = shutil.copytree(workdir, workdir.with_name(AWKWARD))
    assert log(copy, "mine", "a").added == 0
    assert seen(workdir, "mine")["experiment"][1] == (workdir / "artifacts").as_uri()
    shutil.rmtree(workdir)
    found = seen(copy, "mine")
    assert found["subjects"] == ["=1+1", "a@b (2)"] and found["experiment"][1] == (copy / "artifacts").as_uri()
    assert open_client(copy).get_run(theirs.run_id).info.artifact_uri == theirs.artifact_uri


def test_the_client_never_writes_where_a_moved_workdir_was(workdir, monkeypatch):
    log(workdir, "mine", "a")
    moved = workdir.rename(workdir.with_name("moved"))
    as_if_unknown(monkeypatch)
    with pytest.raises(UserError, match="outside this workdir"):
        Logbook(moved, "mine")
    assert log(moved, "another", "a").added == 1 and not workdir.exists()


def test_the_ui_serves_a_moved_workdirs_artifacts(workdir):
    query = {"run_id": log(workdir, "mine", "a").logged["a"], "path": "subjects.json"}
    moved, port = workdir.rename(workdir.with_name(AWKWARD)), free_port()
    with listening([*FPSP, "ui", "--workdir", AWKWARD, "--port", str(port)], port):
        answer = requests.get(f"http://127.0.0.1:{port}/get-artifact", query, timeout=120)
    assert answer.json()["data"][0][0] == "=1+1"
    assert list(moved.parent.iterdir()) == [moved]


def test_mlflows_switches_do_not_stay_in_the_environment(workdir, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
        monkeypatch.delenv(name)
    as_if_unknown(monkeypatch)
    log(workdir, "mine", "a")
    open_client(workdir)
    assert not [name for name in os.environ if name.startswith("MLFLOW_")]
