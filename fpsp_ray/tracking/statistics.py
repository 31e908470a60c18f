"""Paired gains and their intervals. The unit is the viewer, however many splits or draws they appear in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fpsp_ray.errors import UserError, unknown
from fpsp_ray.pipeline.outcome import REPEATS

METRICS = {"CC": 1, "Sim": 1, "KLdiv": -1, "NSS": 1, "AUC": 1, "IG": 1}  # the sign of an improvement
MIN_VIEWERS = 3
RESAMPLES = 1999
TAIL = 0.025
ROUNDING = 1e-6  # scores are computed in float32, so a smaller difference is none
BLOCK = 256  # rows resampled at once, to bound memory
BETTER, WORSE, TIED, UNKNOWN = "better", "worse", "cannot be told apart", "too few viewers"
UNPAIRED, UNFAIR, CONTROL = "nothing to pair with", "not comparable", "control"


@dataclass(frozen=True)
class Difference:
    """One label's score minus another's. The bounds are NaN below MIN_VIEWERS."""

    mean: float
    low: float
    high: float
    viewers: int
    verdict: str


def _bounds(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The 95% interval (rows, 2) of each row's mean; `weights` (n, RESAMPLES) are the resamples' shares of viewers.

    Each side is the wider of Student's t, exact for normal gains, and the bootstrap-t, which follows their skew.
    """
    n = values.shape[1]
    mean, spread = values.mean(1, keepdims=True), values.std(1, ddof=1, keepdims=True)
    z = (values - mean) / np.where(spread > 0, spread, 1)
    shift = z @ weights
    variance = (z**2 @ weights - shift**2) * n / (n - 1)
    # A resample of tied viewers (fallbacks all gain 0) has no spread, and would make the interval infinite.
    t = shift / np.sqrt(np.maximum(variance, 2 / n**2) / n)
    lower, upper = np.quantile(t, [TAIL, 1 - TAIL], axis=1)
    reach = np.maximum(np.stack([upper, -lower], 1), stdtrit(n - 1, 1 - TAIL))
    return mean + reach * [-1, 1] * spread / np.sqrt(n)


def estimate(by_viewer: pd.DataFrame, metric: str = "CC") -> pd.DataFrame:
    """The fields of a `Difference` for each row of differences: a column per viewer, NaN where they are absent."""
    values = by_viewer.to_numpy(float)
    present = np.isfinite(values)
    viewers = present.sum(1)
    bounds = np.full((len(values), 2), np.nan)
    for n in np.unique(viewers[viewers >= MIN_VIEWERS]):
        weights = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES).T / n
        alike = np.flatnonzero(viewers == n)
        for rows in np.split(alike, range(BLOCK, len(alike), BLOCK)):
            bounds[rows] = _bounds(values[rows][present[rows]].reshape(-1, n), weights)
    worst, best = np.sort(bounds * METRICS[metric]).T
    tests = {UNPAIRED: viewers == 0, UNKNOWN: viewers < MIN_VIEWERS, BETTER: worst > ROUNDING, WORSE: best < -ROUNDING}
    verdict = np.select(list(tests.values()), list(tests), TIED)
    columns = {"mean": by_viewer.mean(axis=1), "low": bounds[:, 0], "high": bounds[:, 1]}
    return pd.DataFrame({**columns, "viewers": viewers, "verdict": verdict}, index=by_viewer.index)


def metrics_of(table: pd.DataFrame) -> list[str]:
    return [metric for metric in METRICS if metric in table and table[metric].notna().any()]


def paired(results: pd.DataFrame) -> pd.DataFrame:
    """`results` with each row's `control` (a label), its `<metric>_gain` over it, and `validation`."""
    rows = results.assign(**{name: np.nan for name in (*REPEATS, "case") if name not in results})
    rows["validation"] = rows["fold"].notna()
    if rows["validation"].nunique() > 1:  # folds share a label with the test split, but never a mean
        rows["label"] = rows["label"].mask(rows["validation"], rows["label"] + " (validation)")
    controls = rows.drop_duplicates(["run_key", "subject"]).set_index(["run_key", "subject"])
    control = controls.reindex(pd.MultiIndex.from_frame(rows[["control_key", "subject"]])).set_axis(rows.index)
    rows["control"] = control["label"]
    rows["protocol"] = rows["protocol"].astype(object).fillna(control["protocol"])
    for metric in metrics_of(rows):
        rows[metric] = rows[metric].astype(float)
        rows[f"{metric}_gain"] = rows[metric] - control[metric].astype(float)
    return rows


def summarise(results: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """A row per label, in their first order. Means are taken within each viewer, then over viewers."""
    rows = paired(results)
    rows[["fallback", "neighbours"]] = rows[["fallback", "neighbours"]].astype(float)
    metrics = metrics_of(rows)
    settings = [axis for axis in ("method", "selection", "shots", "tau", "protocol", *axes) if axis not in REPEATS]
    described = list(dict.fromkeys(["case", *settings, "dataset", "simulated", "validation", "blind", "control"]))
    labels = rows.groupby("label", sort=False)
    summary = labels[described].first()
    # A search's winner may have other settings on each split, and then no single value describes it.
    for axis, differs in (labels[list(dict.fromkeys(settings))].nunique() > 1).items():
        if differs.any():
            summary[axis] = summary[axis].astype(object).mask(differs, "several" if axis == "method" else None)
    averaged = [*metrics, "fallback", "neighbours"]
    viewers = rows.groupby(["label", "subject"])[[*averaged, *(f"{metric}_gain" for metric in metrics)]].mean()
    means = viewers[averaged].groupby("label").mean()
    summary[metrics] = means[metrics]
    unfair = summary["blind"].astype(bool) & (summary["protocol"] != "unseen")
    for metric in metrics:
        gain = estimate(viewers[f"{metric}_gain"].unstack(), metric).drop(columns="viewers")
        summary[[f"{metric}_{name}" for name in ("gain", "gain_low", "gain_high", "verdict")]] = gain
        summary.loc[unfair, f"{metric}_verdict"] = UNFAIR
        summary.loc[summary["method"] == "usm", f"{metric}_verdict"] = CONTROL
    return summary.assign(
        viewers=labels["subject"].nunique(),
        splits=labels["seed"].nunique(),
        runs=labels["run_key"].nunique(),
        fallback=means["fallback"],
        neighbours=means["neighbours"],
    ).reset_index()


def differences(rows: pd.DataFrame, labels: Sequence[str], others: Sequence[str], metric: str = "CC") -> pd.DataFrame:
    """Each of `labels` minus its fellow in `others`, over the splits and viewers that both have in `paired` rows."""
    rows = rows[rows["label"].isin({*labels, *others})]
    trial = ["dataset", "seed", "fold", "subject"]
    scores = rows.fillna({"fold": -1}).groupby([*trial, "label"])[metric].mean().unstack("label")
    gaps = pd.DataFrame(scores[list(labels)].to_numpy() - scores[list(others)].to_numpy(), index=scores.index)
    return estimate(gaps.groupby(["dataset", "subject"]).mean().T, metric)


def compare(results: pd.DataFrame, label: str, other: str, metric: str = "CC") -> Difference:
    """`label` minus `other`, paired by split and viewer."""
    rows = paired(results)
    for kind, name, valid in (
        ("label", label, rows["label"].unique()),
        ("label", other, rows["label"].unique()),
        ("metric", metric, metrics_of(rows)),
    ):
        if name not in valid:
            raise UserError(unknown(kind, name, valid))
    return Difference(**differences(rows, [label], [other], metric).to_dict("records")[0])
