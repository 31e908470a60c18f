"""Optuna proposes settings, Tune scores them on validation folds, and only the winner meets the test viewers.

The search keeps no state of its own. Its sampler is seeded and its scores are stored, so running it again replays the
same trials at no cost, and then goes on.
"""

from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

import optuna

from fpsp_ray.cluster.engine import Engine
from fpsp_ray.console import err
from fpsp_ray.data.splits import fold_count
from fpsp_ray.errors import UserError
from fpsp_ray.experiment.sweepfile import Axes
from fpsp_ray.pipeline.plan import Plan
from fpsp_ray.pipeline.runs import SETUP, Run
from fpsp_ray.tracking.statistics import METRICS

ROUND = 10  # trials proposed at once; fixed, so that the path does not depend on the number of workers
EARLY = 0.3  # the share of its steps after which a training is judged
WINNER = "search winner"

Point = dict[str, Any]


@dataclass
class Trial:
    settings: Point
    state: str = "complete"
    gain: float | None = None
    pareto: bool = False


def _propose(trial: optuna.Trial, space: Axes) -> Point:
    """Every value is one that the file lists, by its index, so that a point that comes up again has the same key."""

    def pick(key: str, values: list[Any]) -> int:
        if all(type(value) in (int, float) for value in values):
            return trial.suggest_int(key, 0, len(values) - 1)
        return trial.suggest_categorical(key, range(len(values)))

    return {key: values[pick(key, values) if len(values) > 1 else 0] for key, values in space.items()}


def _training(point: Point) -> tuple:
    return tuple((key, value) for key, value in point.items() if key.startswith(("train.", "network.")))


