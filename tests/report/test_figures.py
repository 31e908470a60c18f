"""Figures leave nothing out, and are fit for a paper and a phone."""

import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from fpsp_ray.report import charts, curves, examples
from fpsp_ray.report.view import views
from fpsp_ray.tracking.statistics import compare
from tests.report import made_up

pytestmark = pytest.mark.filterwarnings("error")

PHONE = 390 - 2 * 14  # pixels, inside the page's margins


@pytest.fixture
def drawn(monkeypatch):
    """Each figure's axes, by its title."""
    found, finish = {}, charts.finish
    monkeypatch.setattr(
        charts, "finish", lambda axes, title, *rest: finish(found.setdefault(title, axes), title, *rest)
    )
    return found


def test_each_figure_is_on_disk_one_column_wide_with_readable_type_and_no_title(published, tmp_path):
    page = published(made_up.with_exhibit(made_up.shots(sweep="shots")))
    files = {path.name for path in (tmp_path / "figures").iterdir()}
    assert len(files) == 2 * len(page.figures) > 20
    assert {"gain-in-cc-against-the-number-of-images.pdf", "predicted-and-true-maps-of-viewer-1.svg"} <= files
    assert {path.read_text(encoding="utf-8") for path in tmp_path.glob("figures/*.svg")} == set(page.svgs)
    for (title, texts), svg in zip(page.figures.items(), page.svgs, strict=True):
        root = ElementTree.fromstring(svg)
        units = float(root.get("viewBox").split()[2])
        smallest = min(map(float, re.findall(r'font-size(?:: |=")([\d.]+)', svg))) / units
        assert root.get("width") == "237.6pt"
        assert (smallest * 237.6 > 6.99, smallest * PHONE > 10) == (True, True), title
        assert title not in texts
        assert any("simulated data" in text for text in texts)
    for path in tmp_path.glob("figures/*.pdf"):
        pdf = path.read_bytes()
        assert b"/MediaBox [ 0 0 237.6" in pdf
        assert (b"/FontFile2" in pdf, b"/Type3" in pdf) == (True, False)


def test_no_text_runs_off_a_figure(published, drawn):
    long = "a name that goes on for far longer than anybody would want to read in a figure"
    cells = made_up.bayes(0.02, case=f"{long} 1", params_a=1) + made_up.bayes(0.03, case=f"{long} 2", params_a=2)
    cells += made_up.bayes(0.01, case="short", params_a=3) + made_up.fpsp(0.01, case=long)
    published(made_up.outcome(cells, [f"{long} {n}" for n in range(6)], dataset=long))
    assert len(drawn) >= 5
    with charts.styled():
        for title, axes in drawn.items():
            reach, (width, height) = axes.figure.get_tightbbox(), axes.figure.get_size_inches()
            assert min(reach.x0, reach.y0, width - reach.x1, height - reach.y1) > -0.01, title


def test_every_pair_is_drawn_and_those_that_differ_are_counted(published, drawn):
    def gain(cell):
        return 0.02 + 0.01 * (cell["selection"] == "isvf" and cell["shots"] % 4 == 0)

    page = published(made_up.outcome(made_up.fpsp(gain, selection=["ais", "isvf", "random"], shots=[*range(1, 81)])))
    title = "Difference in CC from random selection"
    assert sum(len(dots.get_offsets()) for dots in drawn[title].collections) == 160
    assert "FPSP, ISVF 20 better, 0 worse of 80" in " ".join(filter(None, page.figures[title]))
    assert "Of 160 pairs, 20 differ." in page.text
    assert len(pd.read_csv(io.StringIO(next(t for t in page.downloads[".csv"] if t.startswith("label,other"))))) == 160


