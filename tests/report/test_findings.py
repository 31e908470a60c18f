"""A report opens with the answer to its sweep's question."""

import re
from dataclasses import replace

import pytest

from fpsp_ray.report import findings, parts
from fpsp_ray.report.answers import Answer
from fpsp_ray.report.findings import headline
from fpsp_ray.report.terminal import show
from fpsp_ray.report.view import views
from tests.report import made_up

CURVE = {1: 0.004, 2: 0.015, 5: 0.021, 10: 0.03, 20: 0.037, 100: 0.04}


def said(outcome):
    return " ".join(findings.findings(views(outcome)[0]))


def test_the_headline_is_one_line_of_plain_text_that_names_its_data():
    outcome = made_up.outcome(made_up.fpsp(0.02))
    assert headline(outcome).startswith("fpsp beats usm (the universal map): +0.0200 CC")
    assert "toy (simulated data)" in headline(outcome)
    assert "\n" not in headline(made_up.ablation())
    assert headline(replace(outcome, results=outcome.results[:0])).startswith("No run finished")


def test_shots_gives_the_fewest_images_for_half_and_nine_tenths_of_the_gain(published):
    def gain(cell):
        return CURVE[cell["shots"]] if cell["selection"] == "ais" else CURVE[cell["shots"]] ** 2 * 25

    cells = made_up.bayes(gain, shots=list(CURVE), selection=["ais", "random"]) + made_up.fpsp(-0.01, shots=list(CURVE))
    outcome = made_up.outcome(cells)
    assert headline(outcome).startswith(
        "bayes with ais needs 5 images for half of its full gain, and 20 for nine tenths. With 100 images, it beats "
        "usm (the universal map) by +0.0400 CC. fpsp gains nothing over usm even with 100 images: -0.0100 CC"
    )
    assert "bayes random shots=100" + "10" + "100" + "+0.0400" in published(outcome).text


def test_shots_says_when_no_images_are_needed_and_when_the_curve_is_uneven():
    cells = made_up.bayes(lambda cell: (CURVE | {0: 0.025, 10: 0.01})[cell["shots"]], shots=[0, *CURVE])
    assert "bayes needs no images for half of its full gain, and 20 for" in said(made_up.outcome(cells))
    assert "with 10 images it is below half again" in said(made_up.outcome(cells))


def test_an_ablation_ranks_the_parts_and_leaves_out_its_controls(published):
    losses = {"small": 0.005, "none": 0, "largest": 0.03, "harmful": -0.01, "middling": 0.02}
    cells = made_up.bayes(0.04, case="full", params_part="all", fit="own")
    cells += made_up.bayes(-0.05, case="swapped", params_part="all", fit="other")
    for name, loss in losses.items():
        cells += made_up.bayes(0.04 - loss, case=name, params_part=name, fit="own")
    outcome = made_up.outcome(cells)
    ranking = "“largest” costs 0.0300 CC, “middling” costs 0.0200 CC and “harmful” gains 0.0100 CC."
    assert headline(outcome).startswith(f"What matters most in bayes: {ranking}")
    assert "matters less in bayes: “small” costs 0.0050 CC. Not shown to matter in bayes: “none”." in said(outcome)
    drawn = [
        text[7:] for text in published(outcome).figures["Difference in CC from the full method"] if "Bayes" in text
    ]
    assert drawn == ["largest", "middling", "harmful", "small", "none"]


def test_selection_names_the_strategies_that_win_and_where():
    def gain(cell):
        wins = cell["selection"] == "informative" and cell["method"] == "bayes" and cell["shots"] < 20
        return 0.02 + 0.01 * wins - 0.02 * (cell["selection"] == "ispsm" and cell["shots"] == 5)

    axes = {"shots": [5, 10, 20], "selection": ["ais", "ispsm", "informative", "random"]}
    outcome = made_up.outcome(made_up.fpsp(gain, **axes) + made_up.bayes(gain, **axes))
    assert headline(outcome).startswith(
        "informative beats random selection for bayes with 5 and 10 images (+0.0100 CC)."
    )
    assert "ispsm is worse than random selection for fpsp with 5 images (-0.0200 CC), and for bayes" in said(outcome)
    assert "ais cannot be told apart from random selection in any setting." in said(outcome)
    assert headline(made_up.outcome(made_up.fpsp(0.02, **axes))).startswith("No strategy is shown to beat random")


def test_several_methods_open_with_the_one_that_leads():
    outcome = made_up.outcome(made_up.fpsp(0.02) + made_up.bayes(0.04) + made_up.grid(0.0399, method="ridge"))
    assert headline(outcome).startswith("Of 3 methods, bayes scores highest. It beats usm (the universal map): +0.0400")
    assert "bayes beats fpsp; it cannot be told apart from ridge." in said(outcome)
    assert "this study cannot tell bayes from ridge" in said(outcome)


def test_a_sweep_that_is_named_after_a_question_opens_with_it():
    assert "random selection" in headline(made_up.shots())
    assert "for nine tenths" in headline(made_up.shots(sweep="shots"))


