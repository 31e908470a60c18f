import csv
import io
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fpsp_ray.files import LEDGER
from fpsp_ray.pipeline.outcome import REPORT_FILES
from fpsp_ray.report.contrasts import contrasts
from fpsp_ray.report.latex import escaped
from fpsp_ray.report.single import publish
from fpsp_ray.report.view import views
from tests.report import made_up
from tests.report.made_up import NAMES, with_exhibit
from tests.report.reading import Page

pytestmark = pytest.mark.filterwarnings("error")


def test_the_tau_report_is_whole_and_every_part_names_its_data(published, tmp_path):
    page = published(with_exhibit(made_up.tau()))
    assert page.text.index("fpsp beats usm at tau=0.3 to 0.7") < page.text.index("Scores")
    assert {"FPSP", "Uniform", "USM"} <= set(page.figures["Gain in CC against τ"])
    assert "Viewers who fell back to USM" in page.figures["Fallback rate against τ"]
    assert {"Gain in CC by viewer", "Similarity between viewers", "Images chosen by ais"} <= set(page.figures)
    assert "Recorded gaze of viewer 1" in page.figures["Predicted and true maps of viewer 1"]
    assert sum(svg.count('stroke="#ff2d95"') for svg in page.svgs) == 2  # a box on each image, and no padding
    assert all(link.startswith(("#", "data:")) for link in page.links)
    for export in [*page.exports(), (tmp_path / "summary.tex").read_text(encoding="utf-8")]:
        assert "simulated data" in export
        assert "protocol seen" in export
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary.query("tau == 0.8")["CC_gain"].tolist() == pytest.approx([-0.01])
    assert set(summary["note"]) == {"simulated data"}


def test_shots_are_drawn_by_strategy_against_the_random_draws(published):
    page = published(with_exhibit(made_up.shots(simulated=False), photos=False))
    for method in ("fpsp", "bayes"):
        figure = page.figures[f"Gain of {method} against the number of images, by strategy"]
        assert {"AIS", "ISPSM", "range of the draws"} <= set(figure)
    assert {"FPSP", "Bayes", "Bayes, C = 0"} <= set(page.figures["Gain in CC against the number of images"])
    assert page.text.index("ais beats random selection for fpsp with 1 to 100") < page.text.index("beats usm")
    assert "ispsm cannot be told apart from random selection" in page.text
    assert "There are no images" in page.text
    assert not any("simulated data" in export for export in [page.text, *page.exports()])


def test_any_two_numbers_make_a_heat_map(published):
    cells = made_up.fpsp(
        lambda cell: cell["tau"] * cell["network.width"] / 1000, tau=[0.25, 0.5], network_width=[8, 40]
    )
    heat = published(made_up.outcome(cells)).figures["Gain of fpsp over τ and network.width"]
    assert [text.rstrip("*") for text in heat if text.startswith("+")] == ["+0.010", "+0.020", "+0.002", "+0.004"]


def test_controls_are_matched_on_every_other_setting():
    (view,) = views(made_up.shots())
    found = {contrast.rival: contrast.pairs for contrast in contrasts(view)}
    random = found["random selection"]
    assert random["other"].tolist() == [re.sub("ais|ispsm", "random", label) for label in random["label"]]
    assert random["mean"].tolist() == pytest.approx(([0.009] * 3 + [-0.001] * 3) * 2)
    assert set(found["its shots=0 control"]["other"]) == {"bayes shots=0"}
    assert found["its shots=0 control"]["label"].str.startswith("bayes").sum() == 9


def test_a_gain_is_split_in_three_where_the_sweep_holds_both_controls(published):
    def outcome(*shots):
        cells = made_up.bayes(lambda cell: 0.002 + 0.04 * (cell["shots"] > 0), shots=list(shots), bayes_shift=True)
        declared = {"setting": "bayes.shift", "value": False, "title": "Offset", "rival": "it", "offset": True}
        cells += made_up.bayes(0.012, bayes_shift=False)
        return made_up.outcome(cells, methods={"bayes": {"controls": [declared]}})

    said = re.sub(r" \[.*?\]", "", published(outcome(0, 10)).text)
    assert "+0.0420 CC: +0.0020 from a better universal map, +0.0300 from the offset, +0.0100 from the person" in said
    assert "from the person" not in published(outcome(10)).text


