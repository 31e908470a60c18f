"""Finding a declared function, working out the settings that it gets, and calling it."""

import ast
import inspect
import pkgutil
import random
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ConfigDict, TypeAdapter, ValidationError

from fpsp_ray.core.declarations import Declaration, Input
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError, unknown
from fpsp_ray.methods import METHODS, STRATEGIES
from fpsp_ray.pipeline.code import is_ours
from fpsp_ray.pipeline.config import DEFAULTS, GIVEN, PARAMS, refusal
from fpsp_ray.pipeline.failures import cause

Function = Callable[..., Any]
BUILT_IN = METHODS | STRATEGIES
PLAIN_INPUTS = Input("usm"), Input("gaze", optional=True), Input("pixels", optional=True)
WORDS = {"true": "True", "false": "False", "none": "None"}
SHARE_OF_A_GPU = "train.gpus"  # changes no result, so no function reads it


def is_importable(function: Function) -> bool:
    """A function of a script, of a notebook or inside another is not."""
    return function.__module__ != "__main__" and "<" not in function.__qualname__


def name_of(function: Function) -> str:
    """The name under which `load` finds a function that was given from Python."""
    if not inspect.isfunction(function):
        raise UserError(f"{function!r} is not a function. Define one with `def`, and set its arguments as params.NAME.")
    name = f"{function.__module__}:{function.__qualname__}"
    if is_ours(function):
        return next((short for short, whole in BUILT_IN.items() if whole == name), name)
    if not is_importable(function) and function.__name__.lower() not in BUILT_IN:
        name = function.__name__
    GIVEN[name] = function
    return name


def named(settings: Mapping[str, Any]) -> dict[str, Any]:
    """These settings, with a name in place of each method or strategy that was given as a function."""
    found = dict(settings)
    for key in {"method", "selection"} & found.keys():
        values = found[key] if isinstance(found[key], list | tuple) else [found[key]]
        names = [value if isinstance(value, str) else name_of(value) for value in values]
        if len(set(names)) < len(set(values)):
            raise UserError(f"Two of these functions have one name: {', '.join(names)}. Rename one.")
        found[key] = names if isinstance(found[key], list | tuple) else names[0]
    return found


def load(name: str) -> Function:
    return GIVEN.get(name) or _imported(BUILT_IN.get(name, name))


def _imported(name: str) -> Function:
    """The function `module:function`. As with `python -m`, a module may lie in the current folder."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:  # whatever importing the user's module raises
        raise UserError(f"Cannot load {name}. Is its module in this folder, or installed? {cause(error)}") from error
    if not inspect.isfunction(function):
        raise UserError(f"{name} must be a function, defined with `def`.")
    return function


def declaration_of(function: Function, *reads: str) -> Declaration:
    """An undecorated function gets whatever costs nothing extra, and is taken to read `reads`."""
    return getattr(function, "declaration", None) or Declaration("function", PLAIN_INPUTS, reads)


@cache
def _dotted(reads: tuple[str, ...]) -> tuple[str, ...]:
    """Sections as their keys."""
    for read in reads:
        if not any(read in (key, key.partition(".")[0]) for key in DEFAULTS):
            raise UserError(f"{unknown('setting', read, DEFAULTS)} Keyword-only arguments need no `reads`.")
    return tuple(key for key in DEFAULTS if key != SHARE_OF_A_GPU and (key in reads or key.partition(".")[0] in reads))


@cache
def parameters(function: Function) -> dict[str, inspect.Parameter]:
    """Its keyword-only arguments, by their keys."""
    arguments = inspect.signature(function).parameters.values()
    return {PARAMS + one.name: one for one in arguments if one.kind is inspect.Parameter.KEYWORD_ONLY}


@cache
def takes_job(function: Function) -> bool:
    return len(inspect.signature(function).parameters) - len(parameters(function)) > 2


@cache
def _checker(function: Function, key: str) -> TypeAdapter:
    parameter = parameters(function)[key]
    kind = parameter.annotation
    if kind is parameter.empty:
        kind = Any if parameter.default is None or parameter.default is parameter.empty else type(parameter.default)
    if isinstance(kind, str):
        kind = eval(kind, vars(typing) | {"Path": Path} | inspect.unwrap(function).__globals__)
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))


def _checked(function: Function, key: str, settings: Settings) -> Any:
    parameter, checker = parameters(function)[key], _checker(function, key)
    if key not in settings and parameter.default is parameter.empty:
        raise UserError(f"{function.__name__} has no default for {parameter.name}. Set {key}.")
    value = settings[key] if key in settings else parameter.default  # noqa: SIM401 - `get` would refuse
    if value is None and parameter.default is None:
        return None
    if key in settings and isinstance(value, str):
        # Text from a command line may stand for a number, a truth value or a tuple.
        with suppress(ValueError, SyntaxError):
            return checker.validate_python(ast.literal_eval(WORDS.get(value.lower(), value)))
    try:
        return checker.validate_python(value)
    except ValidationError as error:
        raise UserError(f"For {function.__name__}, {refusal(error, key)}") from None


def own_settings(function: Function, declaration: Declaration, settings: Settings) -> Settings:
    """The settings that a function declares, with its hyperparameters checked against their annotations."""
    keys = _dotted((*declaration.reads, "device") if declaration.gpu else declaration.reads)
    return settings.only(keys) | {key: _checked(function, key, settings) for key in parameters(function)}


def call(function: Function, given: Any, settings: Settings, *job: Any) -> Any:
    """Calls a declared function on its `Scenes` or `Shots`.

    A user's gets copies of the layers and seeded random numbers, so that it can neither spoil nor feel another run.
    """
    params = {parameter.name: settings[key] for key, parameter in parameters(function).items()}
    if is_ours(function):
        return function(given, settings, *job, **params)
    with random_state(settings["seed"] if "seed" in settings else 0):  # noqa: SIM401 - `get` would refuse
        return function(given.copy(), settings, *job, **params)


@contextmanager
def random_state(seed: int) -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    cards = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(cards, device_type="cuda"):
            random.seed(seed)
            np.random.seed(seed)
            torch.manual_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