class Search:
    """Adds each seed's winner to `plan`. Seeds are searched apart, because one's pool is another's test viewers."""

    def __init__(self, plan: Plan, engine: Engine) -> None:
        assert plan.sweep.search
        self.plan, self.engine, self.options = plan, engine, plan.sweep.search
        self.validation = Plan(plan.planner, plan.builder, plan.sweep, notes=plan.notes)
        self.folds = fold_count(plan.planner.dataset)
        axes = plan.sweep.cases[0].axes
        if not self.folds:
            raise UserError("A search needs at least five viewers, so that its pool can be divided into folds.")
        if len(plan.sweep.cases) > 1 or axes.get("fold", [None]) != [None]:
            raise UserError("A search takes no cases and no fold. It explores the listed values, on every fold.")
        if varied := [key for key in (*SETUP, "fit") if key != "seed" and len(axes.get(key, ())) > 1]:
            raise UserError(f"{varied[0]} changes what is measured, so a search cannot choose it. Give it one value.")
        self.each_value = Plan(plan.planner, plan.builder, plan.sweep, notes=plan.notes)
        self.spaces = [self._space(axes | {"seed": [seed]}) for seed in axes.get("seed", [0])]
        plan.workers, plan.gpus = self.each_value.workers, self.each_value.gpus

    def _space(self, axes: Axes) -> Axes:
        """The values that this dataset allows. One that was typed and cannot run is refused here, before any work."""
        # Spelt out, because a study that is handed the winner has other defaults for these.
        usual = {key: [self.plan.usual[key]] for key in ("method", "selection", "protocol")}
        axes = self.plan.fitted(usual | axes | {"fold": list(range(self.folds))})
        first, space = {key: values[0] for key, values in axes.items()}, {}
        for key, values in axes.items():
            runs = [(self.each_value.add_if_possible(first | {key: value}), value) for value in values]
            space[key] = list(dict.fromkeys(run.used.get(key, value) for run, value in runs if run))
            if not space[key]:
                raise UserError(" ".join(["Nothing in this search can run on this data.", *self.plan.notes]))
            if all(type(value) in (int, float) for value in space[key]):
                space[key].sort()
        return {key: values for key, values in space.items() if key != "fold"}

    def _gains(self, points: list[Point], folds: int) -> list[float | None]:
        """Each point's mean gain over `usm` on the first so many folds, or None if it failed."""
        plan = self.validation
        runs = [[plan.add(point | {"fold": fold}) for fold in range(folds)] for point in points]
        needed = [one for own in runs for run in own for one in (run, plan.runs[plan.controls[run.key]])]
        self.engine.complete(needed)
        records = self.engine.store.read(run.key for run in needed)

        def scores(keys: list[str]) -> float:
            return fmean(viewer[self.options.metric] for key in keys for viewer in records[key]["viewers"])

        def gain(own: list[Run]) -> float | None:
            keys, controls = [run.key for run in own], [plan.controls[run.key] for run in own]
            # Rounded, so that float32 noise cannot decide between equals.
            return round(scores(keys) - scores(controls), 6) if records.keys() >= {*keys, *controls} else None

        return [gain(own) for own in runs]

    def _merit(self, gain: float | None) -> float:
        return -float("inf") if gain is None else gain * METRICS[self.options.metric]

    def _explore(self, space: Axes) -> list[Trial]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=space["seed"][0], n_startup_trials=ROUND),
            directions=["maximize", "minimize"] if self.options.pareto else ["maximize"],
        )
        trials: list[Trial] = []
        early: dict[tuple, float | None] = {}
        while len(trials) < self.options.trials:
            asked = [study.ask() for _ in range(ROUND)]
            proposed = [Trial(_propose(trial, space)) for trial in asked]
            if any(len(values) > 1 for _, values in _training(space)):
                self._stop_the_poor(proposed, space, early)
            # Cut short only now, so that a longer search judges these trials alike.
            proposed = proposed[: self.options.trials - len(trials)]
            going = [trial for trial in proposed if trial.state == "complete"]
            for trial, gain in zip(going, self._gains([trial.settings for trial in going], self.folds), strict=True):
                trial.gain, trial.state = gain, "failed" if gain is None else "complete"
            for ticket, trial in zip(asked, proposed, strict=False):
                if trial.gain is None:
                    study.tell(ticket, state=optuna.trial.TrialState["PRUNED" if trial.state == "stopped" else "FAIL"])
                else:
                    study.tell(ticket, [self._merit(trial.gain), self._shots(trial)][: len(study.directions)])
            trials += proposed
            err.print(f"Search, seed {space['seed'][0]}: {len(trials)} of {self.options.trials} trials")
        return trials

    def _stop_the_poor(self, proposed: list[Trial], space: Axes, early: dict[tuple, float | None]) -> None:
        """Each new training runs part of the way on one fold. Its trials stop if it is below the median so far."""
        # All are judged at one blend that never falls back, so that a trial's poor τ does not condemn its training.
        judged = {key: values[0] for key, values in space.items()} | {"shots": max(space.get("shots", [10]))}
        judged |= {"method": "fpsp", "tau": 0, "blend.nearest": 2, "train.stop": EARLY}
        proposed = [trial for trial in proposed if "train.steps" in self._used(trial)]
        new = list(dict.fromkeys(_training(t.settings) for t in proposed if _training(t.settings) not in early))
        early |= dict(zip(new, self._gains([judged | dict(training) for training in new], 1), strict=True))
        bar = median([self._merit(gain) for gain in early.values()] or [0])
        for trial in proposed:
            gain = early[_training(trial.settings)]
            trial.state = "failed" if gain is None else "stopped" if self._merit(gain) < bar else "complete"

    def _used(self, trial: Trial) -> Point:
        return self.each_value.add(trial.settings | {"fold": 0}).used

    def _shots(self, trial: Trial) -> int:
        return self._used(trial).get("shots", 0)

    def _winner(self, trials: list[Trial]) -> Trial:
        """Also marks the front: the trials that none with as few shots has matched."""
        scored = [trial for trial in trials if trial.gain is not None]
        if not scored:
            cause = next(iter(self.engine.failures.values()), "All were stopped early. Raise search.trials.")
            raise UserError(f"No trial finished. {cause}")
        best = None
        for trial in sorted(scored, key=lambda trial: (self._shots(trial), -self._merit(trial.gain))):
            if best is None or self._merit(trial.gain) > self._merit(best.gain):
                best, trial.pareto = trial, True
        assert best
        return best

    def run(self) -> dict[str, Any]:
        """`Outcome.search`."""
        explored = [self._explore(space) for space in self.spaces]
        winners = [self._winner(trials).settings for trials in explored]
        for space, winner in zip(self.spaces, winners, strict=True):
            used = self.plan.add(winner, WINNER).used
            chosen = " ".join(f"{key}={winner[key]}" for key in space if len(space[key]) > 1 and key in used)
            self.plan.notes[f"On the validation folds of seed {winner['seed']}, the search chose {chosen}."] = None
        for failure in dict.fromkeys(self.engine.failures.values()):
            self.plan.notes[f"Some trials failed: {failure}"] = None
        trials = [vars(trial) for trials in explored for trial in trials]
        return {"metric": self.options.metric, "winner": winners[0], "folds": self.folds, "trials": trials}
