"""From a grid and its records to an outcome's table, and to MLflow's runs."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from textwrap import shorten
from typing import Any

import pandas as pd

from fpsp_ray.core.declarations import Declaration
from fpsp_ray.experiment.grid import Grid
from fpsp_ray.pipeline.config import DEFAULTS, PARAMS
from fpsp_ray.pipeline.evaluate import Run, by_images
from fpsp_ray.pipeline.functions import declaration_of, load, parameters
from fpsp_ray.pipeline.labels import label_of, plain, spelt
from fpsp_ray.pipeline.outcome import REPEATS, Outcome
from fpsp_ray.pipeline.provenance import provenance
from fpsp_ray.pipeline.stages import digest, upstream
from fpsp_ray.pipeline.store import Record
from fpsp_ray.tracking.entries import Entry, Viewers
from fpsp_ray.tracking.run_names import run_names
from fpsp_ray.tracking.statistics import METRICS

MAIN = "method", "selection", "shots", "tau"
COLUMNS = *MAIN, "protocol", "seed"
TURN = "test.subject"
NOT_COMPARABLE = "Only one of this method and its usm sees gaze on the test image."
TYPES = {"tau": "float64"} | dict.fromkeys(["shots", "shots_seen", "fold", "draw", "neighbours"], "Int64")


def _declarations(runs: list[Run], key: str) -> dict[str, Declaration]:
    names = dict.fromkeys(run.used[key] for run in runs if run.used.get(key))
    return {name: declaration_of(load(name)) for name in names}


class Results:
    """Names a grid's runs, and lays out their records.

    The turns of leave-one-out are computed apart, and shown as one run in which every viewer is held out.
    """

    def __init__(self, grid: Grid, records: Mapping[str, Record], command: str) -> None:
        self.grid, self.records, self.dataset = grid, records, grid.planner.dataset
        self.provenance = provenance(command, grid.sweep.axes, grid.usual)
        values: dict[str, set[str]] = {}
        for run in grid.runs.values():
            for key, value in run.used.items():
                values.setdefault(key, set()).add(repr(value))
        keys = [key for key in (*DEFAULTS, *sorted(values.keys() - DEFAULTS.keys())) if key != TURN]
        self.swept = [key for key in keys if len(values.get(key, ())) > 1]
        others = [key for key in keys if key in grid.sweep.axes or key in self.swept or key.startswith(PARAMS)]
        self.axes = list(dict.fromkeys([*COLUMNS, *others]))

        alike: dict[str, list[Run]] = {}
        for run in grid.runs.values():
            together = run.key if run.used[TURN] is None else f"{self.label(run)} {self._repeats(run)}"
            alike.setdefault(together, []).append(run)
        # By the run_key that is shown.
        self.turns = {digest([run.key for run in runs]) if runs[1:] else runs[0].key: runs for runs in alike.values()}
        self.shown_key = {run.key: key for key, runs in self.turns.items() for run in runs}
        self._places = {key: place for place, key in enumerate(self.turns)}
        # The records that each shown run needs, and the shown runs that need each record.
        self._needed = {key: [run.key for run in (*runs, *self._controls(runs))] for key, runs in self.turns.items()}
        self._awaiting: dict[str, list[str]] = {}
        for key, needed in self._needed.items():
            for record in needed:
                self._awaiting.setdefault(record, []).append(key)

    def _unusual(self, run: Run, keys: Iterable[str]) -> dict[str, Any]:
        """Those of `keys` that are not at their default, and that a name does not give anyway."""
        used = {key: plain(run.used[key]) for key in keys if key in run.used and key not in (*MAIN, *REPEATS)}
        return {key: value for key, value in used.items() if key not in DEFAULTS or value != self.grid.usual[key]}

    def labelled(self, run: Run) -> dict[str, Any]:
        """The settings in a run's label: the main four, the hyperparameters that were set, and others that vary."""
        if self.grid.sweep.search and self.grid.cases[run.key]:
            return {}  # each split has its own winner, and they are averaged as one
        main = {key: run.used[key] for key in MAIN if key in run.used}
        if "tau" in main and run.key in self.grid.at_median:
            main["tau"] = "median"
        set_params = [key for key in self.grid.sweep.axes if key.startswith(PARAMS)]
        return main | self._unusual(run, [*self.swept, *set_params])

    def label(self, run: Run) -> str:
        return label_of(self.labelled(run)) or str(self.grid.cases[run.key])

    def _repeats(self, run: Run) -> dict[str, Any]:
        return {key: run.used[key] for key in REPEATS if key in self.axes and run.used.get(key) is not None}

    @cached_property
    def _names(self) -> dict[str, str]:
        # Other commands write to the same experiment, so what this one fixed is said too.
        fixed = [key for key in self.grid.sweep.axes if key not in self.swept]
        described = [
            (self.grid.cases[run.key], self.labelled(run) | self._unusual(run, fixed) | self._repeats(run))
            for run, *_ in self.turns.values()
        ]
        return dict(zip(self.turns, run_names(described), strict=True))

    def name(self, run: Run) -> str:
        return self._names[self.shown_key[run.key]]

    def _controls(self, runs: list[Run]) -> list[Run]:
        return [self.grid.runs[self.grid.controls[run.key]] for run in runs]

    def finished(self, keys: Iterable[str]) -> list[str]:
        """The shown runs that these records complete. A run waits for its control, since its gain is logged too."""
        shown = dict.fromkeys(key for record in keys for key in self._awaiting.get(record, ()))
        return [key for key in shown if all(record in self.records for record in self._needed[key])]

    def _viewers(self, runs: list[Run]) -> Iterator[tuple[Run, int, dict[str, Any]]]:
        """Each held-out viewer's run, their index in the dataset, and their scores."""
        for run in runs:
            for index, viewer in zip(run.split.held_out.tolist(), self.records[run.key]["viewers"], strict=True):
                yield run, index, viewer

    def _by_subject(self, runs: list[Run]) -> Viewers:
        return {self.dataset.subjects[index]: viewer for _, index, viewer in self._viewers(runs)}

    def entry(self, key: str) -> Entry:
        runs = self.turns[key]
        first, controls = runs[0], self._controls(runs)
        shared = {name: value for name, value in first.used.items() if all(r.used.get(name) == value for r in runs)}
        settings = {name: plain(shared.get(name, self.labelled(first).get(name, "several"))) for name in first.used}
        tags = {"dataset": self.dataset.name, "simulated": spelt(self.dataset.simulated)}
        tags |= {"command": self.provenance["command"], "settings": json.dumps(self.provenance["settings"])}
        tags |= {f"version.{name}": version for name, version in self.provenance["versions"].items()}
        if case := self.grid.cases[first.key]:
            tags["case"] = case
        if first.blind != controls[0].blind:
            tags["no_gain"], controls = NOT_COMPARABLE, []
        viewers, control = self._by_subject(runs), self._by_subject(controls)
        return Entry(key, self.name(first), settings, tags, viewers, control, self._places[key])

    def _rows(self, run: Run) -> Iterator[dict[str, Any]]:
        record = self.records[run.key]
        settings = {"run_key": self.shown_key[run.key]} | {key: plain(run.used.get(key)) for key in self.axes}
        about = {
            "label": self.label(run),
            "case": self.grid.cases[run.key],
            "control_key": self.shown_key[self.grid.controls[run.key]],
            "blind": run.blind,
            "dataset": self.dataset.name,
            "simulated": self.dataset.simulated,
        }
        columns = [f"{name}_by_images" for name in ("trials", *filter(METRICS.__contains__, record["viewers"][0]))]
        for (_, index, viewer), groups in zip(self._viewers([run]), by_images(record), strict=True):
            scores = {key: value for key, value in viewer.items() if key not in ("similarity", "traits")}
            yield (
                settings
                | {"subject": self.dataset.subjects[index]}
                | scores
                | about
                | dict(zip(columns, groups, strict=True))
            )

    def _table(self, runs: list[Run]) -> pd.DataFrame:
        table = pd.DataFrame([row for run in runs for row in self._rows(run)])
        if not runs:
            table = pd.DataFrame(columns=["run_key", *self.axes, "subject", "CC", "Sim", "KLdiv", "label", "case"])
        for key in self.axes:  # a column has one type, and a hyperparameter such as `float | str` need not
            if key.startswith(PARAMS) and table[key].dtype == object and table[key].dropna().map(type).nunique() > 1:
                table[key] = table[key].map(spelt, na_action="ignore")
        return table.astype({column: kind for column, kind in TYPES.items() if column in table})

    def _details(self, runs: list[Run]) -> dict[str, Any]:
        names, first = self.dataset.subjects, runs[0]
        pool = sorted({index for run in runs for index in run.split.pool.tolist()})
        details: dict[str, Any] = {
            "pool": [names[index] for index in pool],
            "selected": [self.dataset.images[first.split.train[i]] for i in self.records[first.key]["selected"]],
            "similarity": {},
            "traits": {},
        }
        for run, index, viewer in self._viewers(runs):
            if similarity := viewer["similarity"]:
                theirs = dict(zip(run.split.pool.tolist(), similarity, strict=False))
                details["similarity"][names[index]] = [theirs.get(other) for other in pool]
            if viewer["traits"]:
                details["traits"][names[index]] = viewer["traits"]
        return details

    def _splits(self) -> dict[str, dict[str, list[str]]]:
        """Each under its seed and, where a seed has several, under what else tells them apart."""
        runs = {run.split: run for run in self.grid.runs.values()}
        keys = "split", "test.viewers", "test.images", TURN, "fold"
        varied = [key for key in keys if len({run.used[key] for run in runs.values()}) > 1]
        return {
            f"{run.used['seed']} {label_of({key: run.used[key] for key in varied})}".strip(): split.names(self.dataset)
            for split, run in runs.items()
        }

    def _notes(self, table: pd.DataFrame, failures: Mapping[str, str]) -> list[str]:
        causes: dict[str, list[str]] = {}
        for key in filter(failures.__contains__, self.grid.runs):
            causes.setdefault(failures[key].partition("\n")[0], []).append(self.name(self.grid.runs[key]))
        notes = [
            f"{len(names)} run(s) failed. {cause} ({shorten('; '.join(names), 200)})" for cause, names in causes.items()
        ]
        if len(table) and len(short := table[(table["shots_seen"] < table["shots"]).fillna(False)]):
            notes.append(
                f"{short['subject'].nunique():,} viewer(s) saw fewer training images than shots asks for, and were "
                f"fitted on the {short['shots_seen'].min()} to {short['shots_seen'].max()} that they saw (shots_seen)."
            )
        return [*notes, *self.dataset.notes, *self.grid.notes]

    def _defaults(self) -> dict[str, Any]:
        runs = self.grid.runs.values()
        stages = upstream(stage for run in runs for stage in run.stages)
        functions = {run.method for run in runs} | {stage.function for stage in stages if stage.settings}
        params = {
            key: one.default for f in functions for key, one in parameters(f).items() if one.default is not one.empty
        }
        return {key: plain(value) for key, value in (self.grid.usual | params).items() if key in self.axes}

    def outcome(self, failures: Mapping[str, str], search: dict | None) -> Outcome:
        done = {key: [run for run in runs if run.key in self.records] for key, runs in self.turns.items()}
        runs = [run for turns in done.values() for run in turns]
        methods, strategies = _declarations(runs, "method"), _declarations(runs, "selection")
        return Outcome(
            sweep=self.grid.sweep.name,
            description=self.grid.sweep.description,
            dataset=self.dataset.name,
            simulated=self.dataset.simulated,
            results=(table := self._table(runs)),
            axes=self.axes,
            splits=self._splits(),
            notes=self._notes(table, failures),
            details={key: self._details(turns) for key, turns in done.items() if turns},
            search=search,
            labels={self.label(run): self.labelled(run) for run in runs},
            defaults=self._defaults(),
            methods={
                name: {"meaning": one.meaning, "caveat": one.caveat, "controls": [*map(asdict, one.controls)]}
                for name, one in methods.items()
            },
            titles={name: one.title for name, one in (methods | strategies).items() if one.title},
            provenance=self.provenance,
        )