def test_an_ablation_holds_each_case_against_its_own_base(published):
    page = published(made_up.ablation())
    assert "fpsp: full beats usm: +0.0200 CC" in page.text
    assert "What matters most in fpsp: “no residual” costs 0.0200 CC." in page.text
    assert "bayes beats its fit without the offset: +0.0200 CC" in page.text
    assert "bayes beats another viewer's fit: +0.0600 CC" in page.text
    assert "FPSP: no residual" in page.figures["Difference in CC from the full method"]
    assert "blur" in page.figures["Traits of each viewer"]
    assert not any("against" in title for title in page.figures)


def test_blind_methods_are_judged_under_unseen_only(published, tmp_path):
    page = published(made_up.paper())
    seen, unseen = (tmp_path / "summary.tex").read_text(encoding="utf-8").split(r"\begin{table*}")[1:]
    assert ("protocol seen" in seen, "protocol unseen" in unseen) == (True, True)
    assert (seen.count(r"$\dagger$ &"), seen.count("$-$0.2000"), unseen.count("$-$0.2000")) == (2, 0, 2)
    assert ("never sees gaze" in seen, "never sees gaze" in unseen) == (True, False)
    assert "itti is not comparable with usm: it never sees gaze on the test image, and its usm does." in page.text
    assert all("not the SALICON model" in export for export in page.exports() if "salgan" in export)


def test_a_search_shows_its_trials_as_validation_and_its_winner_as_test(published):
    page = published(made_up.search())
    assert "the search's choice beats usm: +0.0200 CC" in page.text
    assert page.text.index("It chose tau=0.55, shots=10, on 5 validation") < page.text.index("usm is the universal")
    assert "A grid is descriptive" not in page.text
    assert {"Pareto front", "winner"} <= set(page.figures["The search's trials against the number of images"])
    front = pd.read_csv(io.StringIO(page.downloads[".csv"][0]))
    assert front[["shots", "winner"]].to_numpy().tolist() == [[10, True], [2, False]]
    assert "validation folds" in front["source"][0]
    assert not any("validation" in text for text in page.figures["Gain in CC by viewer"])


def test_winners_that_differ_by_split_are_one_row_with_no_single_setting(published, tmp_path):
    outcome = made_up.search(seeds=(0, 1))
    outcome.results.loc[outcome.results.eval("seed == 1 and method == 'fpsp'"), "tau"] = 0.6
    assert "Each split chose on its own 5 validation folds alone: tau=0.55 or 0.6, shots=10." in published(outcome).text
    winner = pd.read_csv(tmp_path / "summary.csv").iloc[1]
    assert (pd.isna(winner["tau"]), winner["shots"], winner["splits"]) == (True, 10, 2)


def test_validation_results_say_so_everywhere(published, tmp_path):
    outcome = made_up.outcome(made_up.fpsp(0.02))
    page = published(with_exhibit(replace(outcome, results=outcome.results.assign(fold=0))))
    for export in [*page.exports(), (tmp_path / "summary.csv").read_text(encoding="utf-8")]:
        assert "validation folds, not test results" in export


