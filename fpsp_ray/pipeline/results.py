"""From a plan and its stored records to an outcome."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from textwrap import shorten
from typing import Any

import pandas as pd

from fpsp_ray.data.splits import split
from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.pipeline.evaluate import Record
from fpsp_ray.pipeline.exhibit import exhibit
from fpsp_ray.pipeline.outcome import REPEATS, Outcome
from fpsp_ray.pipeline.plan import Plan
from fpsp_ray.pipeline.runs import Run

COLUMNS = ("method", "selection", "shots", "tau", "protocol", "seed")
TYPES = {"shots": "Int64", "tau": "float64", "fold": "Int64", "draw": "Int64", "neighbours": "Int64"}


def _spelt(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class Results:
    """Names a plan's runs, and lays out their records."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.dataset = plan, plan.planner.dataset

    @cached_property
    def _swept(self) -> list[str]:
        return [
            key for key in DEFAULTS if len({run.used[key] for run in self.plan.runs.values() if key in run.used}) > 1
        ]

    @cached_property
    def axes(self) -> list[str]:
        given = {key for case in self.plan.sweep.cases for key in case.axes} | set(self._swept)
        return [*COLUMNS, *(key for key in DEFAULTS if key in given and key not in COLUMNS)]

    def label(self, run: Run) -> str:
        """Names the configuration. Beyond the four main settings, it gives those that vary and are not at default."""
        if self.plan.sweep.search and (winner := self.plan.cases[run.key]):
            return winner  # each seed has its own, and they are averaged as one
        words = [run.used[key] for key in ("method", "selection") if key in run.used]
        shown = run.used | ({"tau": "median"} if run.key in self.plan.at_median else {})
        words += [f"{key}={shown[key]}" for key in ("shots", "tau") if key in run.used]
        return " ".join([*words, *self._unusual(run, self._swept)])

    def _unusual(self, run: Run, keys: Iterable[str]) -> list[str]:
        """`key=value` for those of `keys` that are not at their default, and that a name does not give anyway."""
        others = [key for key in keys if key in run.used and key not in (*COLUMNS[:4], *REPEATS)]
        return [f"{key}={_spelt(run.used[key])}" for key in others if run.used[key] != self.plan.usual[key]]

    def name(self, run: Run) -> str:
        """Names the run. What varies comes first, because MLflow's tables cut a name short."""
        method, *words = self.label(run).split(" ")
        words.sort(key=lambda word: word.partition("=")[0] not in self._swept)
        repeats = [f"{key}={run.used[key]}" for key in REPEATS if key in self.axes and run.used.get(key) is not None]
        # Other commands write to the same experiment, so what this one fixed is said too.
        fixed = self._unusual(run, (key for key in self.axes if key not in self._swept))
        return " ".join([method, *words, *fixed, *repeats])

    def subjects(self, run: Run) -> list[str]:
        return [self.dataset.subjects[i] for i in run.split.held_out]

    def _rows(self, run: Run, record: Record) -> Iterable[dict[str, Any]]:
        settings = {key: run.used.get(key) for key in self.axes}
        about = {
            "label": self.label(run),
            "case": self.plan.cases[run.key],
            "control_key": self.plan.controls[run.key],
            "blind": run.blind,
            "dataset": self.dataset.name,
            "simulated": self.dataset.simulated,
        }
        for subject, viewer in zip(self.subjects(run), record["viewers"], strict=True):
            scores = {key: value for key, value in viewer.items() if key not in ("similarity", "traits")}
            yield {"run_key": run.key, **settings, "subject": subject, **scores, **about}

    def _details(self, run: Run, record: Record) -> dict[str, Any]:
        viewers = dict(zip(self.subjects(run), record["viewers"], strict=True))
        return {
            "pool": [self.dataset.subjects[i] for i in run.split.pool],
            "selected": [self.dataset.images[run.split.train[i]] for i in record["selected"]],
            **{
                kind: {subject: viewer[kind] for subject, viewer in viewers.items() if viewer[kind]}
                for kind in ("similarity", "traits")
            },
        }

    def outcome(self, records: Mapping[str, Record], failures: Mapping[str, str], search: dict | None) -> Outcome:
        plan = self.plan
        runs = [run for run in plan.runs.values() if run.key in records]
        table = pd.DataFrame([row for run in runs for row in self._rows(run, records[run.key])])
        if not runs:
            table = pd.DataFrame(columns=["run_key", *self.axes, "subject", "CC", "Sim", "KLdiv", "label"])
        causes: dict[str, list[str]] = {}
        for key in filter(failures.__contains__, plan.runs):
            causes.setdefault(failures[key], []).append(self.name(plan.runs[key]))
        failed = [
            f"{len(names)} run(s) failed. {cause} ({shorten('; '.join(names), 200)})" for cause, names in causes.items()
        ]
        seeds = sorted({run.used["seed"] for run in plan.runs.values()})
        return Outcome(
            sweep=plan.sweep.name,
            description=plan.sweep.description,
            dataset=self.dataset.name,
            simulated=self.dataset.simulated,
            results=table.astype({column: kind for column, kind in TYPES.items() if column in table}),
            axes=self.axes,
            splits={str(seed): split(self.dataset, seed).names(self.dataset) for seed in seeds},
            notes=[*failed, *self.dataset.notes, *plan.notes],
            details={run.key: self._details(run, records[run.key]) for run in runs},
            search=search,
            exhibit=exhibit({self.label(run): run for run in _examples(runs, records)}, self.dataset, plan.builder),
        )


def _examples(runs: list[Run], records: Mapping[str, Record]) -> list[Run]:
    """For each method on the first split, the most shots and the highest τ without a fallback. Scores play no part."""
    first = [run for run in runs if run.truth.keys == runs[0].truth.keys and run.used.get("fit") != "other"]
    chosen = []
    for method in dict.fromkeys(run.used["method"] for run in first if run.used["method"] != "usm"):
        own = [run for run in first if run.used["method"] == method]
        own = [run for run in own if run.used.get("selection") == own[0].used.get("selection")]
        own = [run for run in own if not any(viewer["fallback"] for viewer in records[run.key]["viewers"])] or own
        chosen.append(max(own, key=lambda run: (run.used.get("shots", 0), run.used.get("tau", 0))))
    return sorted(chosen, key=lambda run: run.recipe.ranking is None)[:4]
