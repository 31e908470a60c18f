import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import coverage
from fpsp_ray.errors import UserError
from fpsp_ray.report.view import views
from fpsp_ray.tracking.statistics import compare, summarise
from tests.report import made_up

GAIN = 0.02


def summary_of(outcome, results=None):
    return summarise(outcome.results if results is None else results, outcome.axes).set_index("label")


def studies(random, count, viewers, skewed):
    """`count` independent studies as labels of one table. Each viewer is held out in one to five of five splits."""
    trials = [(viewer, seed) for viewer in range(viewers) for seed in range(1 + viewer % 5)]
    viewer, seed = np.array(trials).T
    own = (random.gamma(4, 0.5, (count, viewers)) - 2) if skewed else random.normal(size=(count, viewers))
    gains = GAIN + 0.01 * own[:, viewer] + random.normal(0, 0.004, (count, len(trials)))
    scores = np.vstack([np.zeros(len(trials)), gains]) + random.normal(0.7, 0.05, len(trials))
    label = np.repeat(["usm", *map(str, range(count))], len(trials))
    seed = np.tile(seed, count + 1)
    return pd.DataFrame(
        {
            **{"label": label, "method": np.where(label == "usm", "usm", "fpsp"), "seed": seed, "CC": scores.ravel()},
            **{"run_key": label + "/" + seed.astype(str), "control_key": "usm/" + seed.astype(str)},
            **{"subject": np.tile(viewer, count + 1).astype(str), "protocol": "seen", "dataset": "toy"},
            **dict.fromkeys(["selection", "shots", "tau", "neighbours"]),
            **dict.fromkeys(["simulated", "blind", "fallback"], False),
        }
    )


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("viewers", [5, 10, 30])
def test_intervals_over_viewers_only_cover_95_percent_with_repeated_viewers(viewers, skewed):
    results = studies(np.random.default_rng(viewers), 2000, viewers, skewed)
    summary = summarise(results, []).query("method == 'fpsp'")
    covered = ((summary["CC_gain_low"] <= GAIN) & (summary["CC_gain_high"] >= GAIN)).mean()
    assert 0.935 <= covered <= 0.98

    # The simulation can tell: an interval that takes every row for a viewer covers far less.
    scores = results["CC"].to_numpy().reshape(2001, -1)
    assert (stats.ttest_1samp(scores[1:] - scores[0], GAIN, axis=1).pvalue > 0.05).mean() < 0.85


@pytest.mark.parametrize("name", coverage.SIMULATED)
def test_intervals_cover_viewers_and_images(name):
    population = coverage.SIMULATED[name]
    assert 0.93 <= coverage.coverage(coverage.studies(population, 1500, 6, 12), population.truth) <= 0.98


def test_on_twelve_images_of_real_gaze_a_method_with_no_true_gain_seldom_gets_a_verdict(osie):
    gains = coverage.blur_gains(osie.subset(np.arange(15), np.arange(160)))
    results = coverage.studies(coverage.recorded(gains, signs=True), 1000, 10, 12)
    assert 0.93 <= coverage.coverage(results, 0) <= 0.98
    assert coverage.coverage(results.drop(columns="trials_by_images"), 0) < 0.85


def test_a_full_design_has_the_variance_of_a_two_way_analysis():
    """With image effects that are symmetric, no allowance for skew enters."""
    random = np.random.default_rng(0)
    half = random.normal(size=(7, 6)) + 3 * random.normal(size=6)
    gains = np.hstack([half, -half]) + random.normal(size=(7, 1))
    results = made_up.outcome(made_up.fpsp(0), viewers=7, images=12).results
    scores = np.vstack([0 * gains, gains])
    results = results.assign(CC=scores.mean(1), CC_by_images=[*np.pad(scores, [(0, 0), (0, 20)])])

    rest = gains - gains.mean(0) - gains.mean(1, keepdims=True) + gains.mean()
    viewers, images = 12 * gains.mean(1).var(ddof=1), 7 * gains.mean(0).var(ddof=1) - (rest**2).sum() / (6 * 11)
    freedom = (viewers + images) ** 2 / (viewers**2 / 6 + images**2 / 11)
    expected = stats.t.interval(0.95, freedom, gains.mean(), np.sqrt((viewers + images) / gains.size))
    found = compare(results, "fpsp", "usm")
    assert (found.low, found.high, found.interval) == (*map(pytest.approx, expected), "viewers and images")


def test_a_pair_has_the_interval_of_a_gain_and_draws_add_no_viewers_or_images():
    results = coverage.studies(coverage.SIMULATED["each viewer in one to three splits"], 1, 8, 20)
    gain = summarise(results, []).iloc[1][["CC_gain", "CC_gain_low", "CC_gain_high"]].tolist()
    again = results.query("method == 'new'").assign(draw=1, run_key=lambda rows: rows["run_key"] + " again")
    for table in (results, pd.concat([results, again]).sample(frac=1, random_state=0)):
        found = compare(table, "0", "usm")
        assert [found.mean, found.low, found.high] == pytest.approx(gain)
    older = compare(results.drop(columns="trials_by_images"), "0", "usm")
    assert (older.mean, older.interval) == (pytest.approx(found.mean), "viewers only")
    assert found.low < older.low < older.high < found.high


def test_rows_on_different_splits_of_one_seed_are_not_paired():
    results = made_up.outcome(made_up.fpsp(GAIN, test_images=[0.2, 0.5])).results
    assert compare(results, "fpsp test.images=0.2", "fpsp test.images=0.5").verdict == "nothing to pair with"


