"""Optuna proposes settings, they are scored on validation folds, and only the winner meets the test viewers.

The search keeps no state of its own. Its sampler is seeded and its scores are stored, so running it again replays the
same trials at no cost, and then goes on.
"""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import TrialState

from fpsp_ray.console import err
from fpsp_ray.core.scoring import MAP_METRICS
from fpsp_ray.data.splits import fold_count
from fpsp_ray.errors import UserError
from fpsp_ray.experiment.grid import Cell, Grid, cells, ends
from fpsp_ray.experiment.sweepfile import Axes, Uniform, distinct
from fpsp_ray.pipeline.config import PARAMS, SETUP
from fpsp_ray.pipeline.evaluate import Run
from fpsp_ray.pipeline.labels import label_of, plain, split_name
from fpsp_ray.pipeline.scheduler import Scheduler
from fpsp_ray.pipeline.stages import upstream
from fpsp_ray.tracking.statistics import METRICS

ROUND = 10  # trials proposed at once; fixed, so that the path does not depend on the number of workers
WINNER = "search winner"
STATES = {"complete": TrialState.COMPLETE, "stopped": TrialState.PRUNED, "failed": TrialState.FAIL}


@dataclass
class Trial:
    settings: dict[str, Any]
    state: str = "complete"
    gain: float | None = None
    pareto: bool = False


def _suggest(ticket: optuna.Trial, key: str, values: list[Any]) -> Any:
    if isinstance(span := values[0], Uniform):
        if isinstance(span.low, int) and isinstance(span.high, int):
            return ticket.suggest_int(key, span.low, span.high, log=span.log)
        short = float(f"{ticket.suggest_float(key, span.low, span.high, log=span.log):.4g}")  # so that it can be typed
        return min(max(short, span.low), span.high)
    if len(values) == 1:
        return values[0]
    # By its index, so that a value that comes up again has the same key.
    if all(type(value) in (int, float) for value in values):
        return values[ticket.suggest_int(key, 0, len(values) - 1)]
    return values[ticket.suggest_categorical(key, range(len(values)))]


