"""Whole sweeps in this process: their folders, their tables and MLflow."""

import json
import os
import shutil
import sqlite3
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fpsp_ray.api import Fit, needs, sweep
from fpsp_ray.cli import workdir as commands
from fpsp_ray.data.stored import write_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.experiment import driver
from fpsp_ray.experiment.grid import Grid
from fpsp_ray.experiment.sweepfile import read_sweep
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.pipeline.runs import Planner
from fpsp_ray.pipeline.scheduler import Scheduler
from fpsp_ray.report import single
from tests.support import Bench, mlflow_runs

QUICK = {"method": "fpsp", "blend.maps": "recorded", "selection": "random", "shots": 4, "tau": 0}


@needs("usm", reads=("selection", "shots"))
def habit(shots, settings, *, lam: float = 20.0, mode: int | str = "auto"):
    difference = (shots.gaze - shots.scenes["usm"]).sum(0) / (len(shots.gaze) + lam)
    return Fit(predict=lambda targets: targets["usm"] + difference)


@pytest.fixture
def run(stored, blank_mlflow, tmp_path, monkeypatch):
    """A sweep as `fpsp sweep` would make it, on the scheduler of this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(driver, "open_scheduler", lambda workdir, *_: Scheduler(workdir))
    shutil.copytree(blank_mlflow, "fpsp-runs")

    def in_process(settings, name=None, data=stored, drawn=False, **options):
        with monkeypatch.context() as patch:
            if not drawn:
                patch.setattr(single, "_sections", lambda *_: [])
            return sweep(name, data, settings=settings, experiment="Default", debug=True, **options)

    return in_process


def test_a_users_method_is_in_the_labels_the_tables_the_findings_and_mlflow(run, capsys):
    before = dict(os.environ)
    done = run(QUICK | {"method": [habit, "fpsp"], "params.lam": [5, 500], "params.mode": [1, "auto"]}, drawn=True)
    name, printed = f"{__name__}:habit", " ".join(capsys.readouterr().out.split())
    label = f"{name} random shots=4 params.lam=5.0 params.mode=1"
    assert label in done.summary["label"].tolist() and len(done.summary) == 6
    assert done.results["params.lam"].dropna().unique().tolist() == [5, 500] and done.defaults["params.lam"] == 20
    assert f"{name} " in printed.partition("Intervals cover")[2] and name in (done.folder / "report.html").read_text()
    assert done.compare(label, "fpsp").viewers == 2
    assert repr(done) == "Finished(habit-fpsp on small (simulated): 6 runs, in fpsp-runs/results/habit-fpsp-small)"
    assert dict(os.environ) == before

    logged = {one.info.run_name: one.data for one in mlflow_runs(Path("fpsp-runs").resolve(), "Default")}
    data = logged[f"{name} params.lam=5.0 params.mode=1 random shots=4 seed=0"]
    assert data.params["params.lam"] == "5.0" and data.tags["command"] == done.provenance["command"]
    assert data.tags["version.torch"] == done.provenance["versions"]["torch"] != "missing"
    assert done.provenance["settings"]["shots"] == [4] and "seed" not in done.provenance["settings"]
    assert Outcome.load(done.folder).provenance == done.provenance


def test_scores_by_groups_of_images_add_up_to_each_viewers_score(run):
    results = Outcome.load(run(QUICK).folder).results
    trials, means = np.stack(results["trials_by_images"]), np.stack(results["KLdiv_by_images"])
    assert trials.sum(1).tolist() == [8] * 4 and (np.isnan(means) == (trials == 0)).all()
    np.testing.assert_allclose(np.nansum(trials * means, 1) / 8, results["KLdiv"], atol=1e-6)


def test_leave_one_out_is_one_run_that_holds_out_every_viewer(run, dataset):
    done = run(QUICK | {"split": "leave-one-out", "tau": "median"}, drawn=True)
    rows = done.results.query("method == 'fpsp'")
    assert rows["subject"].tolist() == list(dataset.subjects) and done.results["run_key"].nunique() == 2
    assert len(done.splits) == 6 and done.splits["0 test.subject=3"]["pool"] == ["1", "2", "4", "5", "6"]
    alone = QUICK | {"split": "leave-one-out", "test.subject": "3", "tau": rows["tau"].iloc[2]}
    assert rows["CC"].iloc[2] == pytest.approx(Bench(dataset).mean(alone))
    logged = {one.data.params["method"]: one.data for one in mlflow_runs(Path("fpsp-runs").resolve(), "Default")}
    assert len(logged) == 2 and logged["fpsp"].params["tau"] == "median"
    assert logged["fpsp"].metrics["CC"] == pytest.approx(rows["CC"].mean())
    assert "leave-one-out" in (done.folder / "report.html").read_text()


def test_splits_json_describes_the_fold_that_was_scored_and_can_be_given_back(run, stored):
    done = run(QUICK | {"fold": 1})
    assert done.splits["0"]["held_out"] == done.results["subject"].unique().tolist()
    assert len(done.splits["0"]["test"]) == done.results["trials_by_images"][0].sum()
    shutil.copytree(stored, "project/my data")
    shutil.copy(done.folder / "splits.json", "project")
    Path("project/mine.yaml").write_text("data: my data\nsplit: splits.json\n")
    again = run(QUICK, "project/mine.yaml", data=None)
    assert again.splits == done.splits and again.results["CC"].tolist() == done.results["CC"].tolist()


@pytest.mark.parametrize("name", ["summary.csv", "report.html", "sweep.json"])
def test_a_users_file_in_the_output_folder_is_refused_before_any_work(run, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("mine")
    with pytest.raises(UserError, match=f"{name} would be replaced"):
        run(QUICK, out="mine")
    assert Path("mine", name).read_text() == "mine" and not Path("fpsp-runs/results.db").exists()


def test_earlier_results_are_kept_and_another_sweeps_folder_is_refused(run, capsys):
    first = run(QUICK)
    report = (first.folder / "report.html").stat().st_mtime_ns
    assert run(QUICK).folder.joinpath("report.html").stat().st_mtime_ns == report
    more = run(QUICK | {"tau": [0, 0.5]})
    assert not (first.folder / "earlier").exists()  # nothing was lost

    run(QUICK | {"tau": 0.3})
    assert "are kept in fpsp-runs/results/fpsp-small/earlier/1" in capsys.readouterr().err
    assert Outcome.load(first.folder / "earlier/1").results["CC"].tolist() == more.results["CC"].tolist()
    (first.folder / "summary.csv").write_text("with my notes")
    run(QUICK | {"tau": [0.3, 0.4]})
    assert (first.folder / "earlier/2/summary.csv").read_text() == "with my notes"
    with pytest.raises(UserError, match="holds the sweep fpsp on small"):
        run(QUICK, "tau", out=first.folder)


def test_figures_go_with_their_results_and_a_users_stay(run):
    figures = run(QUICK | {"tau": [0, 0.1, 0.2]}, drawn=True).folder / "figures"
    curve = (figures / "gain-in-cc-against-tau.pdf").read_bytes()
    (figures / "gain-in-cc-by-viewer.svg").write_text("retouched")
    (figures.parent / "summary.tex").write_text("edited")
    run(QUICK | {"tau": 0.3}, drawn=True)
    kept = figures.parent / "earlier/1"
    assert (kept / "figures/gain-in-cc-against-tau.pdf").read_bytes() == curve
    assert not (figures / "gain-in-cc-against-tau.pdf").exists()
    assert (figures / "gain-in-cc-by-viewer.svg").read_text() == "retouched"
    with pytest.raises(UserError, match=r"summary\.tex would be replaced"):
        single.publish(Outcome.load(kept), kept)


def test_the_maps_are_of_the_run_that_the_report_opens_with(run):
    done = run(QUICK | {"method": habit, "shots": [1, 4, 2], "protocol": ["seen", "unseen"], "readout.steps": 5})
    opening = f"{__name__}:habit random shots=4"
    assert done.exhibit["labels"].tolist() == [opening, f"{opening} protocol=unseen", "usm protocol=unseen"]
    assert not np.allclose(done.exhibit["usm"], done.exhibit["predicted"][-1, 0], rtol=0.01)


def test_results_that_cannot_be_opened_whole_are_kept_too(run):
    first = run(QUICK, out="mine")
    Path("mine/splits.json").rename("splits.json")
    with pytest.raises(UserError, match="holds the sweep fpsp on small"):
        run(QUICK, "tau", out="mine")
    run(QUICK | {"tau": 0.3}, out="mine")
    assert pd.read_parquet("mine/earlier/1/results.parquet")["CC"].tolist() == first.results["CC"].tolist()


def test_a_winner_keeps_a_files_protocol_and_is_never_tested_on_the_viewers_that_chose_it(run, dataset):
    tuned = run({"method": habit, "selection": "random", "params.lam": [5, 500], "search.trials": 2})
    Path("rivals.yaml").write_text("method: center\nprotocol: unseen\nshots: 3")

    def planned(*typed):
        return Grid(Planner(dataset), Cache(), read_sweep("rivals.yaml", typed, tuned=tuned)).add_all()

    assert {(one.used["protocol"], one.used["seed"]) for one in planned().runs.values()} == {("unseen", 0)}
    for typed in ("seed=0,1,2", "split=leave-one-out"):
        with pytest.raises(UserError, match="whom this sweep would test"):
            planned(typed)


def test_a_folder_and_a_store_of_format_1_keep_all_that_they_held(run):
    released = Path(__file__).parents[1] / "formats/1"
    shutil.copytree(released / "results", "fpsp-runs/results/tau-small")
    shutil.copy(released / "results.db", "fpsp-runs")
    kept = run(QUICK, "tau").folder / "earlier/1"
    assert all(file.read_bytes() == (kept / file.name).read_bytes() for file in (released / "results").iterdir())
    assert len(Scheduler(Path("fpsp-runs")).store.read(Outcome.load(kept).results["run_key"])) == 2


def test_results_are_saved_before_anything_is_drawn(run, monkeypatch, capsys):
    monkeypatch.setattr(driver, "exhibit", lambda *_: 1 / 0)
    assert not run(QUICK).exhibit and "no example maps" in capsys.readouterr().err
    monkeypatch.setattr(single, "publish", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(QUICK | {"tau": 0.1})
    assert Outcome.load("fpsp-runs/results/fpsp-small").results["tau"].max() == 0.1
    assert not Path("fpsp-runs/results/fpsp-small/report.html").exists()  # it would be another result's


def test_a_failure_is_shown_with_its_line_and_no_advice_to_try_again(run, capsys):
    def broken(shots, settings):
        return shots.missing

    done = run(QUICK | {"method": [broken, "fpsp"]})
    printed = "".join(capsys.readouterr())
    assert "return shots.missing" in printed and "command again" not in printed and len(done.errors) == 1
    assert "(test_driver.py, line" in done.notes[0] and set(done.results["method"]) == {"usm", "fpsp"}


@pytest.mark.parametrize("damage", ["substr(record, 1, 40)", "replace(record, '0.', '1.')", "x'ff00'"])
def test_a_damaged_record_is_scored_again(run, damage, capsys):
    first = run(QUICK)
    with sqlite3.connect("fpsp-runs/results.db") as database:
        database.execute(f"UPDATE runs SET record = {damage} WHERE rowid = 1")
    pd.testing.assert_frame_equal(run(QUICK).summary, first.summary)
    assert "1 scored, 1 reused" in capsys.readouterr().out


def test_list_shows_every_sweep_and_clean_frees_the_cache_alone(run, capsys, monkeypatch):
    monkeypatch.setattr(commands.out, "_width", 200)
    first = run(QUICK)
    run(QUICK | {"tau": [0.1, 0.2]}, out="elsewhere")
    Path("fpsp-runs/cache/random/notes.txt").write_text("mine")
    capsys.readouterr()
    commands.list_()
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("fpsp ")]
    assert [(row[3], Path(row[-1]).name) for row in rows] == [("3", "elsewhere"), ("2", "fpsp-small")]

    def cached():
        return len(list(Path("fpsp-runs/cache").rglob("*.safetensors")))

    count = cached()
    commands.clean(older_than=1)
    commands.clean(dry_run=True)
    with Scheduler(Path("fpsp-runs")).cache.lock("a"), pytest.raises(UserError, match="A sweep is using"):
        commands.clean()
    assert cached() == count > 0
    commands.clean()
    assert not cached() and Path("fpsp-runs/cache/random/notes.txt").exists()
    assert run(QUICK).results["CC"].tolist() == first.results["CC"].tolist()
    assert "0 scored, 2 reused" in capsys.readouterr().out
    assert json.loads((first.folder / "sweep.json").read_text())["format"] == 2


def test_every_system_runs_on_a_small_study_whose_names_are_hostile(run, dataset, tmp_path):
    subjects = ("007", "<script>", "=1+1", "../x", "a@b (2)", "z_%$")
    write_dataset(replace(dataset, name="<b>&", subjects=tuple(sorted(subjects))), tmp_path / "study")
    done = run({"metrics": "all"}, "paper", "study", drawn=True)
    assert any("only 16 training images" in note for note in done.notes) and not done.errors
    assert done.results["method"].nunique() == 11 and np.isfinite(done.results[["CC", "NSS", "AUC", "IG"]]).all(
        axis=None
    )
    assert set(done.results["subject"]) <= set(subjects) and "<b>&" not in (done.folder / "report.html").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fpsp-runs", "study"]