def test_names_stay_text(published, tmp_path):
    cells = [cell for name in NAMES for cell in made_up.bayes(0.02, case=name, folder=name)]
    outcome = made_up.outcome(cells + made_up.fpsp(0.02), NAMES, dataset="=<b>\x07", sweep="../<i>", notes=["<script>"])
    page = published(with_exhibit(outcome, NAMES[:2]))
    assert not page.tags & {"script", "i"}
    assert "=<b>" in page.text
    for title in ("Gain in CC by viewer", "Similarity between viewers", "Traits of each viewer"):
        assert set(NAMES) <= set(page.figures[title])
    assert "1. <script>.png" in page.figures["Images chosen by ais"]
    for table in [*page.downloads[".csv"], (tmp_path / "summary.csv").read_text(encoding="utf-8")]:
        cells = {cell for row in csv.reader(io.StringIO(table)) for cell in row}
        assert not [cell for cell in cells if re.match(r"[=@+]|-[^\d]", cell)]
    assert {"'=1+1", "a@b (2)", "../x"} <= cells
    assert r"Bayes: \$x\_1\$ &" in (tmp_path / "summary.tex").read_text(encoding="utf-8")
    assert {path.name for path in tmp_path.iterdir()} == {*REPORT_FILES, LEDGER, "figures"}
    assert all(re.fullmatch(r"[a-z0-9-]+\.(pdf|svg)", path.name) for path in (tmp_path / "figures").iterdir())


def test_latex_escapes_in_one_pass():
    assert escaped("[\\input{a}%\n<~") == r"{[}\textbackslash{}input\{a\}\% \textless{}\textasciitilde{}"


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        ("method == 'none'", "No run finished"),
        ("method == 'usm'", "No method here can be judged against usm."),
        ("method != 'usm'", "fpsp has no run to pair with"),
        ("subject == '1'", "fpsp has too few viewers"),
    ],
)
def test_a_sweep_that_mostly_failed_still_has_a_report(published, kept, expected):
    outcome = made_up.tau()
    page = published(replace(outcome, results=outcome.results.query(kept), details={}))
    assert expected in page.text
    assert "beats usm" not in page.text


def test_a_large_grid_makes_a_small_report_and_a_whole_summary(tmp_path):
    cells = made_up.fpsp(0.01, tau=np.linspace(0, 0.99, 50).round(2).tolist(), shots=list(range(1, 61)))
    assert publish(made_up.outcome(cells, viewers=3), tmp_path).stat().st_size < 2_000_000
    assert len(pd.read_csv(tmp_path / "summary.csv")) == 3001


def test_the_command_rebuilds_the_same_report_from_saved_results(fpsp_report, tmp_path):
    outcome = with_exhibit(made_up.outcome(made_up.bayes(0.02, bayes_offset=[True, False])))
    outcome.save(tmp_path / "saved")
    assert fpsp_report("saved")[0] == 0
    assert (tmp_path / "saved/report.html").read_bytes() == publish(outcome, tmp_path / "first").read_bytes()


def test_the_command_compares_sweeps_and_pairs_only_those_that_share_a_split(fpsp_report, tmp_path):
    made_up.outcome(made_up.fpsp(0.01)).save(tmp_path / "a/out")
    made_up.outcome(made_up.fpsp(0.03)).save(tmp_path / "b/out")
    made_up.outcome(made_up.fpsp(0.05), dataset="real", simulated=False).save(tmp_path / "real")
    made_up.outcome(made_up.fpsp(0.05), viewers=6).save(tmp_path / "fewer")
    assert fpsp_report("a/out", "b/out", "real", "fewer")[0] == 0
    page = Page(tmp_path / "fpsp-comparison/report.html")
    assert re.findall(r"\S+: fpsp beats .*? CC", page.text) == ["b/out: fpsp beats a/out: fpsp: +0.0200 CC"]
    assert sum("simulated data" in text for text in page.figures["Gains side by side"]) == 3
    summary = pd.read_csv(tmp_path / "fpsp-comparison/summary.csv").query("method == 'fpsp'")
    assert summary["sweep"].tolist() == ["a/out", "b/out", "real", "fewer"]
    assert list(tmp_path.rglob("report.html")) == [tmp_path / "fpsp-comparison/report.html"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a", "b", "--to", "b/../a"], "Choose another --to"),
        (["a", "--to", "b"], "Choose another --to"),
        (["a", "absent"], "absent is not a sweep's output"),
    ],
)
def test_the_command_refuses_mistakes_and_writes_nothing(fpsp_report, tmp_path, arguments, message):
    for name in "ab":
        made_up.outcome([]).save(tmp_path / name)
    code, printed = fpsp_report(*arguments)
    assert (code, message in printed) == (2, True)
    assert not list(tmp_path.rglob("report.html"))


