"""The results of one protocol, which alone may share a table or a figure, and ways to choose among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fpsp_ray.data.splits import LEAVE_ONE_OUT
from fpsp_ray.pipeline.labels import label_of
from fpsp_ray.pipeline.outcome import REPEATS, Outcome
from fpsp_ray.report.text import brief, count, plain, setting
from fpsp_ray.tracking.intervals import CROSSED, VIEWERS_ONLY
from fpsp_ray.tracking.names import UNFAIR_MARK
from fpsp_ray.tracking.statistics import CONTROL, FELL_BACK, UNFAIR, metrics_of, paired, summarise

SIMULATED = "simulated data"
VALIDATION = "validation folds, not test results"
SEVERAL = "several"  # a setting that differs among one label's runs
MOST_VIEWS = 4  # of one sweep: two protocols, on validation folds and on the test split
DECIMALS = 6  # of a score; beyond them is rounding
FEWEST_POINTS = 3  # of a curve; two values are a comparison, which a forest plot shows better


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
        seeds = self.rows["seed"].nunique()
        splits = count(seeds, "split")
        if (self.rows["split"] == LEAVE_ONE_OUT).all():
            splits = LEAVE_ONE_OUT + f", {seeds} seeds" * (seeds > 1)
        sample = f"{count(self.rows['subject'].nunique(), 'viewer')}, {splits}"
        fixed = ", ".join(f"{axis}={brief(value)}" for axis, value in self._fixed.items())
        return " · ".join(filter(None, [self.source, sample, fixed]))

    @cached_property
    def interval(self) -> str:
        """What its intervals cover."""
        return CROSSED if "trials_by_images" in self.rows else VIEWERS_ONLY

    @cached_property
    def _fixed(self) -> dict[str, str]:
        """The main settings that every row shares. The stamp gives them, so that names need not."""
        levels = {axis: set(self.settings[axis]) - {""} for axis in ("selection", "shots", "tau")}
        return {axis: values.pop() for axis, values in levels.items() if len(values) == 1 and SEVERAL not in values}

    @cached_property
    def configurations(self) -> dict[str, str]:
        """Each label as the outcome has it, without what tells validation folds from the test split."""
        first = self.rows.drop_duplicates("label")
        return dict(zip(first["label"], first["configuration"], strict=True))

    @cached_property
    def own_labels(self) -> dict[str, str]:
        """This view's label for each of the outcome's that it holds."""
        return {configuration: label for label, configuration in self.configurations.items()}

    def _stated(self, label: str) -> dict[str, Any]:
        """The settings that a label is made of."""
        return self.outcome.labels.get(self.configurations[label], {})

    @cached_property
    def settings(self) -> pd.DataFrame:
        """Each label's settings as text, empty where the method ignores them."""
        axes = dict.fromkeys(["method", "selection", "shots", "tau", *self.outcome.axes])
        kept = [axis for axis in axes if axis not in (*REPEATS, "protocol")]
        used = self.rows.groupby("label")[kept].count() > 0
        values = self.summary[kept].astype(object).map(setting)
        values = values.mask(used & (values == ""), SEVERAL)
        # A label may state a rule, as in tau=median, where its rows hold the numbers that came of it.
        rules = [
            {key: rule for key, rule in self._stated(label).items() if isinstance(rule, str)} for label in values.index
        ]
        stated = pd.DataFrame(rules, values.index, kept, object)
        return values.mask(stated.notna(), stated)

    def telling(self, label: str) -> dict[str, Any]:
        """The settings that a label is made of, without those that the stamp gives."""
        return {key: value for key, value in self._stated(label).items() if key not in (*self._fixed, "protocol")}

    def _short(self, label: str) -> str:
        kept = self.telling(label)
        return label_of(kept) + label.removeprefix(self.configurations[label]) if kept else label

    def title(self, name: str) -> str:
        """A method or a strategy as a paper spells it."""
        return plain(self.outcome.titles.get(name, name))

    def meaning(self, method: str) -> str:
        return plain(self._declared(method).get("meaning", ""))

    def caveat(self, label: str) -> str:
        return self._declared(self.summary.at[label, "method"]).get("caveat", "")

    def with_caveat(self, name: str, label: str) -> str:
        return plain(f"{name} ({caveat})" if (caveat := self.caveat(label)) else name)

    @cached_property
    def names(self) -> pd.Series:
        """Each label as it is shown: by its case if it has one, and without what the stamp says."""
        method, case = self.summary["method"], self.cases
        labels = self.summary.index.to_series()
        short = labels.map(self._short)
        titled = case.mask([not c.startswith(m) for m, c in zip(method, case, strict=True)], method + ": " + case)
        titled = titled.mask(titled.duplicated(keep=False), short + ": " + case)
        short = short.mask(case != "", titled)
        names = [self.with_caveat(name, label) for label, name in (short if short.is_unique else labels).items()]
        return pd.Series(names, labels.index) + np.where(self.summary["CC_verdict"] == UNFAIR, UNFAIR_MARK, "")

    @cached_property
    def cases(self) -> pd.Series:
        """The sweep file's name for each label, where that says more than the label."""
        cases = self.summary["case"].astype(object).fillna("").astype(str)
        return cases.mask(cases == cases.index.map(self.configurations), "")

    @cached_property
    def winner(self) -> str | None:
        """The label of a search's winner, which is a name and not a list of settings."""
        labels = self.summary.index[self.summary["method"] != "usm"] if self.outcome.search else []
        return next((label for label in labels if not self._stated(label)), None)

    def _declared(self, method: str) -> dict[str, Any]:
        return self.outcome.methods.get(method, {})

    @cached_property
    def controls(self) -> list[tuple[str, dict[str, Any]]]:
        """Each method, with each control that it declares."""
        methods = self.summary["method"].unique()
        return [(method, control) for method in methods for control in self._declared(method).get("controls", ())]

    @cached_property
    def offset_controls(self) -> list[tuple[str, str, Any]]:
        """Each method that can leave out a viewer's constant offset, with the setting and the value that do so."""
        return [(method, one["setting"], one["value"]) for method, one in self.controls if one.get("offset")]

    @cached_property
    def stand_ins(self) -> dict[str, str]:
        """The methods that serve as another's control, and that other."""
        return {control["value"]: method for method, control in self.controls if control["setting"] == "method"}

    @cached_property
    def _families(self) -> dict[str, pd.Index]:
        """The labels of each method but `usm`, in the sweep's order. A search's winner stands apart, and first."""
        family = self.summary["method"].mask(self.summary.index == self.winner, self.winner)
        is_control = self.where("fit", "other") | self.where("shots", "0")
        for _, axis, value in self.offset_controls:
            is_control |= self.where(axis, setting(value))
        kept = (family != "usm") & (~is_control | is_control.groupby(family).transform("all"))
        groups = {str(name): labels.index for name, labels in family[kept].groupby(family, sort=False)}
        return {name: groups[name] for name in sorted(groups, key=lambda m: (m != self.winner, m in self.stand_ins))}

    def families(self, among: pd.Series) -> dict[str, pd.Index]:
        """Each method's labels for which `among` holds, without its own controls unless it has nothing else."""
        return {name: kept for name, labels in self._families.items() if len(kept := labels[among[labels]])}

    @cached_property
    def methods(self) -> dict[str, pd.Index]:
        """The labels of each method that may be judged against `usm`."""
        return self.families(~self.summary["CC_verdict"].isin([CONTROL, UNFAIR]))

    @cached_property
    def references(self) -> dict[str, str]:
        """The label that stands for each method."""
        return {method: self.reference(labels) for method, labels in self.methods.items()}

    @property
    def featured(self) -> list[str]:
        return list(self.references.values())

    @cached_property
    def few_shots(self) -> pd.Series:
        """The mean of `shots_seen`, for the labels on which some viewer had fewer than `shots`."""
        short = self.rows["shots_seen"].astype(float) < self.rows["shots"].astype(float)
        return self.summary.loc[self.summary.index.isin(self.rows.loc[short, "label"]), "shots_seen"]

    @cached_property
    def _remoteness(self) -> pd.Series:
        """How many settings of each label are off their defaults; among numbers, the nearer counts for less."""
        total = pd.Series(0.0, self.summary.index)
        for axis, values in self.settings.drop(columns="method").items():
            default = self.outcome.defaults.get(str(axis))
            total += (values != "") & (values != setting(default))
            if type(default) in (int, float):
                gap = (pd.to_numeric(values, errors="coerce") - default).abs().fillna(0).clip(upper=1e9)
                total += 0.1 * gap / (1 + gap)
        return total

    def like_usm(self, metric: str) -> pd.Index:
        """The labels that score as `usm` does without having fallen back, such as a path's with no map of its own."""
        is_same = (self.rows[f"{metric}_gain"].round(DECIMALS) == 0).groupby(self.rows["label"]).all()
        others = self.summary.index[~self.summary["CC_verdict"].isin([CONTROL, FELL_BACK])]
        return others[is_same[others]]

    def where(self, axis: str, value: str) -> pd.Series:
        return self.settings[axis] == value if axis in self.settings else pd.Series(False, self.summary.index)

    def varying(self, labels: pd.Index) -> list[str]:
        settings = self.settings.loc[labels]
        return [str(axis) for axis, values in settings.items() if len(set(values) - {""}) > 1]

    def sole_axis(self, labels: pd.Index) -> str | None:
        """The setting that they all have and that alone tells them apart, if there is one."""
        differing = {
            str(axis): set(values) for axis, values in self.settings.loc[labels].items() if values.nunique() > 1
        }
        return next((axis for axis, values in differing.items() if len(differing) == 1 and "" not in values), None)

    def numbers(self, labels: pd.Index, axis: str) -> pd.Series:
        """The labels that have a number on `axis`, and that number, in its order."""
        numbers = pd.to_numeric(self.settings.loc[labels, axis], errors="coerce")
        return numbers[np.isfinite(numbers)].sort_values(kind="stable")

    def numeric_axes(self, labels: pd.Index) -> list[str]:
        """Those along which `labels` vary, with τ and C first."""
        axes = [axis for axis in self.varying(labels) if self.numbers(labels, axis).nunique() > 1]
        return sorted(axes, key=lambda axis: (axis != "tau", axis != "shots"))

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

    def line(self, method: str, axis: str) -> pd.Series:
        """The `numbers` of a method along one axis, with its other settings held at its reference's."""
        return self.numbers(self.along(self.methods[method], [axis], self.references[method]), axis)

    def held(self, method: str, free: Sequence[str]) -> str:
        """The settings of a method's reference, on the axes along which it varies, apart from `free`."""
        used = self.settings.loc[self.references[method]]
        axes = [axis for axis in self.varying(self.methods[method]) if axis not in free and used[axis]]
        return plain(", ".join(f"{axis}={used[axis]}" for axis in axes))

    @cached_property
    def twins(self) -> pd.Series:
        """For each label, the one that stands for all of its method's that give every viewer the same scores."""
        scores = self.rows[["subject", "seed", "fallback", *metrics_of(self.rows)]].round(DECIMALS)
        prints = pd.util.hash_pandas_object(scores, index=False).groupby(self.rows["label"]).sum()
        # A reference stands for its twins, and otherwise the first of those with the fewest unusual settings.
        unusual = np.floor(self._remoteness).mask(self.summary.index.isin(self.featured), -1)
        labels = unusual.sort_values(kind="stable").index.to_series()
        return labels.groupby([self.summary["method"], prints]).transform("first")[self.summary.index]

    def shortlist(self, limit: int) -> pd.Index:
        """The labels that have a row in a table of at most `limit`. Twins share one.

        Where there are too many, it has the controls, each method's reference, and the whole curves that fit.
        """
        labels, method = self.summary.index, self.summary["method"]
        if self.twins.nunique() <= limit:
            return labels[labels.isin(self.twins)]
        is_control = method.isin(["usm", *self.stand_ins]) | self.where("shots", "0")
        essential = [
            *labels[method == "usm"][: max(1, limit // 4)],
            *self.featured,
            *labels[~method.duplicated() & ~method.isin(self.methods)],
            *labels[is_control][: limit // 4],
            *labels[self.where("fit", "other")][:2],
        ]
        kept = set(self.twins[essential].unique()[:limit])
        for axis in self.numeric_axes(labels):
            curves = [label for name in self.methods for label in self.line(name, axis).index]
            if len(longer := kept | set(self.twins[curves])) <= limit:
                kept = longer
        return labels[labels.isin(kept)]

    def details(self, label: str, part: str) -> dict:
        """What the first run of `label` that recorded `part` recorded."""
        keys = self.rows[self.rows["label"] == label].sort_values("seed", kind="stable")["run_key"].unique()
        recorded = (self.outcome.details.get(key, {}) for key in keys)
        return next((details for details in recorded if details.get(part)), {})


@lru_cache(maxsize=1)  # the maps, the page, the terminal and MLflow all ask for the same sweep's
def views(outcome: Outcome) -> list[View]:
    if outcome.results.empty:
        return []
    rows, summary = paired(outcome.results), summarise(outcome.results, outcome.axes).set_index("label")
    found = [
        View(outcome, str(protocol), bool(validation), rows[rows["label"].isin(part.index)], part)
        for (validation, protocol), part in summary.groupby(["validation", "protocol"], sort=False, dropna=False)
    ]
    return sorted(found, key=lambda view: view.validation)  # protocols stay in the sweep's order
