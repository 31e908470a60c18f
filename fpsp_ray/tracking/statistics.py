"""Paired gains and their verdicts. A viewer counts once, however many splits or draws they appear in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fpsp_ray.errors import UserError, unknown
from fpsp_ray.pipeline.outcome import REPEATS
from fpsp_ray.tracking.intervals import MIN_VIEWERS, ROUNDING, Scores, intervals
from fpsp_ray.tracking.names import VALIDATION_SUFFIX, resolve

# The sign of an improvement.
METRICS = {"CC": 1, "Sim": 1, "KLdiv": -1, "NSS": 1, "AUC": 1, "IG": 1}
METRICS |= {"bits": 1, "ScanMatch": 1, "MultiMatch": 1, "SED": -1}
BETTER, WORSE, TIED = "better", "worse", "cannot be told apart"
FEW_VIEWERS, FEW_IMAGES, UNPAIRED = "too few viewers", "too few images", "nothing to pair with"
UNFAIR, FELL_BACK, CONTROL = "not comparable", "fell back to usm", "control"
DIVIDING = ("split", "test.viewers", "test.images")  # settings that give one seed several splits


@dataclass(frozen=True)
class Difference:
    """One label's score minus another's. The bounds are NaN with too few viewers or images, or if one is the USM."""

    mean: float
    low: float
    high: float
    viewers: int
    verdict: str
    interval: str  # what it covers: "viewers and images", or "viewers only" for results without scores by image


def _numbered(rows: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """A number for each row, the same where these columns agree."""
    return rows.groupby(columns, dropna=False).ngroup().to_numpy()


def _estimate(gaps: Scores, of: np.ndarray, viewers: np.ndarray, count: int, metric: str) -> pd.DataFrame:
    """The fields of a `Difference` for each of the means that `intervals` takes."""
    found = intervals(gaps, of, viewers, count)
    worst, best = np.sort(found[["low", "high"]].to_numpy() * METRICS[metric]).T
    tests = {
        UNPAIRED: found["viewers"] == 0,
        FEW_VIEWERS: found["viewers"] < MIN_VIEWERS,
        FEW_IMAGES: found.pop("few_images"),
        BETTER: worst > ROUNDING,
        WORSE: best < -ROUNDING,
    }
    return found.assign(verdict=np.select(list(tests.values()), list(tests), TIED))


def metrics_of(table: pd.DataFrame) -> list[str]:
    return [metric for metric in METRICS if metric in table and table[metric].notna().any()]


def _controls(rows: pd.DataFrame) -> np.ndarray:
    """The position of each row's control, or -1."""
    keys = pd.MultiIndex.from_frame(rows[["run_key", "subject"]])
    first = np.flatnonzero(~keys.duplicated())
    found = keys[first].get_indexer(pd.MultiIndex.from_frame(rows[["control_key", "subject"]]))
    return np.where(found < 0, -1, first[found])


def _gains(rows: pd.DataFrame, metric: str, controls: np.ndarray) -> Scores:
    scores = Scores.of(rows, metric)
    gains = scores - scores[controls]
    gains.means[controls < 0] = np.nan
    return gains


def paired(results: pd.DataFrame) -> pd.DataFrame:
    """`results` with each row's `control` (a label), its `<metric>_gain` over it, `validation` and `unfair`.

    A row is unfair if it sees gaze on the test image and its control does not, or the other way round.
    """
    absent = [name for name in (*REPEATS, *DIVIDING, "case", "shots_seen") if name not in results]
    rows = results.assign(**dict.fromkeys(absent, np.nan)).reset_index(drop=True)
    rows["validation"] = rows["fold"].notna()
    rows["configuration"] = rows["label"]
    if rows["validation"].nunique() > 1:  # folds share a label with the test split, but never a mean
        rows["label"] = rows["label"].mask(rows["validation"], rows["label"] + VALIDATION_SUFFIX)
    metrics = metrics_of(rows)
    rows = rows.astype(dict.fromkeys(metrics, float))
    control = rows[["label", "protocol", "blind", *metrics]].reindex(_controls(rows)).set_axis(rows.index)
    rows["control"] = control["label"]
    rows["protocol"] = rows["protocol"].astype(object).fillna(control["protocol"])
    rows["unfair"] = control["blind"].notna() & (rows["blind"] != control["blind"])
    for metric in metrics:
        rows[f"{metric}_gain"] = rows[metric] - control[metric]
    return rows