@pytest.mark.parametrize("name", REPORT_FILES)
@pytest.mark.parametrize("arguments", [["a"], ["a", "--to", "mine"], ["a", "b", "--to", "mine"]])
def test_the_command_never_replaces_a_users_file(fpsp_report, tmp_path, arguments, name):
    for sweep in "ab":
        made_up.outcome([]).save(tmp_path / sweep)
    own = tmp_path / arguments[-1] / name
    own.parent.mkdir(exist_ok=True)
    own.write_text("my own")
    code, printed = fpsp_report(*arguments)
    assert (code, "choose another --to" in printed, own.read_text()) == (2, True, "my own")
    assert [path for path in tmp_path.rglob("*") if path.name in REPORT_FILES] == [own]


def test_a_folder_of_format_1_keeps_its_earlier_report_and_says_which_interval_it_has(fpsp_report, tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "formats/1/results", tmp_path / "old")
    for name in REPORT_FILES:
        (old / name).write_text(f"edited {name}")
    code, printed = fpsp_report("old")
    assert (code, str(old / "earlier/report") in printed) == (0, True)
    assert "Intervals cover viewers only" in printed
    assert set(pd.read_csv(old / "summary.csv")["interval"]) == {"viewers only"}
    code, printed = fpsp_report("old")
    assert (code, "Moved" in printed) == (0, False)
    kept = {path.relative_to(old).as_posix(): path.read_text() for path in (old / "earlier").glob("*/*")}
    assert kept == {f"earlier/report/{name}": f"edited {name}" for name in REPORT_FILES}


def test_sweeps_are_paired_on_the_splits_that_are_the_same_whatever_they_are_called(fpsp_report, tmp_path):
    def turns(test, named):
        return {named.format(s): {"pool": [], "held_out": [s], "train": [], "test": test(s)} for s in "12345678"}

    same = turns(lambda _: ["x"], "0 test.subject={}")
    made_up.outcome(made_up.fpsp(0.01, split="a.json"), splits=same).save(tmp_path / "a")
    partly = turns(lambda subject: ["x" if subject < "6" else "y"], "0 without {}")
    made_up.outcome(made_up.fpsp(0.03, split="b.json"), splits=partly, images=None).save(tmp_path / "b")
    assert fpsp_report("a", "b")[0] == 0
    page = Page(tmp_path / "fpsp-comparison/report.html")
    pairing = pd.read_csv(io.StringIO(page.downloads[".csv"][0]))
    assert pairing[["viewers", "verdict", "interval"]].to_numpy().tolist() == [[5, "better", "viewers only"]]
    assert "over viewers and images (a), or over viewers only (b)" in page.text


@pytest.mark.parametrize(
    ("images", "interval", "other"), [(20, "viewers and images", "viewers only"), (None, "viewers only", "and images")]
)
def test_every_caption_says_which_interval_it_has(published, tmp_path, images, interval, other):
    cells = made_up.fpsp(0.02, tau=[0.3, 0.5, 0.7], shots=[5, 10]) + made_up.grid(0, method="uniform")
    page = published(made_up.outcome(cells, images=images))
    assert page.text.count(interval) >= 5
    assert other not in page.text
    assert f"Intervals cover {interval}." in (tmp_path / "summary.tex").read_text(encoding="utf-8")
    assert set(pd.read_csv(tmp_path / "summary.csv")["interval"]) == {interval}


