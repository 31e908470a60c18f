"""A key follows the code that a function really uses."""

import importlib
import subprocess
import sys

import cloudpickle
import pytest
import torch

from fpsp_ray.methods import LAYERS, METHODS, STRATEGIES
from fpsp_ray.methods.bayes import model as bayes
from fpsp_ray.pipeline.code import Code, read_again
from fpsp_ray.pipeline.evaluate import evaluate
from fpsp_ray.pipeline.functions import load
from fpsp_ray.pipeline.stages import upstream
from tests.support import Bench, environment

HELPER = '''
import functools, importlib, pathlib, pydantic, threading, torch, types
SIGN = 1
TABLE = {"scale": torch.ones(2), "kinds": {"a", "b"}}
LOCK = threading.Lock()

def shift(maps, by=2):
    """Moves them."""
    with LOCK:
        return [SIGN * m * TABLE["scale"] + by for m in maps]  # one by one

@functools.cache
def cached():
    return 3

def late():
    return 4

class Base(torch.nn.Module):
    @property
    def gain(self):
        return 5

class Net(Base):
    def forward(self, x):
        return x * self.gain

class Config(pydantic.BaseModel):
    rate: float = 11

class Scaled:
    def __init__(self, function, by=12):
        self.by = by
        functools.update_wrapper(self, function)

@Scaled
def decorated():
    return 0

@functools.singledispatch
def dispatched(x):
    return 0

@dispatched.register
def _(x: int):
    return 13

FIXED = types.MappingProxyType({"a": 14})
MAPS = pathlib.Path("run15/maps")
FILES = {"net": "net.txt"}

def looked_up():
    w = open(FILES["net"])
    return importlib.import_module("other"), Config, decorated, dispatched, FIXED, MAPS

def unused():
    return 6
'''
METHOD = """
import helper
from helper import Net

def make(factor):
    return lambda x: x * factor

scaled = make(7)

def method(shots, settings):
    from helper import late
    print("called", file=open("log.txt", "a"))
    return helper.shift(shots), helper.looked_up(), helper.cached(), late(), Net(), scaled(1), open("weights.txt")
"""


@pytest.fixture
def digest(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def of(old="", new=""):
        files = {"helper.py": HELPER, "users_method.py": METHOD, "weights.txt": "trained once", "log.txt": "so far"}
        files |= {"net.txt": "net 16", "other.py": "VALUE = 17"}
        assert any(old in text for text in files.values())
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace(old, new))
            monkeypatch.delitem(sys.modules, name.removesuffix(".py"), raising=False)
        importlib.invalidate_caches()
        read_again()
        return Code(importlib.import_module("users_method").method).digest

    return of


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SIGN = 1", "SIGN = -1"),
        ("+ by for", "- by for"),
        ("by=2", "by=3"),
        ("torch.ones(2)", "torch.zeros(2)"),
        ('"b"}', '"c"}'),
        *((f"return {n}", "return 0") for n in (3, 4, 5)),
        ("x * self.gain", "x / self.gain"),
        *((f"{n}", "99") for n in range(11, 18)),
        ("make(7)", "make(8)"),
        ("trained once", "trained twice"),
    ],
)
def test_an_edit_to_anything_that_it_uses_counts(digest, old, new):
    assert digest() != digest(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# one by one", "# each\n\n\n"),
        ("Moves them.", "Shifts."),
        ("return 6", "return 0"),
        ("so far", "and more"),
        ("\nimport helper", "\n\n\nimport helper"),
    ],
)
def test_comments_blank_lines_unused_code_and_a_log_do_not(digest, old, new):
    assert digest() == digest(old, new)


def test_a_librarys_class_as_a_hyperparameter_counts_by_its_name():
    assert Code([torch.nn.ReLU]).digest != Code([torch.nn.Tanh]).digest
    assert not Code([torch.nn.ReLU, torch.tanh, torch.nn.functional.relu]).modules


def test_a_function_keeps_its_digest_when_it_travels_by_value():
    scale = {"a": [1.0, 2]}

    def local(x, *, by=3):
        return [x * value * by for value in scale["a"]]

    assert Code(cloudpickle.loads(cloudpickle.dumps(local))).digest == Code(local).digest


def test_our_own_functions_have_one_digest_in_every_process_whatever_has_run(dataset):
    names = [*METHODS, *STRATEGIES, *LAYERS.values()]
    script = (
        "import sys; from fpsp_ray.pipeline.code import Code; from fpsp_ray.pipeline.functions import load;"
        "from fpsp_ray.pipeline.evaluate import evaluate;"
        "print(*(Code(f).digest for f in (evaluate, *map(load, sys.argv[1:]))))"
    )
    fresh = subprocess.check_output(
        [sys.executable, "-c", script, *names], env=environment(PYTHONHASHSEED="7"), text=True
    )
    Bench(dataset).record({"protocol": "unseen"})
    assert fresh.split() == [Code(function).digest for function in (evaluate, *map(load, names))]


def test_a_constant_of_ours_changes_the_keys_that_follow_from_it_and_no_image_is_read_again(dataset, monkeypatch):
    def keys():
        run = Bench(dataset).run({"method": "bayes"})
        return {"run": run.key} | {stage.name: stage.key for stage in upstream(run.stages)}

    before = keys()
    (module,) = {
        m for name, m in sys.modules.items() if name.startswith(bayes.__package__) and "VARIANCE_POWER" in vars(m)
    }
    monkeypatch.setattr(module, "VARIANCE_POWER", 0.5)
    assert {name for name, key in keys().items() if key != before[name]} == {"run", "prior"}
    assert "tokens" in before
