"""Runs the code blocks of README.md and docs/*.md, each page from top to bottom in a folder of its own.

- A block under "Save this as `NAME`" is written to that file, which every page may use.
- Python and shell blocks are run. YAML, JSON and CSV blocks are parsed.
- The programs in NOT_RUN, and a block under `<!-- not run: REASON -->`, are only checked to parse.

To be quick, `demo`, `osie` and `psm` all stand for one small simulated dataset, and our commands run in this process,
without Ray. tests/cluster/test_tutorial.py runs the tutorial with none of that.
"""

import ast
import csv
import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from typer.core import TyperCommand

from fpsp_ray import api, cli
from fpsp_ray.cluster.scheduler import RayScheduler
from fpsp_ray.data import sources
from fpsp_ray.experiment.sweepfile import read_sweep
from fpsp_ray.pipeline.config import GIVEN
from fpsp_ray.pipeline.scheduler import Scheduler
from tests.manual import CHECKOUT, PAGES, blocks
from tests.support import small
from tests.tracking.logs import free_port

# Importing Ray's command line warns.
pytestmark = [pytest.mark.docs, pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")]

# They need a cluster or the network, install something, take minutes, or run these tests.
NOT_RUN = (
    "ray ",
    "pip ",
    "git ",
    "curl ",
    "source ",
    "python -m venv",
    "python -m benchmarks",
    "make ",
    "pytest",
    ".ci/",
)
# What a page may take for granted, unless it makes that itself.
MADE = {
    "my-study": "fpsp import exports --images stimuli --screen 1920x1080 --sigma 40 --to my-study",
    "study": "fpsp select --data osie --to study",
    "p01": "fpsp personalize study p01.csv --to p01",
    "DIR": "fpsp sweep tau --out DIR",
    "DIR1": "fpsp sweep tau --out DIR1",
    "DIR2": "fpsp sweep tau --out DIR2 shots=5",
}
PARSERS = {
    "python": ast.parse,
    "yaml": yaml.safe_load,
    "json": json.loads,
    "csv": lambda text: list(csv.reader(text.splitlines(), strict=True)),
}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """With enough training images for shots=100, and few test images."""
    dataset = small(tmp_path_factory.mktemp("simulated"), images=112)
    return replace(dataset, defaults=dataset.defaults | {"test.images": 0.1})


@pytest.fixture(scope="module")
def belongings(simulated, blank_mlflow, tmp_path_factory):
    """A reader's own files, and the workdir that all pages share."""
    folder, own = tmp_path_factory.mktemp("reader"), simulated.fixations
    (folder / "fpsp-runs").symlink_to(shutil.copytree(blank_mlflow, tmp_path_factory.mktemp("shared") / "fpsp-runs"))
    shutil.copytree(simulated.files[0].parent, folder / "stimuli")
    for name in ("exports", "more-images"):
        (folder / name).mkdir()
    Image.open(simulated.files[0]).convert("RGB").resize((1024, 768)).save(folder / "poster.jpg")
    shutil.copy(simulated.files[1], folder / "more-images")

    names = {"subject": np.array(simulated.subjects)[own.subject], "image": np.array(simulated.images)[own.image]}
    gaze = pd.DataFrame(names | {"x": own.x, "y": own.y, "duration": own.duration})
    gaze.assign(x=own.x * 4.5 + 240, y=own.y * 4.5).to_csv(folder / "exports/gaze.csv", index=False)  # on 1920×1080
    gaze[own.subject == 0].drop(columns="subject").to_csv(folder / "p01.csv", index=False)
    for page in PAGES:
        for block in blocks(page.read_text("utf-8")):
            if block.file:
                (folder / block.file).write_text(block.text, "utf-8")
    return folder


@pytest.fixture
def quick(simulated, monkeypatch):
    """No download, no Ray, no process of a sweep's own, and few training steps."""

    def open_folder(folder, workdir, real=sources._open_folder):
        if folder.name == "psm":
            return replace(simulated, name="psm", files=None, boxes=None)
        if folder.name == "osie":
            return replace(simulated, name="osie")
        return replace(real(folder, workdir), boxes=simulated.boxes, defaults=simulated.defaults)

    def in_this_process(call, *modules):
        done = call()
        assert not (done and done.errors), done.errors
        return done

    monkeypatch.setattr(sources, "demo", lambda home: replace(simulated, name="demo"))
    monkeypatch.setattr(sources, "download", lambda *_: None)
    monkeypatch.setattr(sources, "_open_folder", open_folder)
    monkeypatch.setattr(RayScheduler, "_build", Scheduler._build)
    monkeypatch.setattr(RayScheduler, "_score", Scheduler._score)
    monkeypatch.setattr(api, "in_own_process", in_this_process)
    monkeypatch.setattr(cli, "become_command", lambda: None)


@pytest.fixture
def home(belongings, quick, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(belongings, tmp_path / "home", symlinks=True))
    monkeypatch.syspath_prepend(Path.cwd())
    with patch.dict(GIVEN), patch.dict(os.environ, MLFLOW_DISABLE_TELEMETRY="true"):
        for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
            os.environ.pop(name, None)
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        yield
    for file in Path.cwd().glob("*.py"):
        sys.modules.pop(file.stem, None)


def as_fpsp(words):
    return ["fpsp", "sweep", *words[3:]] if words[:3] == ["python", "-m", "fpsp_ray.sweep"] else words


def fpsp(words):
    # `fpsp ui` ends by becoming the server, which tests/tracking starts for real.
    port = ["--port", str(free_port())] * (words[1] == "ui")
    with patch("sys.argv", [*words, *port]), patch("os.execve"), pytest.raises(SystemExit) as ended:
        cli.main()
    assert not ended.value.code, shlex.join(words)


def check_settings(command, context):
    """In place of one of our commands, once its arguments are parsed."""
    name, overrides = context.params.get("name"), context.params.get("overrides") or ()
    is_shipped = name and not Path(name).suffix
    read_sweep(name if is_shipped else None, overrides)


def parse_ray(name, *arguments):
    from ray.scripts.scripts import cli as ray

    given = ray.commands[name].make_context(name, list(arguments)).params
    assert (CHECKOUT / given["cluster_config_file"]).is_file()
    if name == "exec":
        parse(shlex.split(given["cmd"]))


def parse(words):
    match as_fpsp(words):
        case ["fpsp", *_] as ours:
            with patch.object(TyperCommand, "invoke", check_settings):
                fpsp(ours)
        case ["ray", *arguments]:
            parse_ray(*arguments)
        case ["make", *targets]:
            subprocess.run(["make", "--dry-run", *targets], cwd=CHECKOUT, check=True)
        case ["python", "-m", module, *_]:
            assert importlib.util.find_spec(module)


def run(words):
    if shlex.join(words).startswith(NOT_RUN):
        return parse(words)
    match as_fpsp(words):
        case ["fpsp", *_] as ours:
            fpsp(ours)
        case ["export", *variables]:
            os.environ.update(variable.split("=", 1) for variable in variables)
        case _:
            subprocess.run(words, check=True)


def granted(found):
    """The names in MADE that these blocks use, or need for one that they use, and do not make."""
    code = "\n".join(block.text for block in found if block.language in ("sh", "python") and block.is_run)
    words = set(re.findall(r"[\w.-]+", re.sub(r"(?m)#.*", "", code)))
    made = set(re.findall(r"""(?:--to |--out |to="|out="|save\(")([\w.-]+)""", code))
    wanted = words - made
    return [name for name in MADE if name in wanted or (name == "study" and "p01" in wanted and name not in made)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, home):
    text = page.read_text("utf-8")
    found, variables = blocks(text), {"__name__": "__main__"}
    assert 2 * len(found) == len(re.findall(r"(?m)^ *```", text)), "a block is not closed, or its fence is unusual"
    for name in granted(found):
        run(shlex.split(MADE[name]))
    for block in found:
        if block.language == "sh":
            subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
            for words in block.commands:
                (run if block.is_run else parse)(words)
        elif block.language in PARSERS:
            PARSERS[block.language](block.text)
        if block.file:
            Path(block.file).write_text(block.text, "utf-8")
        elif block.language == "python" and block.is_run:
            exec(compile(block.text, page.name, "exec"), variables)


@pytest.mark.parametrize("wrong", ["fpsp sweep tau --dta osie", "ray exec cluster.yaml 'fpsp sweep tau shot=5'"])
def test_a_wrong_command_fails_even_if_it_is_not_run(home, wrong):
    (block,) = blocks(f"<!-- not run: an example -->\n```sh\n{wrong}\n```\n")
    assert not block.is_run
    with pytest.raises(AssertionError, match="fpsp sweep tau"):
        parse(*block.commands)
