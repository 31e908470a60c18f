"""What whole sweeps leave in real MLflow, through SQL and through its client."""

import html
import json
import re
from dataclasses import replace

import pytest

from fpsp_ray.api import sweep
from fpsp_ray.data.stored import write_dataset
from fpsp_ray.experiment import driver
from fpsp_ray.pipeline import scheduler
from fpsp_ray.report.findings import headline
from fpsp_ray.tracking.overview import DESCRIPTION, VIEW
from fpsp_ray.tracking.server import open_client
from fpsp_ray.tracking.statistics import metrics_of, paired
from tests.tracking.logs import as_if_unknown

QUICK = {"method": "fpsp", "blend.maps": "recorded", "selection": "random", "shots": 4, "tau": 0}


@pytest.fixture(params=["sql", "client"])
def writer(request, monkeypatch):
    if request.param == "client":
        as_if_unknown(monkeypatch)


@pytest.fixture
def run(workdir, stored, monkeypatch):
    monkeypatch.setattr(driver, "open_scheduler", lambda workdir, *_: scheduler.Scheduler(workdir))
    monkeypatch.setattr("fpsp_ray.report.single.publish", lambda _, folder: (folder / "report.html").write_text("hi"))

    def in_process(settings, data=stored):
        return sweep(None, data, workdir, QUICK | settings, experiment="mine", debug=True)

    return in_process


def logged(workdir, name="mine"):
    """The experiment, and its runs by their run_key."""
    client = open_client(workdir)
    experiment = client.get_experiment_by_name(name)
    runs = client.search_runs([experiment.experiment_id])
    assert len({run.data.tags["run_key"] for run in runs}) == len(runs)
    return experiment, {run.data.tags["run_key"]: run for run in runs}


def check_gains(workdir, done):
    """Against the report's own pairing."""
    runs, rows = logged(workdir)[1], paired(done.results)
    assert runs.keys() == set(rows["run_key"])
    columns = [name for metric in metrics_of(rows) for name in (metric, f"{metric}_gain")]
    for key, own in rows.set_index("subject").groupby("run_key"):
        each = {f"by_subject/{name}/{subject}": value for name in columns for subject, value in own[name].items()}
        metrics = {name: value for name, value in runs[key].data.metrics.items() if name not in own or name in columns}
        assert metrics == pytest.approx(each | dict(own[columns].mean()), abs=1e-6)
    assert rows["CC_gain"].abs().max() > 1e-3


def test_gains_are_logged_though_the_control_is_scored_last(run, workdir, writer, monkeypatch):
    def control_last(runs):
        return [[one] for one in sorted(runs, key=lambda one: one.used["method"] == "usm")]

    monkeypatch.setattr(scheduler, "blocks", control_last)
    check_gains(workdir, run({"seed": [0, 1], "metrics": "all"}))


def test_the_scanpath_scores_have_gains_too(run, workdir):
    check_gains(workdir, run({"metrics": "scanpath", "test.images": 0.1}))
    assert all("SED_gain" in one.data.metrics for one in logged(workdir)[1].values())


def test_under_leave_one_out_each_viewer_is_paired_with_their_own_turn(run, workdir):
    check_gains(workdir, run({"split": "leave-one-out", "tau": "median"}))


def test_a_run_whose_control_failed_is_logged_by_the_sweep_that_scores_the_control(run, workdir, monkeypatch):
    def failing(block, *arguments, real=scheduler.evaluate_apart):
        return {block[0].key: "Broken."} if block[0].used["method"] == "usm" else real(block, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(scheduler, "evaluate_apart", failing)
        assert run({}).errors == ["1 run(s) failed. Broken."] and not logged(workdir)[1]
    check_gains(workdir, run({}))


def test_a_method_that_is_not_comparable_with_its_control_has_no_gain_and_says_why(run, workdir):
    done = run({"method": "center"})
    center = logged(workdir)[1][done.results.query("method == 'center'")["run_key"].iloc[0]].data
    assert "CC" in center.metrics and not [name for name in center.metrics if "gain" in name]
    assert "sees gaze on the test image" in center.tags["no_gain"]


def test_the_description_gives_the_finding_as_text_and_leads_to_the_report(run, workdir, writer, dataset):
    write_dataset(replace(dataset, name="<b>[a](b)"), workdir / "study")
    done = run({}, workdir / "study")
    experiment, runs = logged(workdir)
    description, finding = experiment.tags[DESCRIPTION], html.escape(headline(done), quote=False)
    assert description.partition("\n")[0].endswith(f"</a>: Simulated data. {finding}</p>")
    assert "&lt;b&gt;" in description and "<b>" not in description
    run_id, path = re.search(r'href="#/experiments/\d+/runs/(\w+)/artifacts/([\w.]+)', description).groups()
    assert run_id == runs[done.results["control_key"].iloc[0]].info.run_id
    assert path in [file.path for file in open_client(workdir).list_artifacts(run_id)]


def test_a_later_sweep_rewrites_the_description_and_keeps_a_users_notes(run, workdir, writer):
    client = open_client(workdir)
    number = client.create_experiment("mine", (workdir / "artifacts").as_uri(), {DESCRIPTION: "Written before."})
    run({})
    client.set_experiment_tag(number, DESCRIPTION, client.get_experiment(number).tags[DESCRIPTION] + "\nAnd after.")
    run({"shots": 7})
    description = client.get_experiment(number).tags[DESCRIPTION]
    assert description.endswith("Written before.\nAnd after.") and description.count("The report") == 1
    assert "'shots': 7" in description and "'shots': 4" not in description


def test_the_saved_view_names_columns_and_charts_that_the_runs_have(run, workdir, writer):
    done = run({"maps.floor": [0.01, 0.1]})
    experiment, runs = logged(workdir)
    view = json.loads(json.loads(experiment.tags[VIEW])["state"])
    data = runs[done.results["run_key"].iloc[-1]].data
    has = {f"metrics.`{name}`" for name in data.metrics} | {f"params.`{name}`" for name in data.params}
    wanted = {"metrics.`CC_gain`", "metrics.`CC`", "metrics.`KLdiv`", "params.`maps.floor`", "params.`tau`"}
    assert wanted <= has & set(view["selectedColumns"])
    first = view["compareRunSections"][0]["name"]
    assert {f"{first}/{subject}" for subject in done.splits["0"]["held_out"]} < {*data.metrics}


def test_no_two_runs_of_a_sweep_have_one_colour(run, workdir):
    run({"tau": "range(0, 1, 0.02)"})
    assert len({one.data.tags["mlflow.runColor"] for one in logged(workdir)[1].values()}) == 51


def test_a_searchs_trials_have_gains_and_a_description_that_calls_them_validation(run, workdir):
    run({"tau": [0, 0.5], "search.trials": 2})
    experiment, runs = logged(workdir, "mine, validation folds")
    assert "no test results" in experiment.tags[DESCRIPTION] and "report.html" in experiment.tags[DESCRIPTION]
    assert len(runs) > 4 and all("CC_gain" in one.data.metrics for one in runs.values())
