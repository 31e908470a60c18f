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
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module, metadata, util
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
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


def _writing_lines(steps: list[dis.Instruction]) -> set[int | None]:
    """Such as `torch.save(net, "last.pt")`, or `open("log.txt", "a")`."""

    def lines(pattern: str, *kinds: str) -> set[int | None]:
        chosen = (step for step in steps if step.opname in kinds and isinstance(step.argval, str))
        return {_line(step) for step in chosen if re.fullmatch(pattern, step.argval)}

    names = "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD"
    opened = lines("open", *names) & lines(r"[wax][bt+]*", "LOAD_CONST")
    return opened | lines(r"save\w*|write_(text|bytes)|touch|to_csv|dump", *names)


def _line(step: dis.Instruction) -> int | None:
    return step.positions and step.positions.lineno


class Code:
    """`digest` stands for what these values do. `modules` names the user's modules that they use.

    A file that the user's code names counts by what it holds, unless the code writes it, as it would a log.
    """

    def __init__(self, *values: Any) -> None:
        # A function's own package is followed even if it is installed.
        self._followed = {"fpsp_ray", *(_package(value.__module__) for value in values if type(value) is FunctionType)}
        self._seen: dict[int, tuple[int, Any]] = {}
        self._in_ours = False
        self._files: set[str] = set()
        self._written: set[str] = set()
        self.modules: set[str] = set()
        described = self._describe(values)
        contents = [(file, path_digest(file)) for file in sorted(self._files - self._written)]
        self.digest = hashlib.sha256(repr((described, contents)).encode()).hexdigest()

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
            case None | bool() | int() | float() | complex() | bytes():
                return value
            case str() | PurePath():
                if not self._in_ours and os.path.isfile(value):  # noqa: PTH113 - it takes any text
                    self._files.add(str(value))
                return str(value)
            case tuple():
                return [self._describe(item) for item in value]
            case set() | frozenset():
                return sorted(repr(self._describe(item)) for item in sorted(value, key=repr))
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
                fields = {name: field.default for name, field in getattr(value, "__pydantic_fields__", {}).items()}
                return self._describe((value.__bases__, fields)), self._members(vars(value))
            case ModuleType():
                self._note(value.__name__)
                return self._members(vars(value))
            case list():
                return self._describe(tuple(value))
            case dict() | MappingProxyType():
                return self._describe(tuple(value.items()))
            case torch.ScriptFunction():
                return value.code
        if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):  # by a decorator
            is_library = self._is_library(type(value).__module__)  # whose state, such as a cache, changes nothing
            return self._describe((wrapped, type(value))), None if is_library else self._members(vars(value))
        with suppress(Exception):  # what cannot be pickled, such as a lock, counts by its type
            reduced = value.__reduce_ex__(2)
            if isinstance(reduced, str):
                return reduced
            return self._describe((*reduced[:3], *(tuple(items or ()) for items in reduced[3:5])))
        return self._describe(type(value))

    def _note(self, module: str | None) -> None:
        if module and _package(module) != "fpsp_ray":
            self.modules.add(module)

    def _members(self, members: Mapping[str, Any]) -> Any:
        kept = [name for name in sorted(members) if not name.startswith("__") or type(members[name]) is FunctionType]
        return [(name, self._describe(members[name])) for name in kept]

    def _function(self, function: FunctionType) -> Any:
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is still empty
                cells.append(cell.cell_contents)
        # What a function declares enters its key through its inputs and settings.
        attributes = {name: value for name, value in vars(function).items() if name != "declaration"}
        outside, self._in_ours = self._in_ours, is_ours(function)
        values = self._describe((function.__defaults__, function.__kwdefaults__, tuple(cells)))
        described = values, self._members(attributes), self._code(function.__code__, function)
        self._in_ours = outside
        return described

    def _code(self, code: CodeType, function: FunctionType) -> Any:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        writing = set() if self._in_ours else _writing_lines(steps)
        importing = {_line(step) for step in steps if step.argval in ("import_module", "__import__")}
        described: list[Any] = [code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable]
        for at, step in enumerate(steps):
            value, is_named = step.argval, step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            if is_global := is_named and value in function.__globals__:
                value = self._attribute(function.__globals__[value], steps[at + 1 :])
            if isinstance(value, CodeType):
                found = self._code(value, function)
            elif step.opname == "IMPORT_NAME":
                found = self._imported(value, steps[at - 2].argval, steps[at - 1].argval, function)
            elif step.opname == "LOAD_CONST" and isinstance(value, str) and _line(step) in importing:
                found = self._imported(value, 0, None, function)
            elif is_global or step.opname == "LOAD_CONST":
                found = self._describe(value)
                if isinstance(found, str) and _line(step) in writing:
                    self._written.add(found)
            elif is_named and value in ("globals", "eval"):  # it may use anything in its module
                found = self._members(function.__globals__)
            else:
                found = repr(value)
            described.append((step.opname, found))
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
        try:
            if self._is_library(name):
                return self._library(name)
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
