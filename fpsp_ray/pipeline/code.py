"""A digest of the code that a function really uses: its own, and all that it refers to, in our package or the user's.

It reads bytecode, which is what runs, so comments and docstrings play no part and a notebook's cell needs no file.
An installed library counts by its version.
"""

import dis
import hashlib
import os
import re
import sys
import sysconfig
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module, metadata, util
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from fpsp_ray.files import file_digest

INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


def is_ours(function: Any) -> bool:
    return _package(function.__module__) == "fpsp_ray"


def is_installed(file: str) -> bool:
    return file.startswith((*INSTALLED, "<frozen")) or "-packages" in file


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except (metadata.PackageNotFoundError, ValueError):  # Pillow's is PIL, for one
        return ",".join(metadata.version(name) for name in _distributions().get(package, ()))


_distributions = cache(metadata.packages_distributions)


def _line(step: dis.Instruction) -> int | None:
    return step.positions and step.positions.lineno


def _lines_that_read(steps: list[dis.Instruction]) -> set[int | None]:
    """Such as `torch.load("weights.pt")`. A file that is named there counts by what it holds, and a log does not."""

    def lines(pattern: str) -> set[int | None]:
        return {_line(step) for step in steps if isinstance(step.argval, str) and re.fullmatch(pattern, step.argval)}

    return lines(r"open|(load|read|from)\w*|\w+(read|fromtxt)") - lines(r"[wax][bt+]*")


class Code:
    """`digest` stands for what these values do. `modules` names the user's modules that they use."""

    def __init__(self, *values: Any) -> None:
        # A function's own package is followed even if it is installed.
        self._followed = {"fpsp_ray", *(_package(value.__module__) for value in values if callable(value))}
        self._seen: dict[int, tuple[int, Any]] = {}
        self.modules: set[str] = set()
        self.digest = hashlib.sha256(repr(self._describe(values)).encode()).hexdigest()

    def _is_library(self, module: str | None) -> bool:
        package = _package(module)
        if package in self._followed or package == "__main__":
            return False
        if package in sys.stdlib_module_names:
            return True
        if package in sys.modules:
            return is_installed(getattr(sys.modules[package], "__file__", None) or "")
        spec = util.find_spec(package) if package else None
        return spec is not None and is_installed(spec.origin or "")

    def _library(self, module: str, name: str = "") -> Any:
        package = _package(module)
        return module, name, "" if package in sys.stdlib_module_names else _version(package)

    def _describe(self, value: Any) -> Any:
        """Nested lists of plain values, the same in every process."""
        match value:
            case None | bool() | int() | float() | complex() | str() | bytes():
                return value
            case tuple():
                return [self._describe(item) for item in value]
            case set() | frozenset():
                return sorted(repr(self._describe(item)) for item in sorted(value, key=repr))
            case PurePath():
                return value.name
            case np.ndarray() if value.dtype != object:
                return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case torch.Tensor():
                return str(value.dtype), self._describe(value.detach().cpu().to_dense().double().numpy())
            case property():
                return self._describe((value.fget, value.fset))
            case cached_property():
                return self._describe(value.func)
            case staticmethod() | classmethod():
                return self._describe(value.__func__)
            case ModuleType() if self._is_library(value.__name__):
                return self._library(value.__name__)
        if id(value) in self._seen:
            return "seen", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value  # holding it keeps its id from being used again
        return self._describe_new(value)

    def _describe_new(self, value: Any) -> Any:
        if isinstance(value, FunctionType | type):
            if self._is_library(value.__module__):
                return self._library(value.__module__, value.__qualname__)
            self._note(value.__module__)
        match value:
            case FunctionType():
                return self._function(value)
            case type():
                return self._describe(value.__bases__), self._members(value)
            case ModuleType():
                self._note(value.__name__)
                return self._members(value)
            case list():
                return self._describe(tuple(value))
            case dict():
                return self._describe(tuple(value.items()))
        if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):  # by `functools.cache` or a compiler
            return self._describe(wrapped)
        with suppress(Exception):  # what cannot be pickled, such as a lock, counts by its type
            reduced = value.__reduce_ex__(2)
            if isinstance(reduced, str):
                return reduced
            return self._describe((*reduced[:3], *(tuple(items or ()) for items in reduced[3:5])))
        return self._describe(type(value))

    def _note(self, module: str | None) -> None:
        if module and _package(module) != "fpsp_ray":
            self.modules.add(module)

    def _members(self, owner: Any) -> Any:
        members = sorted(vars(owner).items())
        kept = [(name, value) for name, value in members if not name.startswith("__") or type(value) is FunctionType]
        return self._describe(tuple(kept))

    def _function(self, function: FunctionType) -> Any:
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is still empty
                cells.append(cell.cell_contents)
        values = function.__defaults__, function.__kwdefaults__, tuple(cells)
        return self._describe(values), self._code(function.__code__, function)

    def _code(self, code: CodeType, function: FunctionType) -> Any:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        reading = set() if is_ours(function) else _lines_that_read(steps)
        described: list[Any] = [code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable]
        for at, step in enumerate(steps):
            value = step.argval
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and value in function.__globals__:
                value = self._attribute(function.__globals__[value], steps[at + 1 :])
            if isinstance(value, CodeType):
                described.append(self._code(value, function))
            elif step.opname == "IMPORT_NAME":
                described.append(self._imported(value, steps[at - 2].argval, steps[at - 1].argval, function))
            else:
                described.append((step.opname, self._describe(value)))
            if isinstance(value, str | PurePath) and _line(step) in reading and os.path.isfile(value):  # noqa: PTH113
                described.append(path_digest(value))
        return described

    def _attribute(self, value: Any, following: list[dis.Instruction]) -> Any:
        """Of `helpers.blur`, only the function `blur` is used, and not the rest of its module."""
        for step in following:
            if not isinstance(value, ModuleType) or self._is_library(value.__name__):
                break
            if step.opname not in ("LOAD_ATTR", "LOAD_METHOD") or step.argval not in vars(value):
                break
            self._note(value.__name__)
            value = vars(value)[step.argval]
        return value

    def _imported(self, name: str, level: int, names: tuple[str, ...] | None, function: FunctionType) -> Any:
        """An import inside a function."""
        name = util.resolve_name("." * level + name, function.__globals__.get("__package__"))
        if self._is_library(name):
            return self._library(name)
        try:
            module = __import__(name, fromlist=names) if names else import_module(name)
        except Exception:  # the function will say why when it runs
            return name
        self._note(name)
        return self._describe(tuple(getattr(module, own, None) for own in names) if names else module)


@cache
def code_digest(*values: Any) -> str:
    return Code(*values).digest


@cache
def path_digest(path: str | PurePath) -> str | None:
    """Of what a file holds, if there is one."""
    file = Path(path).expanduser()
    return file_digest(file) if file.is_file() else None


@cache
def folder_digest(path: str | PurePath) -> list[tuple[str, str]]:
    folder = Path(path).expanduser()
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return [(file.relative_to(folder).as_posix(), file_digest(file)) for file in files]


def read_again() -> None:
    """Code and files may have changed since they were last read."""
    for function in (code_digest, path_digest, folder_digest):
        function.cache_clear()
