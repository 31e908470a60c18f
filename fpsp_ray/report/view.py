"""The results of one protocol, which alone may share a table or a figure, and ways to choose among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.pipeline.outcome import REPEATS, Outcome
from fpsp_ray.report.text import brief, count, plain, setting
from fpsp_ray.tracking.statistics import CONTROL, UNFAIR, paired, summarise

LEADING = ("fpsp", "bayes")
CONTROLS = ("usm", "uniform")
SIMULATED = "simulated data"
VALIDATION = "validation folds, not test results"
NOT_SALICON = "not the SALICON model"
BLIND = "never sees gaze on the test image, so it is comparable with protocol unseen only"


def stamp(outcome: Outcome, protocols: Sequence[str], validation: bool = False) -> str:
    """What every table and figure says of its data."""
    data = f"{outcome.dataset} ({SIMULATED})" if outcome.simulated else outcome.dataset
    return " · ".join([plain(data), f"protocol {' and '.join(protocols)}", *[VALIDATION] * validation])


@dataclass(frozen=True, eq=False)
class View:
    outcome: Outcome
    protocol: str
    validation: bool
    rows: pd.DataFrame  # `paired` results
    summary: pd.DataFrame  # indexed by label

    @property
    def source(self) -> str:
        return stamp(self.outcome, [self.protocol], self.validation)

    @cached_property
    def stamp(self) -> str:
        sample = f"{count(self.rows['subject'].nunique(), 'viewer')}, {count(self.rows['seed'].nunique(), 'split')}"
        fixed = ", ".join(f"{axis}={brief(value)}" for axis, value in self._fixed.items())
        return " · ".join(filter(None, [self.source, sample, fixed]))

    @cached_property
    def _fixed(self) -> dict[str, str]:
        """The main settings that every row shares. The stamp gives them, so that names need not."""
        levels = {axis: set(self.settings[axis]) - {""} for axis in ("selection", "shots", "tau")}
        return {axis: values.pop() for axis, values in levels.items() if len(values) == 1}

    @cached_property
    def settings(self) -> pd.DataFrame:
        """Each label's settings as text, empty where the method ignores them."""
        axes = dict.fromkeys(["method", "selection", "shots", "tau", *self.outcome.axes])
        kept = [axis for axis in axes if axis not in (*REPEATS, "protocol")]
        return self.summary[kept].astype(object).map(setting)

    @cached_property
    def names(self) -> pd.Series:
        """Each label as it is shown: by its case if it has one, and without what the stamp says."""
        method, case = self.summary["method"], self.summary["case"].fillna("").astype(str)
        labels = self.summary.index.to_series()
        fixed = [re.escape(self._fixed[axis]) if axis == "selection" else rf"{axis}=\S+" for axis in self._fixed]
        short = labels.str.replace(" (?:" + "|".join([r"protocol=\S+", *fixed]) + ")(?= |$)", "", regex=True)
        titled = case.mask([not c.startswith(m) for m, c in zip(method, case, strict=True)], method + ": " + case)
        titled = titled.mask(titled.duplicated(keep=False), short + ": " + case)
        short = short.mask((case != "") & (case != labels), titled)
        salgan = np.where(method == "salgan", f" ({NOT_SALICON})", "")
        misplaced = self.summary["CC_verdict"] == UNFAIR
        return (short if short.is_unique else labels).map(plain) + salgan + np.where(misplaced, " †", "")

    @cached_property
    def methods(self) -> dict[str, pd.Index]:
        """The labels of each method that may be judged against `usm`, without its own controls. Ours come first."""
        fair = ~self.summary["CC_verdict"].isin([CONTROL, UNFAIR])
        own = self.summary[fair & ~self.where("fit", "other") & ~self.where("shots", "0")]
        groups = {str(method): rows.index for method, rows in own.groupby("method", sort=False)}
        return {method: groups[method] for method in sorted(groups, key=lambda m: (m != "fpsp", m not in LEADING))}

    @cached_property
    def featured(self) -> list[str]:
        """A label for each method."""
        return [self.reference(labels) for labels in self.methods.values()]

    @cached_property
    def _remoteness(self) -> pd.Series:
        """How many settings of each label are off their defaults; among numbers, the nearer counts for less."""
        total = pd.Series(0.0, self.summary.index)
        for axis, values in self.settings.drop(columns="method").items():
            default = DEFAULTS.get(axis)
            total += (values != "") & (values != setting(default))
            if type(default) in (int, float):
                gap = (pd.to_numeric(values, errors="coerce") - default).abs().fillna(0)
                total += 0.1 * gap / (1 + gap)
        return total

    def where(self, axis: str, value: str) -> pd.Series:
        return self.settings[axis] == value if axis in self.settings else pd.Series(False, self.summary.index)

    def varying(self, labels: pd.Index) -> list[str]:
        return [str(axis) for axis, values in self.settings.loc[labels].items() if values[values != ""].nunique() > 1]

    def reference(self, labels: pd.Index) -> str:
        """The label that stands for `labels`. Scores play no part: the best cell of a grid is not a result.

        It has the commonest settings, as the base of an ablation does; in a full grid, those nearest the defaults.
        """
        rarity = pd.Series(0, labels)
        for _, values in self.settings.loc[labels].items():
            counts = values.map(values[values != ""].value_counts())
            rarity += counts <= counts.max() / 2
        return pd.DataFrame({"rarity": rarity, "far": self._remoteness[labels]}).sort_values(["rarity", "far"]).index[0]

    def along(self, labels: pd.Index, axes: Sequence[str], anchor: str) -> pd.Index:
        """Those of `labels` that differ from `anchor` in `axes` alone."""
        held = self.settings.drop(columns=list(axes))
        theirs, ours = held.loc[labels], held.loc[anchor]
        return labels[(theirs.eq(ours) | theirs.eq("") | ours.eq("")).all(axis=1)]

    def shortlist(self, limit: int) -> pd.Index:
        """At most `limit` labels: the controls, each method's reference, τ = 0.7, and an even sample of the rest."""
        labels, method = self.summary.index, self.summary["method"]
        tiers = [
            labels[method == "usm"][: max(1, limit // 4)],
            pd.Index(self.featured),
            labels[~method.duplicated()].difference(labels[method.isin(self.methods)], sort=False),
            labels[method.isin(CONTROLS) | self.where("shots", "0")][: limit // 4],
            labels[self.where("fit", "other")][:2],
            labels[self.where("tau", setting(DEFAULTS["tau"]))][:1],
        ]
        kept = pd.Index(list(dict.fromkeys(label for tier in tiers for label in tier))[:limit])
        rest = labels.difference(kept, sort=False)
        return labels[labels.isin([*kept, *thin(rest, limit - len(kept))])]

    def details(self, label: str, part: str) -> dict:
        """What the first run of `label` that recorded `part` recorded."""
        keys = self.rows[self.rows["label"] == label].sort_values("seed", kind="stable")["run_key"].unique()
        recorded = (self.outcome.details.get(key, {}) for key in keys)
        return next((details for details in recorded if details.get(part)), {})


def thin(items: pd.Index, limit: int) -> pd.Index:
    """At most `limit` evenly spaced items."""
    return items[np.linspace(0, len(items) - 1, min(limit, len(items))).round().astype(int)]


def views(outcome: Outcome) -> list[View]:
    if outcome.results.empty:
        return []
    rows, summary = paired(outcome.results), summarise(outcome.results, outcome.axes).set_index("label")
    return [
        View(outcome, str(protocol), bool(validation), rows[rows["label"].isin(part.index)], part)
        for (validation, protocol), part in summary.groupby(["validation", "protocol"], dropna=False)
    ]