def test_the_usm_under_another_name_is_neither_better_nor_worse():
    results = made_up.outcome(made_up.fpsp(0, tau=0.99) + made_up.grid(-0.2, method="b")).results
    assert {compare(results, *pair).verdict for pair in (("fpsp", "b"), ("b", "fpsp"))} == {"fell back to usm"}


@pytest.mark.parametrize("made", [made_up.paper, made_up.ablation, made_up.tau, made_up.search])
def test_compare_takes_the_names_that_were_printed(made):
    outcome = made(images=None)
    for view in views(outcome):
        rows = outcome.results[outcome.results["protocol"] == view.protocol]
        for label, name in view.names.items():
            assert compare(rows, name, "usm").mean == pytest.approx(view.summary.at[label, "CC_gain"]), name


def test_compare_takes_cases_keeps_to_one_protocol_and_names_the_candidates():
    results = made_up.ablation().results
    assert compare(results, "no offset", "bayes: full").mean == pytest.approx(-0.02)
    with pytest.raises(UserError, match=r"'full' could be any of 2 labels.*'fpsp ais .*', 'bayes ais "):
        compare(results, "full", "usm")
    cells = made_up.fpsp(GAIN, protocol=["seen", "unseen"]) + made_up.grid(-0.2, method="itti", protocol="unseen")
    results = made_up.outcome(cells).results
    assert compare(results, "fpsp", "itti").mean == pytest.approx(0.22)
    with pytest.raises(UserError, match="could be any of 2"):
        compare(results, "fpsp", "usm")


def test_a_viewer_weighs_the_same_however_many_splits_they_are_in():
    once = made_up.outcome(made_up.fpsp(GAIN))
    again = once.results.query("subject == '3'").assign(seed=1)
    again[["run_key", "control_key"]] += "/again"
    before, after = summary_of(once), summary_of(once, pd.concat([once.results, again]))
    pd.testing.assert_frame_equal(before.drop(columns=["splits", "runs"]), after.drop(columns=["splits", "runs"]))
    assert after[["viewers", "splits"]].to_numpy().tolist() == [[8, 2], [8, 2]]


def test_each_run_is_paired_with_its_own_control_in_any_row_order():
    outcome = made_up.paper(seeds=(0, 1))
    summary = summary_of(outcome)
    ours = summary.query("method == 'fpsp'")
    assert ours["CC_gain"].tolist() == pytest.approx([GAIN, GAIN])
    assert ours["control"].tolist() == ["usm protocol=seen", "usm protocol=unseen"]
    assert (ours["KLdiv_gain_high"] < 0).all()
    assert set(ours["CC_verdict"]) == set(ours["KLdiv_verdict"]) == {"better"}
    assert summary.query("method == 'itti'")["CC_verdict"].tolist() == ["not comparable", "worse"]
    shuffled = summary_of(outcome, outcome.results.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(summary, shuffled.loc[summary.index])


@pytest.mark.parametrize("viewers", [1, 2])
def test_two_viewers_claim_nothing(viewers):
    row = summary_of(made_up.outcome(made_up.fpsp(0.2), viewers=viewers, seeds=range(5))).iloc[1]
    assert row["CC_gain"] == pytest.approx(0.2)
    assert row[["CC_gain_low", "CC_gain_high"]].isna().all()
    assert row["CC_verdict"] == "too few viewers"


def test_fallbacks_give_finite_intervals_and_no_verdict():
    outcome = made_up.outcome(made_up.fpsp(0, tau=0.99), viewers=5)
    assert summary_of(outcome).iloc[1][["CC_gain_low", "CC_gain_high", "fallback"]].tolist() == [0, 0, 1]
    outcome.results.loc[9, ["CC", "fallback", "neighbours"]] = [outcome.results.at[9, "CC"] + 0.01, False, 5]
    row = summary_of(outcome).iloc[1]
    assert -0.03 < row["CC_gain_low"] < 0 < row["CC_gain_high"] < 0.03
    assert row[["CC_verdict", "fallback", "neighbours"]].tolist() == ["cannot be told apart", 0.8, 1]


def test_rounding_is_no_gain():
    outcome = made_up.outcome(made_up.fpsp(0, tau=0.99))
    outcome.results["fallback"] = False
    outcome.results.loc[outcome.results["method"] == "fpsp", "CC"] += 1e-8
    assert summary_of(outcome)["CC_verdict"].iloc[1] == "cannot be told apart"


def test_validation_folds_never_share_a_mean_with_the_test_split():
    summary = summary_of(made_up.outcome(made_up.fpsp(GAIN) + made_up.fpsp(0.1, fold=[0, 1])))
    ours = summary.query("method == 'fpsp'")
    assert ours["CC_gain"].tolist() == pytest.approx([GAIN, 0.1])
    assert ours["validation"].tolist() == [False, True]


def test_any_two_labels_compare_on_the_splits_that_both_have():
    cells = made_up.grid(GAIN, method=["a", "b"]) + made_up.grid(0.05, method="c", draw=[0, 1])
    results = made_up.outcome(cells, seeds=(0, 1)).results
    results.loc[results["seed"] == 1, "CC"] += 0.1
    results = results.query("not (label == 'a' and seed == 1)")
    assert compare(results, "a", "b").verdict == "cannot be told apart"
    ahead, behind = compare(results, "c", "a"), compare(results, "a", "c")
    assert (ahead.mean, ahead.viewers, ahead.verdict) == (pytest.approx(0.03), 8, "better")
    assert (behind.low, behind.high, behind.verdict) == (pytest.approx(-ahead.high), pytest.approx(-ahead.low), "worse")
    assert compare(results, "c", "a", "KLdiv").verdict == "better"
    with pytest.raises(UserError, match="Unknown label 'd'"):
        compare(results, "a", "d")
