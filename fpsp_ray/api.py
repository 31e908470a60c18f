"""The Python API: `sweep` a method; `select` a study, `personalize` it for a participant, and `Viewer.predict`."""

import inspect
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from fpsp_ray.core.declarations import Control, Input, Job, layer, model, needs
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Weighted
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError
from fpsp_ray.experiment.example import Example, make_example
from fpsp_ray.experiment.process import in_own_process
from fpsp_ray.experiment.sweepfile import Uniform, read_sweep
from fpsp_ray.pipeline.code import Code
from fpsp_ray.pipeline.functions import is_importable, name_of, named
from fpsp_ray.study.personalizing import BadRecording, personalize
from fpsp_ray.study.study import Study
from fpsp_ray.study.viewer import Viewer

if TYPE_CHECKING:
    from fpsp_ray.experiment.finished import Finished

__all__ = [
    "BadRecording",
    "Control",
    "Fit",
    "Geometry",
    "Input",
    "Job",
    "Scenes",
    "Shots",
    "Study",
    "UserError",
    "Viewer",
    "Weighted",
    "example",
    "layer",
    "loguniform",
    "model",
    "needs",
    "personalize",
    "select",
    "sweep",
    "uniform",
]

Location = str | os.PathLike[str]


def uniform(low: float, high: float) -> Uniform:
    """A continuous range, for a search."""
    return Uniform(float(low), float(high))


def loguniform(low: float, high: float) -> Uniform:
    return Uniform(float(low), float(high), log=True)


def sweep(
    name: Location | None = None,
    data: Location | None = None,
    workdir: Location = "fpsp-runs",
    settings: Mapping[str, Any] | None = None,
    *,
    out: Location | None = None,
    address: str | None = None,
    experiment: str | None = None,
    debug: bool = False,
) -> "Finished":
    """Runs a shipped sweep, a file, or `settings` alone, as `fpsp sweep` does.

    `settings` are by dotted key. A list is swept, and a method or a strategy may be a function. The work is done in a
    process of its own, unless `debug` keeps it in this one, without Ray.
    """
    settings = dict(settings or {})
    call = partial(_sweep, name, data, workdir, settings, out, address, experiment, debug)
    if debug:
        with patch.dict(os.environ):
            return call()
    return in_own_process(call, _modules(settings))


def _sweep(
    name: Location | None, data: Location | None, workdir: Location, settings: dict, out: Location | None, *options: Any
) -> "Finished":
    from fpsp_ray.experiment.driver import run_sweep

    file, source, settings = str(name) if name else None, str(data) if data else None, named(settings)
    command = f"fpsp_ray.api.sweep({file!r}, data={source!r}, settings={settings!r})"
    return run_sweep(read_sweep(file, settings, source), command, Path(workdir), Path(out) if out else None, *options)


def _modules(settings: Mapping[str, Any]) -> set[str]:
    """The user's modules that these settings use."""
    chosen = [settings[key] for key in ("method", "selection") if key in settings]
    listed = [one for value in chosen for one in (value if isinstance(value, list | tuple) else [value])]
    functions = [one for one in listed if inspect.isfunction(one)]
    return Code(*functions, [vars(function) for function in functions], dict(settings)).modules


def example(
    method: str | Callable[..., Fit] | None = None,
    data: Location = "demo",
    workdir: Location = "fpsp-runs",
    settings: Mapping[str, Any] | None = None,
) -> Example:
    """Real `shots` and `targets`, with whatever `method` needs. Without one, they have `usm`, `gaze` and `pixels`."""

    def anything(shots: Shots, settings: Any) -> None:
        pass

    chosen = method if isinstance(method, str) else name_of(method or anything)
    return make_example(str(data), Path(workdir), named({"method": chosen, **(settings or {})}))


def select(
    data: Location,
    to: Location,
    settings: Mapping[str, Any] | None = None,
    workdir: Location = "fpsp-runs",
    address: str | None = None,
    overwrite: bool = False,
) -> Study:
    """Fits on all of a dataset's viewers, and writes a study into `to`. `settings` are by dotted key."""
    given = named(settings or {})
    command = f"fpsp_ray.api.select({str(data)!r}, settings={given!r})"
    for key in {"method", "selection"} & given.keys():
        if callable((settings or {})[key]) and not is_importable((settings or {})[key]):
            raise UserError(f"A study imports its {key} when it is opened. Define {given[key]} in a module.")
    in_own_process(partial(_select, str(data), Path(to), given, command, Path(workdir), address, overwrite))
    return Study.load(Path(to))


def _select(*arguments: Any) -> None:
    from fpsp_ray.study.selecting import select_study

    select_study(*arguments)