def summarise(results: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """A row per label, in their first order. Means are taken within each viewer, then over viewers."""
    rows = paired(results)
    metrics, counted = metrics_of(rows), ["fallback", "neighbours", "shots_seen"]
    rows[counted] = rows[counted].astype(float)
    settings = [axis for axis in ("method", "selection", "shots", "tau", "protocol", *axes) if axis not in REPEATS]
    described = list(dict.fromkeys(["case", *settings, "dataset", "simulated", "validation", "blind", "control"]))
    labels = rows.groupby("label", sort=False)
    summary = labels[described].first()
    # A search's winner may have other settings on each split, and then no single value describes it.
    for axis, differs in (labels[list(dict.fromkeys(settings))].nunique() > 1).items():
        if differs.any():
            summary[axis] = summary[axis].astype(object).mask(differs, "several" if axis == "method" else None)
    means = rows.groupby(["label", "subject"])[[*metrics, *counted]].mean().groupby("label").mean()
    summary[metrics] = means[metrics]

    of, viewers, controls = labels.ngroup().to_numpy(), _numbered(rows, ["dataset", "subject"]), _controls(rows)
    overruled = {UNFAIR: labels["unfair"].any(), FELL_BACK: means["fallback"] == 1, CONTROL: summary["method"] == "usm"}
    covered = []
    for metric in metrics:
        gain = _estimate(_gains(rows, metric, controls), of, viewers, len(summary), metric).set_axis(summary.index)
        for verdict, applies in overruled.items():
            gain.loc[applies & gain["viewers"].gt(0), "verdict"] = verdict
        for name, field in {"gain": "mean", "gain_low": "low", "gain_high": "high", "verdict": "verdict"}.items():
            summary[f"{metric}_{name}"] = gain[field]
        covered.append(gain["interval"])
    return summary.assign(
        interval=covered[0] if covered else "",
        viewers=labels["subject"].nunique(),
        splits=labels["seed"].nunique(),
        runs=labels["run_key"].nunique(),
        **{name: means[name] for name in counted},
    ).reset_index()


def paired_gaps(
    rows: pd.DataFrame, labels: Sequence[str], others: Sequence[str], metric: str = "CC", of_gains: bool = False
) -> tuple[Scores, pd.DataFrame]:
    """What `differences` averages: a gap for each pair, split and viewer, and a row that says whose it is."""
    wanted = rows["label"].isin({*labels, *others}).to_numpy()
    scores = _gains(rows, metric, _controls(rows))[wanted] if of_gains else Scores.of(rows[wanted], metric)
    rows = rows[wanted]
    rows = rows.assign(
        viewer=_numbered(rows, ["dataset", "subject"]),
        sitting=_numbered(rows, ["dataset", "subject", "seed", "fold", *DIVIDING]),
    )
    # Draws are averaged, which leaves a label one score for each viewer on each split.
    grouped = rows.groupby(["label", "sitting", "viewer"])
    scores = scores.averaged(grouped.ngroup().to_numpy())
    sittings = grouped[["fallback", "blind", "unfair"]].all().reset_index().reset_index(names="row")
    pairs = pd.DataFrame({"label": labels, "other": others}).reset_index(names="pair")
    both = pairs.merge(sittings, on="label").merge(
        sittings.rename(columns={"label": "other"}), on=["other", "sitting", "viewer"], suffixes=("", "_other")
    )
    return scores[both["row"].to_numpy()] - scores[both["row_other"].to_numpy()], both


def differences(
    rows: pd.DataFrame, labels: Sequence[str], others: Sequence[str], metric: str = "CC", of_gains: bool = False
) -> pd.DataFrame:
    """Each of `labels` minus its fellow in `others`, over the splits and viewers that both have in `paired` rows.

    `of_gains` subtracts their gains, each over its own control, in place of their scores.
    """
    gaps, both = paired_gaps(rows, labels, others, metric, of_gains)
    found = _estimate(gaps, both["pair"].to_numpy(), both["viewer"].to_numpy(), len(labels), metric)

    unfair = (both["unfair"] | both["unfair_other"]) & (both["blind"] != both["blind_other"])
    found.loc[both.loc[unfair, "pair"].unique(), "verdict"] = UNFAIR
    fell_back = both.groupby("pair")[["fallback", "fallback_other"]].all().any(axis=1)
    found.loc[fell_back.index[fell_back], ["low", "high", "verdict"]] = np.nan, np.nan, FELL_BACK
    return found[["mean", "low", "high", "viewers", "verdict", "interval"]]


def compare(results: pd.DataFrame, label: str, other: str, metric: str = "CC") -> Difference:
    """`label` minus `other`, paired by split and viewer. Each is a whole label, or a name that a report printed."""
    rows = paired(results)
    label, other = resolve(rows, label, other)
    if metric not in metrics_of(rows):
        raise UserError(unknown("metric", metric, metrics_of(rows)))
    return Difference(**differences(rows, [label], [other], metric).to_dict("records")[0])