def test_a_new_question_can_open_the_report_and_bring_its_section_first(monkeypatch, published):
    monkeypatch.setitem(findings.QUESTIONS, "new", lambda view: Answer(["All is well."], [], 9, "Viewer by viewer"))
    text = published(made_up.outcome(made_up.fpsp(0.02))).text
    assert text.index("All is well.") < text.index("fpsp beats usm") < text.index("Viewer by viewer")
    assert text.index("Viewer by viewer") < text.index("Scores")


@pytest.mark.parametrize(
    ("gain", "options", "expected"),
    [
        (0.001, {}, r"With 8 held-out viewers and 20 test images, .* by 0.0010 CC, about \d\d held-out viewers and 20"),
        (0.001, {"images": None}, r"With 8 held-out viewers, .* about \d\d held-out viewers would have an 80% chance"),
        (0.00001, {}, "would take over 1,000 held-out viewers or 10,000 test images"),
        (0.2, {"viewers": 2}, "at a very rough guess, 3 held-out viewers and 20 test images"),
        (0.2, {"images": 4}, "at a very rough guess, 8 held-out viewers and 5 test images"),
        (0.2, {"viewers": 1}, "An interval takes at least 3 held-out viewers and 5 test images."),
    ],
)
def test_a_study_that_is_too_small_is_told_what_would_be_enough(gain, options, expected):
    assert re.search(expected, said(made_up.outcome(made_up.fpsp(gain), **options)))


def test_a_study_that_is_large_enough_gets_no_advice():
    assert "this study" not in said(made_up.outcome(made_up.fpsp(0.02) + made_up.grid(0, method="uniform")))


def test_terms_are_explained_under_the_opening_that_first_uses_them(published):
    text = published(made_up.tau()).whole
    assert text.index("usm (the universal map)") == text.index("usm")
    assert text.index("uniform is the blend") == text.index("uniform")
    assert text.index("seen is the protocol") < text.index("How the gain varies")
    assert "unseen" not in text


def test_a_caution_is_given_only_where_it_applies(published):
    assert "A grid is descriptive" in published(made_up.tau()).text
    assert "A grid is descriptive" not in published(made_up.ablation()).text
    unseen = published(made_up.outcome(made_up.grid(-0.2, method="itti", protocol="unseen"))).text
    assert not [
        words for words in ("comparable", "never sees", "Fallback", "share a row", "grid is") if words in unseen
    ]


def test_a_failed_run_is_announced_before_the_findings(published):
    text = published(made_up.tau(notes=["Shots were cut.", "2 run(s) failed. Out of memory."])).text
    assert text.index("2 run(s) failed") < text.index("fpsp beats usm") < text.index("Shots were cut.")


def test_the_page_and_the_terminal_split_a_gain_once(published):
    outcome, before = made_up.shots(), parts.parts.cache_info().misses
    published(outcome)
    show(outcome)
    headline(outcome)
    assert parts.parts.cache_info().misses == before + 1


def test_a_verdict_is_not_put_down_to_one_setting_where_another_differs_too():
    outcome = made_up.outcome(made_up.fpsp(0) + made_up.fpsp(0.02, tau=0.0, blend_nearest=3))
    assert "in one setting (fpsp tau=0.0 blend.nearest=3): +0.0200 CC" in headline(outcome)


def test_shots_says_when_the_fewest_images_that_were_tried_are_enough():
    outcome = made_up.outcome(made_up.bayes(0.02, shots=[5, 10, 20]))
    assert "needs 5 images, the fewest tried, for both half and nine tenths of its full gain" in headline(outcome)


def test_a_bound_just_under_zero_keeps_its_sign(published):
    low = views(made_up.outcome(made_up.fpsp(0.0)))[0].summary["CC_gain_low"].min()
    text = published(made_up.outcome(made_up.fpsp(-low - 0.00002))).text
    assert "cannot be told apart from usm" in text
    assert "(95% interval -0.0000 to" in text
    assert "[-0.0000, +0.0" in text


def test_a_sure_but_tiny_change_does_not_matter_most():
    losses = {"full": 0, "large": 0.1, "tiny": 0.006}
    cells = [cell for name, loss in losses.items() for cell in made_up.bayes(0.2 - loss, case=name, params_part=name)]
    text = said(made_up.outcome(cells))
    assert "most in bayes: “large” costs 0.1000 CC. What matters less in bayes: “tiny” costs 0.0060 CC." in text


def test_a_reference_that_fell_back_is_mentioned_once():
    cells = made_up.fpsp(0.0, tau=0.95, blend_nearest=0) + made_up.fpsp(0.02, tau=0.0, blend_nearest=3)
    text = said(made_up.outcome(cells, defaults={"tau": 0.95, "blend.nearest": 0}))
    assert "in one setting (fpsp tau=0.0 blend.nearest=3): +0.0200 CC." in text
    assert text.count("fell back") == 1
