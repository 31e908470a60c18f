"""A user's own strategy and method."""

import json
import re
from pathlib import Path

import pytest

from fpsp_ray.errors import UserError
from tests.support import Bench

PLAIN = """
import numpy as np, torch
from fpsp_ray.core.scenes import Fit

def backwards(train, settings):
    return np.arange(len(train))[::-1]

def repeats(train, settings):
    return [0, 0, 1]

def with_tensors(shots, settings):
    return Fit(predict=lambda targets: targets["usm"], neighbours=torch.tensor(2), fallback=torch.tensor(False))

nameless = lambda train, settings: [0]
"""


@pytest.fixture
def bench(dataset, tmp_path, monkeypatch):
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/extending.md").read_text(), re.S)[1]
    (tmp_path / "documented.py").write_text(example)
    (tmp_path / "plain.py").write_text(PLAIN)
    monkeypatch.syspath_prepend(tmp_path)
    return Bench(dataset)


def test_the_documented_example_runs(bench):
    settings = {"method": "documented:habit", "selection": "documented:spread_out"}
    usm = bench.mean({"method": "usm"})
    assert bench.mean(settings | {"shots": 0}) == pytest.approx(usm) != bench.mean(settings | {"shots": 5})


def test_undecorated_functions_may_give_arrays_and_tensors(bench):
    record = json.loads(
        json.dumps(bench.record({"method": "plain:with_tensors", "selection": "plain:backwards", "shots": 2}))
    )
    assert record["selected"] == [15, 14] and record["viewers"][0]["neighbours"] == 2


@pytest.mark.parametrize(("name", "message"), [("repeats", "distinct image indices"), ("nameless", "with `def`")])
def test_a_faulty_strategy_is_named(bench, name, message):
    with pytest.raises(UserError, match=message):
        bench.record({"selection": f"plain:{name}", "shots": 1})