def test_a_row_that_fell_back_for_every_viewer_gets_no_verdict_anywhere(published, tmp_path):
    cells = made_up.fpsp(0, tau=0.99, selection=["ais", "random"]) + made_up.bayes(0.05)
    page = published(made_up.outcome(cells + made_up.grid(-0.1, method=["uniform", "baseline1"])))
    assert "fpsp gains nothing over usm: every viewer fell back to usm in every setting." in page.text
    assert "bayes ais beats baseline1 and uniform." in page.text
    sentences = re.findall(r"<(?:li|p)[^>]*>([^<]*)", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not [text for text in sentences if "fpsp" in text and ("beats" in text or "worse" in text)]
    rows = [line for table in page.downloads[".tex"] for line in table.splitlines() if "fpsp" in line and "&" in line]
    assert rows
    assert not [row for row in rows if "better" in row or "worse" in row]


def test_a_users_method_has_its_caveat_its_control_and_curves_over_its_params(published):
    params = {"params_lam": [1, 10.5, 100], "params_centred": [True, False], "params_kernel": "two words tau=3"}
    cells = made_up.grid(lambda cell: 0.01 + 0.02 * cell["params.centred"], method="lab:ridge", shots=10, **params)
    control = {"setting": "params.centred", "value": False, "title": "Centring", "rival": "its uncentred fit"}
    declared = {"lab:ridge": {"caveat": "a draft", "controls": [control]}}
    defaults = {"params.lam": 10.5, "params.centred": True}
    page = published(made_up.outcome(cells, methods=declared, defaults=defaults))
    assert "lab:ridge (a draft) beats usm in all 6 settings: +0.0100 to +0.0300 CC." in page.text
    assert "At params.lam=10.5, params.centred=true: +0.0300 CC" in page.text
    assert "lab:ridge beats its uncentred fit at params.lam=1 to 100: +0.0200 CC." in page.text
    assert "lab:ridge params.lam=1 params.centred=true params.kernel=two words tau=3 (a draft)" in page.text
    assert "no centred" in page.figures["Gain of lab:ridge against params.lam, by params.centred"]


def test_a_searchs_winner_leads_and_meets_its_rivals(published):
    outcome = made_up.search(made_up.fpsp(0.01) + made_up.bayes(0.04))
    outcome.search["trials"][0]["settings"]["params.lam"] = 0.0123456789
    text = published(outcome).text
    assert text.index("search's choice beats usm: +0.0200") < text.index("fpsp tau=0.7 is worse than bayes")
    assert "fpsp beats usm: +0.0100" in text
    assert "search winner beats fpsp tau=0.7; it is worse than bayes." in text
    assert "0.01235" in text


def test_leave_one_out_is_one_row_with_a_threshold_for_each_viewer(published):
    outcome = made_up.outcome(made_up.fpsp(0.02, split="leave-one-out"), viewers=["10", "2", "3"])
    (label,) = set(outcome.labels) - {"usm"}
    outcome.labels[label]["tau"] = "median"
    outcome.results["split"] = "leave-one-out"
    outcome.results.loc[outcome.results["label"] == label, "tau"] = [0.5, 0.6, 0.7]
    (details,) = outcome.details.values()
    details["pool"] = ["10", "2", "3"]
    details["similarity"] = {"10": [None, 0.55, 0.65], "2": [0.55, None, 0.4], "3": [0.65, 0.4, None]}
    page = published(outcome)
    assert "3 viewers, leave-one-out · selection=ais, shots=10, tau=median" in page.text
    figure = page.figures["Similarity between viewers"]
    assert "β > the viewer's τ" in figure
    assert [text for text in figure if text in details["pool"]] == ["2", "3", "10"] * 2


def test_the_page_says_how_it_was_made_as_text(published):
    made = {"command": "fpsp sweep <i>", "settings": {"params.on": [True, None]}, "versions": {"torch": "2.1"}}
    page = published(made_up.outcome([], provenance=made))
    assert all(text in page.text for text in ("fpsp sweep <i>", "params.on=true,null", "torch 2.1"))
    assert "i" not in page.tags


def test_a_report_needs_no_heavy_library():
    modules = "fpsp_ray.report.terminal, fpsp_ray.report.saved"
    code = f"import sys, {modules}; assert not {{'torch', 'ray', 'mlflow'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