class Search:
    """Adds each split's winner to `grid`. Splits are searched apart, because one's pool is another's test viewers."""

    def __init__(self, grid: Grid, scheduler: Scheduler) -> None:
        assert grid.sweep.search
        self.grid, self.scheduler, self.options = grid, scheduler, grid.sweep.search
        self.validation = Grid(grid.planner, grid.cache, grid.sweep, grid.notes)
        self.each_value = Grid(grid.planner, grid.cache, grid.sweep, grid.notes)
        axes = grid.sweep.cases[0].axes
        if len(grid.sweep.cases) > 1 or axes.get("fold", [None]) != [None]:
            raise UserError("A search takes no cases and no fold. It explores the listed values, on every fold.")
        repeats = {"seed": [0]} | {key: axes[key] for key in ("seed", "test.subject") if key in axes}
        if varied := [key for key in (*SETUP, "fit") if key not in repeats and len(ends(axes.get(key, [0]))) > 1]:
            raise UserError(f"{varied[0]} changes what is measured, so a search cannot choose it. Give it one value.")
        if self.options.metric not in MAP_METRICS and axes.get("metrics") != ["scanpath"]:
            raise UserError(f"search.metric={self.options.metric} needs metrics=scanpath. Add that.")
        setup = {key: axes[key] for key in SETUP if key in axes} | repeats
        splits = [turn for cell in cells(setup) for turn in grid.turns(cell)]
        self.folds = min(fold_count(grid.planner.dataset, grid.planner.settings(split)) for split in splits)
        if not self.folds:
            raise UserError("A search needs a pool of at least three viewers, so that it can be divided into folds.")
        self.spaces = [self._space(axes | {key: [value] for key, value in split.items()}) for split in splits]
        self.each_value.check()

    def _space(self, axes: Axes) -> Axes:
        """The values that this dataset allows. One that was typed and cannot run is refused here, before any work."""
        # Spelt out, because a study that is handed the winner has other defaults for these.
        usual = {key: [self.grid.usual[key]] for key in ("method", "selection", "protocol")}
        axes = self.each_value.fitted(usual | axes | {"fold": list(range(self.folds))})
        first, space = {key: ends(values)[0] for key, values in axes.items()}, {}
        for key, values in axes.items():
            space[key] = distinct(one for value in ends(values) for one in self._checked(first, key, value, axes))
            if isinstance(values[0], Uniform) and len(space[key]) == 2:
                space[key] = [replace(values[0], low=space[key][0], high=space[key][1])]
            elif not space[key] or isinstance(values[0], Uniform):
                raise UserError(" ".join([f"This search cannot run with {key} on this data.", *self.grid.notes]))
            elif all(type(value) in (int, float) for value in space[key]):
                space[key].sort()
        return {key: values for key, values in space.items() if key != "fold"}

    def _checked(self, first: dict[str, Any], key: str, value: Any, axes: Axes) -> list[Any]:
        """The value as the functions that read it get it, or nothing if it cannot run."""
        readers = cells({name: axes[name] for name in ("method", "selection") if key.startswith(PARAMS)})
        runs = [run for cell in readers if (run := self.each_value.add_if_possible(first | cell | {key: value}))]
        return [run.used[key] for run in runs if key in run.used][:1] or [value] * bool(runs)

    def _score(self, trials: list[Trial], folds: int) -> None:
        """Gives each trial its mean gain over `usm` on the first so many folds."""
        grid, records = self.validation, self.scheduler.records
        runs = [[grid.add(trial.settings | {"fold": fold}) for fold in range(folds)] for trial in trials]
        controls = [[grid.runs[grid.controls[run.key]] for run in own] for own in runs]
        self.scheduler.complete([run for own in (*runs, *controls) for run in own])

        def mean(own: list[Run]) -> float:
            return fmean(viewer[self.options.metric] for run in own for viewer in records[run.key]["viewers"])

        for trial, own, theirs in zip(trials, runs, controls, strict=True):
            if all(run.key in records for run in (*own, *theirs)):
                trial.gain = round(mean(own) - mean(theirs), 6)  # so that float32 noise cannot decide between equals
            else:
                trial.gain, trial.state = None, "failed"

    def _merit(self, trial: Trial) -> float:
        assert trial.gain is not None
        return trial.gain * METRICS[self.options.metric]

    def _varies_a_model(self, space: Axes) -> bool:
        stages = upstream(stage for run in self.each_value.runs.values() for stage in run.stages)
        read = {key for stage in stages if stage.is_model for key in stage.used}
        return any(len(ends(values)) > 1 for key, values in space.items() if key in read)

    def _explore(self, space: Axes) -> list[Trial]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            study_name=WINNER,
            sampler=optuna.samplers.TPESampler(seed=space["seed"][0], n_startup_trials=ROUND),
            pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2),
            directions=["maximize", "minimize"] if self.options.pareto else ["maximize"],
        )
        # On a Pareto front a trial with few shots is wanted although its gain is poor.
        prunes = self._varies_a_model(space) and not self.options.pareto
        trials: list[Trial] = []
        while len(trials) < self.options.trials:
            tickets = [study.ask() for _ in range(min(ROUND, self.options.trials - len(trials)))]
            asked = [Trial({key: _suggest(ticket, key, space[key]) for key in space}) for ticket in tickets]
            if prunes:
                self._stop_the_poor(asked, tickets)
            self._score([trial for trial in asked if trial.state == "complete"], self.folds)
            for ticket, trial in zip(tickets, asked, strict=True):
                values = [self._merit(trial), self._shots(trial)] if trial.state == "complete" else None
                study.tell(ticket, values and values[: len(study.directions)], STATES[trial.state])
            trials += asked
            err.print(f"Search, {split_name(asked[0].settings)}: {len(trials)} of {self.options.trials} trials")
        return trials

    def _stop_the_poor(self, trials: list[Trial], tickets: list[optuna.Trial]) -> None:
        """Each trial trains on one fold. Only those that the pruner passes train on the others."""
        self._score(trials, 1)
        for ticket, trial in zip(tickets, trials, strict=True):
            if trial.state == "complete":
                ticket.report(self._merit(trial), step=1)
                if ticket.should_prune():
                    trial.state, trial.gain = "stopped", None

    def _shots(self, trial: Trial) -> int:
        return self.validation.add(trial.settings | {"fold": 0}).used.get("shots", 0)

    def _winner(self, trials: list[Trial]) -> Trial:
        """Also marks the front: the trials that none with as few shots has matched."""
        best = None
        scored = [trial for trial in trials if trial.state == "complete"]
        for trial in sorted(scored, key=lambda trial: (self._shots(trial), -self._merit(trial))):
            if best is None or self._merit(trial) > self._merit(best):
                best, trial.pareto = trial, True
        if best is None:
            raise UserError(f"No trial finished. {next(iter(self.scheduler.failures.values()))}")
        return best

    def run(self) -> dict[str, Any]:
        """`Outcome.search`."""
        explored = [self._explore(space) for space in self.spaces]
        winners = [self._winner(trials).settings for trials in explored]
        for space, winner in zip(self.spaces, winners, strict=True):
            used = self.grid.add(winner, WINNER).used
            chosen = label_of({key: plain(winner[key]) for key in space if len(ends(space[key])) > 1 and key in used})
            self.grid.notes[f"On the validation folds of {split_name(winner)}, the search chose {chosen}."] = None
        for failure in dict.fromkeys(self.scheduler.failures.values()):
            self.grid.notes[f"Some trials failed: {failure.splitlines()[0]}"] = None
        trials = [vars(trial) | {"settings": self._recorded(trial.settings)} for trials in explored for trial in trials]
        winner = self._recorded(winners[0])
        return {"metric": self.options.metric, "winner": winner, "folds": self.folds, "trials": trials}

    def _recorded(self, settings: Cell) -> dict[str, Any]:
        """Without the hyperparameters of methods that the trial did not use."""
        used = self.validation.add({**settings, "fold": 0}).used
        return {key: plain(value) for key, value in settings.items() if key in used or not key.startswith(PARAMS)}
