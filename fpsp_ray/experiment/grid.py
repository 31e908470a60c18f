"""From a sweep's axes to its runs on one dataset."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from fpsp_ray.core.scenes import Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.data.splits import LEAVE_ONE_OUT, TooSparse
from fpsp_ray.errors import UserError, unknown
from fpsp_ray.experiment.sweepfile import Axes, Sweep, Uniform
from fpsp_ray.methods import STAND_INS
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.config import DEFAULTS, PARAMS, SETUP
from fpsp_ray.pipeline.evaluate import Run
from fpsp_ray.pipeline.runs import Planner, method_of
from fpsp_ray.pipeline.stages import ImagePass, Stage, Unavailable

PLANNING_FIXATIONS = 5_000_000  # with more, even a look at the pool is more than planning should do
TAU_STEPS = 40  # in a unit
# What the range of β depends on.
BEHIND_TAU = *SETUP, "blend.maps", "backbone.model", "readout.steps", "device", "precision"

Cell = Mapping[str, Any]


def cells(axes: Axes) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


class Grid:
    """The runs that a command asks for, each with its `usm` control."""

    def __init__(self, planner: Planner, cache: Cache, sweep: Sweep, notes: dict[str, None] | None = None) -> None:
        self.planner, self.cache, self.sweep = planner, cache, sweep
        self.notes = {} if notes is None else notes  # an ordered set
        self.usual = planner.settings({})
        self.runs: dict[str, Run] = {}
        self.controls: dict[str, str] = {}
        self.cases: dict[str, str | None] = {}
        self.at_median: set[str] = set()  # runs whose τ differs from split to split
        # Stages that must be built before τ can be worked out. Until then, the paper's τ stands in.
        self.awaited: dict[str, Stage] = {}
        self.workers = 1
        self.share: float | None = None  # of a GPU
        self._setups: dict[Settings, Run] = {}

    def add(self, cell: Cell, case: str | None = None) -> Run:
        median = cell.get("tau") == "median"
        settings = self.planner.settings({**cell, "tau": DEFAULTS.tau} if median else cell)
        # Of this split's own pool, since another's holds this one's test viewers.
        if median and "tau" in method_of(settings)[1] and (agreement := self._agreement(settings)):
            settings |= {"tau": max(0.0, round(float(agreement["median"]), 4))}
        control, run = self._control(settings), self.planner.run(settings)
        for one, name in ((control, None), (run, case)):
            self.runs.setdefault(one.key, one)
            self.controls.setdefault(one.key, control.key)
            self.cases.setdefault(one.key, name)
        if median:
            self.at_median.add(run.key)
        if settings["train.gpus"] is not None:
            self.share = max(self.share or 0, settings["train.gpus"])
        self.workers = max(self.workers, run.used.get("train.workers", 1))
        return self.runs[run.key]

    def _control(self, settings: Settings) -> Run:
        if (setup := settings.only(BEHIND_TAU)) not in self._setups:
            self._setups[setup] = self.planner.run(settings | {"method": "usm"})
        return self._setups[setup]

    def add_all(self) -> "Grid":
        for case in self.sweep.cases:
            if ranges := [key for key, values in case.axes.items() if isinstance(values[0], Uniform)]:
                raise UserError(f"{ranges[0]} has a continuous range, which needs a search. Add search.trials=40.")
            turns = (turn for cell in cells(self.fitted(case.axes)) for turn in self.turns(cell))
            added = [self.add_if_possible(turn, case.name) for turn in turns]
            same = {self.cases[run.key] for run in added if run}
            if case.name and same and case.name not in same:
                self.notes[f"On this data, {case.name!r} is the same as {same.pop() or 'usm'!r}."] = None
        self.check()
        return self

    def check(self) -> None:
        if not self.runs:
            raise UserError(" ".join(["Nothing in this sweep can run on this data.", *self.notes]))
        declared = dict.fromkeys(key for run in self.runs.values() for key in run.used if key.startswith(PARAMS))
        inherited = self.sweep.tuned.winner.keys() - self.sweep.typed if self.sweep.tuned else ()
        self._check_fresh()
        for key in self.sweep.axes:
            if key.startswith(PARAMS) and key not in declared and key not in inherited:
                message = f"No method, strategy or model in this sweep has the keyword-only argument behind {key}."
                raise UserError(f"{message} {unknown('hyperparameter', key, declared)}" if declared else message)

    def _check_fresh(self) -> None:
        """A search's winner is not tested on the viewers that it was chosen on."""
        tuned, dataset = self.sweep.tuned, self.planner.dataset
        if not tuned or tuned.dataset != dataset.name:
            return
        chosen_on = set(next(iter(tuned.splits.values()))["pool"])
        tested = {i for run in self.runs.values() if run.used["fold"] is None for i in run.split.held_out.tolist()}
        if seen := [dataset.subjects[i] for i in sorted(tested) if dataset.subjects[i] in chosen_on]:
            raise UserError(
                f"The search chose its winner on the gaze of viewer {seen[0]}, whom this sweep would test. "
                "Keep to the search's first split, or run the search itself on these splits."
            )

    def turns(self, cell: Cell) -> Iterator[Cell]:
        """The cell itself or, under leave-one-out, the cell for each viewer's turn."""
        if cell.get("split", self.usual.split) != LEAVE_ONE_OUT or cell.get("test.subject") is not None:
            yield cell
            return
        for subject in self.planner.dataset.subjects:
            turn = {**cell, "test.subject": subject}
            try:
                self.planner.graph(self.planner.settings({key: turn[key] for key in SETUP if key in turn}))
            except TooSparse:
                self.notes[f"Viewer {subject} shares no test image with the others, and is not held out."] = None
            else:
                yield turn

    def _gives_way(self, key: str) -> bool:
        return self.sweep.adapt and key not in self.sweep.typed

    def add_if_possible(self, cell: Cell, case: str | None = None) -> Run | None:
        try:
            return self.add(cell, case)
        except Unavailable as error:
            if not self._gives_way(error.setting):
                raise
            if error.setting == "selection" and (other := STAND_INS.get(cell.get("selection", ""))):
                self.notes[f"Without images there are no objects, so {other} stands in for {cell['selection']}."] = None
                return self.add_if_possible({**cell, "selection": other}, case)
            self.notes[f"Left out: {error}"] = None
            return None

    def fitted(self, axes: Axes) -> Axes:
        """These axes with `tau: auto` worked out, and with shots that the dataset can give."""
        axes = dict(axes)
        setups = cells({key: ends(axes[key]) for key in BEHIND_TAU if key in axes})
        each = [self.planner.settings(turn) for cell in setups for turn in self.turns(cell)]
        if "auto" in axes.get("tau", ()):
            axes["tau"] = list(dict.fromkeys([*self._taus(each), *(tau for tau in axes["tau"] if tau != "auto")]))
        most = min((len(self.planner.graph(settings).train.images) for settings in each), default=0)
        shots = axes.get("shots", [0])
        if self._gives_way("shots") and not isinstance(shots[0], Uniform) and max(shots) > most:
            self.notes[f"There are only {most} training images, so shots stops there."] = None
            axes["shots"] = sorted({min(count, most) for count in shots})
        return axes

    def _agreement(self, settings: Settings) -> Tensors | None:
        graph = self.planner.graph(settings)
        try:
            stage = graph.stage("agreement", graph.train, settings)
        except Unavailable:  # the run will say why
            return None
        missing = [] if stage.key in self.cache.memory else self.cache.missing([stage])
        is_large = len(self.planner.dataset.fixations) > PLANNING_FIXATIONS
        if any(is_large or one.trains or isinstance(one, ImagePass) for one in missing):
            self.awaited[stage.key] = stage
            return None
        return self.cache.get(stage)

    def _taus(self, each: list[Settings]) -> list[float]:
        ranges = [agreement["range"].tolist() for agreement in map(self._agreement, each) if agreement]
        lowest = max(0, math.floor(min((low for low, _ in ranges), default=1) * TAU_STEPS))
        highest = min(TAU_STEPS, math.ceil(max((high for _, high in ranges), default=0) * TAU_STEPS))
        return sorted({0.0, DEFAULTS.tau, *(step / TAU_STEPS for step in range(lowest, highest + 1))})


def ends(values: list[Any]) -> list[Any]:
    """An axis's values, or the two ends of its continuous range."""
    return [values[0].low, values[0].high] if isinstance(values[0], Uniform) else values
