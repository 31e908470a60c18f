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
from tests.tracking.logs import as_if_unknown, entry, free_port, listening, log, scores

AWKWARD = "a?b=c %20 #1 é日本's"


def sql(workdir, query):
    with closing(sqlite3.connect(workdir / "mlflow.db")) as database, database:
        return database.execute(query).fetchall()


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
        "history": [(point.step, point.value) for point in client.get_metric_history(run.info.run_id, "CC_gain")],
        "subjects": list(client.load_table(experiment.experiment_id, "subjects.json")["subject"]),
    }


def unruly(key):
    usual = entry(key)
    return replace(
        usual,
        name="n" * 9000,
        settings={**usual.settings, "params.a@[1]": "x" * 9000, "params.größe": "\0\udcff\n'%s' 日本", "params.no": ""},
        labels={"command": "fpsp sweep " + "tau=0.1 " * 9000 + "\udcff"},
        viewers={who: own | {"Sim": math.nan, "KLdiv": math.inf} for who, own in usual.viewers.items()},
    )


@pytest.mark.parametrize("make", [entry, unruly])
def test_sql_leaves_what_the_client_does_with_a_schema_that_we_do_not_know(workdir, monkeypatch, make):
    ours = log(workdir, "ours", "a", make)
    as_if_unknown(monkeypatch)
    theirs = log(workdir, "theirs", "a", make)
    assert [type(logbook.experiment).__name__ for logbook in (ours, theirs)] == ["SqlExperiment", "ClientExperiment"]
    found = seen(workdir, "ours")
    assert found == seen(workdir, "theirs")
    assert found["metrics"]["CC"] == "0.5" and found["history"] == [(0, 0.3125)]
    assert found["metrics"]["by_subject/CC_gain/12"] == "0.125" and found["subjects"] == ["=1+1", "12"]
    assert [log(workdir, name, "ab").added for name in ("ours", "theirs")] == [1, 1]


@pytest.mark.parametrize("by_client", [False, True])
def test_subjects_whose_ids_mlflow_refuses_each_keep_a_metric_of_their_own(workdir, monkeypatch, by_client):
    subjects = ["a_b", "a@b", "a/b", "a b", "a b ", "..", ".", "日本", "n" * 300, "n" * 301]
    viewers = {subject: scores(number) for number, subject in enumerate(subjects)}
    if by_client:
        as_if_unknown(monkeypatch)
    log(workdir, "mine", "a", lambda key: replace(entry(key), viewers=viewers))
    each = {key: value for key, value in seen(workdir, "mine")["metrics"].items() if key.startswith("by_subject/CC/")}
    assert len(set(each.values())) == len(subjects) and each["by_subject/CC/a b"] == "3.0"


def test_a_crowds_scores_and_gains_are_in_the_table_and_only_their_means_are_metrics(workdir):
    viewers, control = ({str(number): scores(number * share) for number in range(333)} for share in (1, 0.5))
    logbook = log(workdir, "mine", "a", lambda key: replace(entry(key), viewers=viewers, control=control))
    metrics = seen(workdir, "mine")["metrics"]
    assert metrics["CC_gain"] == "83.0" and not [key for key in metrics if key.startswith("by_subject")]
    table = open_client(workdir).load_table(str(logbook.experiment.id), "subjects.json")
    assert list(table["CC_gain"]) == [number / 2 for number in range(333)]


def test_a_gain_that_is_a_rounding_error_is_zero(workdir):
    log(workdir, "mine", "a", lambda key: replace(entry(key), control={"12": scores(0.25 - 3e-8)}))
    metrics = seen(workdir, "mine")["metrics"]
    assert metrics["CC_gain"] == metrics["by_subject/CC_gain/12"] == "0.0"


def test_runs_differ_in_the_first_digits_of_their_ids_which_the_compare_page_shows(workdir):
    assert len({run_id[:8] for run_id in log(workdir, "mine", "abcdef").logged.values()}) == 6


def test_a_run_in_the_layout_of_an_earlier_release_is_kept_and_not_logged_again(workdir):
    client = open_client(workdir)
    old = client.create_run(log(workdir, "mine", "").experiment.id, tags={"run_key": "a"}).info.run_id
    for step, value in ((3, 0.75), (12, 0.25)):
        client.log_metric(old, "by_subject/CC", value, step=step)
    client.set_terminated(old)
    logbook = log(workdir, "mine", "ab")
    assert (logbook.added, logbook.logged["a"]) == (1, old)
    assert [point.value for point in client.get_metric_history(old, "by_subject/CC")] == [0.75, 0.25]


def test_the_printed_link_opens_the_saved_view_where_there_is_one(workdir, monkeypatch, capsys):
    log(workdir, "earlier", "a")
    with Logbook(workdir, "mine") as logbook:
        logbook.show(["tau"], ["shots"])
        logbook.wait()
    monkeypatch.setattr(os, "execve", lambda *_: None)
    serve(workdir, free_port())
    links = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    key = links["mine"].partition("&viewStateShareKey=")[2]
    assert f"mlflow.sharedViewState.{key}" in open_client(workdir).get_experiment_by_name("mine").tags
    assert links["earlier"].endswith("/runs?workflowType=machine_learning")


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
    assert seen(workdir, "mine")["subjects"] == ["=1+1", "12"]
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
    assert found["subjects"] == ["=1+1", "12"] and found["experiment"][1] == (copy / "artifacts").as_uri()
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