def test_every_viewer_of_a_crowd_is_drawn(published, drawn):
    published(made_up.outcome(made_up.fpsp(0.02) + made_up.bayes(0.03), viewers=90))
    assert [len(line.get_xdata()) for line in drawn["Gain in CC by viewer"].lines[:2]] == [90, 90]
    assert drawn["Similarity between viewers"].images[0].get_array().shape == (90, 90)


def test_runs_with_identical_results_share_a_row_whose_name_compare_takes(published, tmp_path):
    outcome = made_up.outcome(made_up.fpsp(0.02, tau=[0.5, 0.7, 0.92, 0.94, 0.96, 0.98]))
    text, name = published(outcome).text, "fpsp tau=0.92 (also tau=0.94 to 0.98)"
    assert (name in text, "fpsp tau=0.94" in text, "fpsp tau=0.5 (also" in text) == (True, False, False)
    assert compare(outcome.results, name, "usm").verdict == "fell back to usm"
    assert len(pd.read_csv(tmp_path / "summary.csv")) == 7


def test_methods_share_a_figure_and_curves_that_coincide_both_show(drawn):
    cells = made_up.grid(lambda cell: cell["shots"] / 1000, method=["a", "b"], shots=[5, 10, 20])
    with charts.styled():
        curves.curves(views(made_up.outcome(cells + made_up.grid(0.01, method="c")))[0])
    first, second, level, _ = drawn["Gain in CC against the number of images"].lines
    assert first.get_ydata() == pytest.approx(second.get_ydata())
    assert (first.get_xdata() < second.get_xdata()).all()
    assert first.get_marker() != second.get_marker()
    assert first.get_linestyle() != second.get_linestyle()
    assert level.get_ydata() == pytest.approx([0.01, 0.01])


def test_a_sheet_of_maps_has_one_protocol_with_its_own_usm_and_the_opening_run_first():
    both = {"protocol": ["seen", "unseen"]}
    outcome = made_up.outcome(made_up.fpsp(0.02, **both) + made_up.bayes(0.04, **both))
    labels = [label for label in outcome.labels if label != "usm protocol=seen"]
    exhibit = made_up.exhibit([*labels[1:], labels[0]], ["1"])
    seen, unseen = views(replace(outcome, exhibit=exhibit))
    for view, usm in ((seen, exhibit["usm"]), (unseen, exhibit["predicted"][-1, 0])):
        maps = examples._predictions(view, exhibit, 0)
        assert view.names[list(maps)].tolist() == ["usm", "bayes", "fpsp"]
        assert np.array_equal(next(iter(maps.values())), usm)
        (sheet,) = examples.examples(view, is_first=False).blocks
        assert re.findall(r"protocol \w+", sheet.svg) == [f"protocol {view.protocol}"]


def test_a_report_replaces_its_own_figures_and_never_a_users(fpsp_report, tmp_path):
    made_up.tau().save(tmp_path / "tau")
    made_up.outcome(made_up.fpsp(0.02)).save(tmp_path / "one")
    assert fpsp_report("tau", "--to", "paper")[0] == 0
    figures = tmp_path / "paper/figures"
    own = [figures / name for name in ("mine.pdf", "gain-in-cc-by-viewer.svg", "fallback-rate-against-tau.pdf")]
    for path in own:
        path.write_text("my own")
    code, printed = fpsp_report("one", "--to", "paper")
    assert (code, "gain-in-cc-by-viewer.svg is not as fpsp wrote it" in printed) == (0, True)
    assert [path.read_text() for path in own] == ["my own"] * 3
    assert (figures / "gain-in-cc-by-viewer-2.svg").exists()
    assert not (figures / "gain-in-cc-against-tau.pdf").exists()  # it showed other results


def test_a_file_called_figures_is_refused(fpsp_report, tmp_path):
    made_up.tau().save(tmp_path / "tau")
    (tmp_path / "tau/figures").write_text("my own")
    code, printed = fpsp_report("tau")
    assert (code, "which is no folder" in printed, (tmp_path / "tau/figures").read_text()) == (2, True, "my own")
