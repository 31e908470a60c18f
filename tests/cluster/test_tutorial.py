"""docs/tutorial.md, from a shell and from a real Jupyter kernel, on a real Ray."""

import re
import shlex

import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel

from fpsp_ray.pipeline.outcome import Outcome
from tests import tutorial
from tests.support import environment, fpsp

# The notebook's user has a Ray and a signal handler of their own, and sweeps from another thread.
BEFORE = """
import os, signal, sys, concurrent.futures, torch
import fpsp_ray.api
assert "ray" not in sys.modules
from fpsp_ray.cluster.start import connected
own = connected(None)
own.__enter__()
import ray
kept = ray.put("mine")
signal.signal(signal.SIGTERM, print)
state = lambda: (dict(os.environ), signal.getsignal(signal.SIGTERM), torch.get_num_threads(), ray.get(kept))
before = state()
"""
IN_A_CELL = """
from fpsp_ray.api import Fit, needs, sweep
POWER = 2

@needs("usm")
def sharper(shots, settings, *, scale: float = 1.0):
    return Fit(predict=lambda targets: targets["usm"] ** (POWER * scale))

with concurrent.futures.ThreadPoolExecutor() as threads:
    done = threads.submit(sweep, data="demo", settings={"method": sharper, "params.scale": [0.5, 1]}).result()
scores = done.summary.set_index("label")["CC"]
gains = (scores - scores["usm"]).abs()
assert gains["sharper params.scale=0.5"] < 1e-6 < gains["sharper params.scale=1.0"]
assert state() == before
own.__exit__(None, None, None)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    tutorial.save_files(folder := tmp_path_factory.mktemp("tutorial"))
    return folder


@pytest.fixture(scope="module")
def printed(home, stored):
    """On a smaller dataset. The two-node test runs them on the demo."""
    return [fpsp("sweep", *shlex.split(line)[3:], "--data", stored, cwd=home) for line in tutorial.COMMANDS]


def test_it_imports_nothing_private():
    assert set(re.findall(r"(?:from|import) (fpsp_ray\S*)", tutorial.TEXT)) == {"fpsp_ray.api"}


def test_the_commands_search_compare_and_give_a_table(home, printed):
    search, compared = (Outcome.load(home / name) for name in ("tuned", "compared"))
    assert len(search.search["trials"]) == 6 and compared.splits == search.splits
    summary = pd.read_csv(home / "compared/summary.csv").set_index("method")
    assert list(summary.index) == ["usm", "habits:ridge", "fpsp", "bayes"]
    assert summary.at["habits:ridge", "params.lam"] == search.winner["params.lam"]
    assert summary.at["habits:ridge", "CC_gain"] > 0
    assert "habits:ridge" in (home / "compared/summary.tex").read_text()
    assert "Training 3 model(s)" in printed[1]  # fpsp's network, and the readout and prior of bayes; not the winner's


def test_a_notebook_runs_the_cells_and_keeps_its_own_ray_signals_and_environment(home, printed, stored):
    manager, client = start_new_kernel(cwd=home, env=environment())
    shown = []

    def run(cell):
        reply = client.execute_interactive(
            cell, timeout=600, output_hook=lambda m: shown.append(m["content"].get("text", ""))
        )
        assert reply["content"]["status"] == "ok", "\n".join([*shown, *reply["content"]["traceback"]])

    try:
        for cell in (*tutorial.CELLS, BEFORE, IN_A_CELL):
            run(cell.replace('"demo"', repr(str(stored))))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    text = "".join(shown)
    assert "Example(10 shots, 4 targets" in text and "habits:ridge random shots=10" in text
    assert len(re.findall(r"Runs: +0 scored", text)) == 2  # a function has the keys that its name had in the shell
