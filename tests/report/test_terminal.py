import re

import numpy as np
import pytest

from fpsp_ray.console import out
from fpsp_ray.report.terminal import show
from fpsp_ray.tracking.statistics import METRICS
from tests.report import made_up


@pytest.fixture
def shown(monkeypatch):
    monkeypatch.setattr(out, "_width", 80)

    def lines(outcome):
        with out.capture() as capture:
            show(outcome)
        return capture.get().splitlines()

    return lines


def prose(lines):
    return " ".join(" ".join(lines).split()).replace(" (the universal map)", "")


def table(lines):
    """Each row's name, and the cells that follow it in every table."""
    rows = {}
    for name, cells in re.findall(r"^(\S.*?) +(\d+\.\d{4}(?: .*)?)$", "\n".join(lines), re.MULTILINE):
        rows.setdefault(name, []).extend(cells.split())
    return rows


def test_a_grid_is_described_and_its_best_cell_is_not_crowned(shown):
    lines = shown(made_up.tau(notes=["C was cut to 7.", *["Failed."] * 111]))
    text = prose(lines)
    assert "(simulated data) · protocol seen" in text
    assert "fpsp beats usm at tau=0.3 to 0.7: +0.0100 to +0.0300 CC." in text
    assert "Elsewhere it is worse than usm at tau=0.8: -0.0100 CC. It cannot be told apart from usm at tau=0: " in text
    assert "Every viewer fell back to usm at tau=0.99." in text
    assert "At tau=0.7: +0.0150 CC" in text
    assert "tau=0.5" not in text[text.index("fpsp beats usm") :]
    assert "fpsp sweep search" in text
    assert "C was cut to 7." in text
    assert (text.count("Failed."), "100 more notes" in text) == (11, True)
    assert next(line for line in lines if "tau=0.99" in line).endswith("100%")


def test_a_long_table_keeps_the_controls_and_the_papers_tau_and_summarises_the_rest(shown):
    taus = np.linspace(0, 0.9, 91).round(2).tolist()
    lines = shown(made_up.outcome(made_up.fpsp(0.01, tau=taus) + made_up.grid(0, method="uniform")))
    assert list(table(lines)) == ["usm", "fpsp tau=0.7", "uniform"]
    assert "Only in summary.csv: 90 settings of fpsp, with gains of +0.0100 CC (90 better)." in prose(lines)
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("gain", "options", "expected"),
    [
        (0, {}, "fpsp cannot be told apart from usm: +0.0000 CC"),
        (-0.02, {}, "fpsp is worse than usm: -0.0200 CC"),
        (0.2, {"images": 4}, "fpsp has too few images to be judged against usm"),
        (0.2, {"viewers": 2}, "fpsp has too few viewers to be judged against usm"),
    ],
)
def test_a_null_result_is_reported_as_one(shown, gain, options, expected):
    text = prose(shown(made_up.outcome(made_up.fpsp(gain), simulated=False, **options)))
    assert expected in text
    assert not any(word in text for word in ("beats", "simulated", "grid"))


def test_methods_that_tie_are_said_to(shown):
    assert "fpsp cannot be told apart from bayes" in prose(
        shown(made_up.outcome(made_up.fpsp(0.02) + made_up.bayes(0.02)))
    )


def test_every_method_has_a_sentence_and_meets_every_other(shown):
    cells = made_up.fpsp(0.02) + made_up.bayes(0.04) + made_up.grid(0.03, method="lab:net")
    text = prose(shown(made_up.outcome(cells + made_up.grid(0.06, method="ridge"))))
    assert all(f"{method} beats usm" in text for method in ("fpsp", "bayes", "lab:net", "ridge"))
    assert "fpsp is worse than bayes, lab:net and ridge." in text
    assert "bayes beats lab:net; it is worse than ridge." in text
    assert "lab:net is worse than ridge: -0.0300 CC" in text


def test_only_a_method_that_differs_from_its_control_in_blindness_is_not_comparable(shown):
    outcome = made_up.outcome(made_up.fpsp(0.02, blind=True) + made_up.bayes(0.04))
    outcome.results.loc[outcome.results["method"] == "usm", "blind"] = True  # as with usm.folder
    text = prose(shown(outcome))
    assert "fpsp beats usm" in text
    assert "bayes is not comparable with usm: it sees gaze on the test image, and its usm does not." in text
    assert not any(words in text for words in ("never sees", "than bayes", "bayes beats"))


def test_shots_seen_are_shown_where_they_fall_short(shown):
    assert "shots seen" not in prose(shown(made_up.outcome(made_up.fpsp(0.02))))
    lines = shown(made_up.outcome(made_up.fpsp(0.02, shots=100, shots_seen=7) + made_up.fpsp(0.02, shots=5)))
    assert [cells[6:] for cells in table(lines).values()] == [[], ["7.0"], []]


def test_names_stay_text(shown):
    text = prose(shown(made_up.outcome(made_up.fpsp(0.02, case="[/red] :smile:\x1b[2J"), dataset="[bold]x")))
    assert "[/red] :smile:" in text
    assert "[bold]x" in text
    assert "\x1b[2J" not in text


def test_eighty_columns_show_every_metric_however_long_the_names_are(shown):
    cells = made_up.fpsp(0.02, tau=[0.5, 0.99], shots_seen=7, params_a_very_long_name_of_a_hyperparameter=True)
    outcome = made_up.outcome(cells)
    more = [metric for metric in METRICS if metric not in outcome.results]
    outcome.results[more] = 12.5
    lines = shown(outcome)
    first, *others = [line.split() for line in lines if line.startswith("Run ")]
    assert first[1:8] == ["CC", "Sim", "KLdiv", "CC", "gain", "95%", "interval"]
    assert set(more) <= {heading for headings in others for heading in headings}
    assert table(lines)["usm"].count("12.5000") == len(more)
    assert max(map(len, lines)) <= 80
    assert "…" not in prose(lines)


def test_terms_are_explained_once_and_before_the_first_table_that_uses_them(shown):
    text = prose(shown(made_up.paper()))
    assert text.index("usm is the universal") < text.index("seen is the protocol") < text.index("Run CC")
    assert text.index("Run CC") < text.index("unseen is the protocol") < text.rindex("Run CC")
    assert (text.count("usm is the universal"), "uniform" in text) == (1, False)
