"""From a sweep's axes to its runs on one dataset."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fpsp_ray.core.scenes import Tensors
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.errors import UserError
from fpsp_ray.experiment.sweepfile import Axes, Sweep
from fpsp_ray.methods.fpsp.blend import agreement
from fpsp_ray.pipeline.builder import Builder
from fpsp_ray.pipeline.config import validate
from fpsp_ray.pipeline.graph import Flat
from fpsp_ray.pipeline.runs import Planner, Run
from fpsp_ray.pipeline.stages import Unavailable

PAPER_TAU = 0.7
TAU_STEPS = 40  # in a unit


def resolve(dataset: Dataset, given: Flat) -> dict[str, Any]:
    """Every setting: as given, or else as suits this dataset."""
    suited: dict[str, Any] = {} if dataset.files else {"network.image": False, "bayes.meaning": False}
    if not dataset.files and dataset.boxes is None:
        suited["selection"] = "ispsm"
    return dict(validate({**suited, **dataset.defaults, **given}))


def cells(axes: Axes) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


@dataclass
class Plan:
    """The runs that a command asks for, each with its `usm` control."""

    planner: Planner
    builder: Builder
    sweep: Sweep
    runs: dict[str, Run] = field(default_factory=dict)
    controls: dict[str, str] = field(default_factory=dict)
    cases: dict[str, str | None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set
    at_median: set[str] = field(default_factory=set)  # runs whose τ differs from split to split
    gpus: float | None = None
    workers: int = 1
    _agreements: dict[str, Tensors] = field(default_factory=dict)

    @cached_property
    def usual(self) -> dict[str, Any]:
        return resolve(self.planner.dataset, {})

    def add(self, given: Flat, case: str | None = None) -> Run:
        median = given.get("tau") == "median"
        flat = resolve(self.planner.dataset, {**given, "tau": 0} if median else given)
        if median:  # of this split's own pool, since another's holds this one's test viewers
            flat["tau"] = max(0.0, round(float(self._agreement(flat)["median"]), 4))
        control, run = self.planner.run({**flat, "method": "usm"}), self.planner.run(flat)
        for one, name in ((control, None), (run, case)):
            self.runs.setdefault(one.key, one)
            self.controls.setdefault(one.key, control.key)
            self.cases.setdefault(one.key, name)
        if median:
            self.at_median.add(run.key)
        if flat["train.gpus"] is not None:
            self.gpus = max(self.gpus or 0, flat["train.gpus"])
        self.workers = max(self.workers, run.used.get("train.workers", 1))
        if flat["train.workers"] > flat["train.batch"]:
            raise UserError(f"train.workers={flat['train.workers']} is more than train.batch={flat['train.batch']}.")
        return self.runs[run.key]

    def add_grid(self) -> None:
        for case in self.sweep.cases:
            added = [self.add_if_possible(cell, case.name) for cell in cells(self.fitted(case.axes))]
            same = {self.cases[run.key] for run in added if run}
            if case.name and same and case.name not in same:
                self.notes[f"On this data, {case.name!r} is the same as {same.pop() or 'usm'!r}."] = None
        if not self.runs:
            raise UserError(" ".join(["Nothing in this sweep can run on this data.", *self.notes]))

    def _gives_way(self, key: str) -> bool:
        return self.sweep.adapt and key not in self.sweep.typed

    def add_if_possible(self, cell: Flat, case: str | None = None) -> Run | None:
        try:
            return self.add(cell, case)
        except Unavailable as error:
            if not self._gives_way(error.setting):
                raise
            if error.setting == "selection" and cell["selection"] == "ais":
                self.notes["Without images there are no objects, so ispsm stands in for ais."] = None
                return self.add_if_possible({**cell, "selection": "ispsm"}, case)
            self.notes[f"Left out: {error}"] = None
            return None

    def fitted(self, axes: Axes) -> Axes:
        """These axes with `tau: auto` worked out, and with shots that the dataset can give."""
        axes = dict(axes)
        splits: Axes = {key: axes[key] for key in ("seed", "fold", "maps.sigma", "blend.maps") if key in axes}
        flats = [resolve(self.planner.dataset, cell) for cell in cells(splits)]
        if "auto" in axes.get("tau", ()):
            axes["tau"] = list(dict.fromkeys([*self._taus(flats), *(tau for tau in axes["tau"] if tau != "auto")]))
        most = min(len(self.planner.graph(flat).train.images) for flat in flats)
        if self._gives_way("shots") and max(axes.get("shots", [0])) > most:
            self.notes[f"There are only {most} training images, so shots stops there."] = None
            axes["shots"] = sorted({min(shots, most) for shots in axes["shots"]})
        return axes

    def _agreement(self, flat: Flat) -> Tensors:
        graph = self.planner.graph(flat)
        stage = graph.stage(agreement, graph.train, flat)
        if stage.key not in self._agreements:
            self._agreements[stage.key] = self.builder.fetch(stage)
        return self._agreements[stage.key]

    def _taus(self, flats: list[dict[str, Any]]) -> list[float]:
        lows, highs = zip(*(self._agreement(flat)["range"].tolist() for flat in flats), strict=True)
        steps = range(max(0, math.floor(min(lows) * TAU_STEPS)), min(TAU_STEPS, math.ceil(max(highs) * TAU_STEPS)) + 1)
        return sorted({0.0, PAPER_TAU, *(step / TAU_STEPS for step in steps)})
