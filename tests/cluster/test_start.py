"""The embedded Ray, on machines unlike this one."""

import json
import subprocess
import sys

import psutil
import pytest

from fpsp_ray.cluster import start
from tests.support import environment

PROGRAM = """
import json, os, pathlib, psutil
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from fpsp_ray.cluster.start import connected

before = dict(os.environ)
with connected(None) as scratch:
    import ray

    home = pathlib.Path(ray.get(ray.remote(lambda: os.environ["HOME"]).remote()))
    found = {
        "resources": ray.cluster_resources(),
        "modes": [folder.stat().st_mode & 0o777 for folder in (home, scratch)],
        "processes": {child.pid: " ".join(child.cmdline()[:3]) for child in psutil.Process().children(recursive=True)},
    }
found["scratch"] = scratch.exists()
found["override"] = os.environ["RAY_OVERRIDE_RESOURCES"] == before["RAY_OVERRIDE_RESOURCES"]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def started():
    """One start, on one CPU and with more cards than torch can use."""
    if sys.platform != "linux":
        pytest.skip("needs CPU affinity")
    variables = environment(RAY_OVERRIDE_RESOURCES='{"GPU": 64, "mine": 3}')
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"said": done.stderr.splitlines()}


def test_ray_gets_only_the_cpus_that_we_may_use(started):
    assert started["resources"]["CPU"] == 1


def test_an_unusable_card_is_left_out_and_other_overrides_are_kept(started):
    assert "GPU" not in started["resources"] and started["resources"]["mine"] == 3 and started["override"]


def test_the_note_about_the_card_is_all_that_is_printed(started):
    (line,) = started["said"]
    assert line.startswith("Note: using the CPU")


def test_rays_home_is_private(started):
    assert started["modes"] == [0o700, 0o700]


def test_nothing_is_started_for_a_dashboard_and_nothing_is_left(started):
    assert not [name for name in started["processes"].values() if "dashboard" in name.lower() or "monitor" in name]
    left = [process for process in psutil.process_iter(["status"]) if str(process.pid) in started["processes"]]
    assert all(process.info["status"] == psutil.STATUS_ZOMBIE for process in left) and not started["scratch"]


@pytest.mark.parametrize(("counted", "usable", "given"), [(0, 1, 0), (1, 0, 0), (2, 1, 0), (2, 2, 2), (1, 2, 1)])
def test_ray_never_gets_a_card_that_may_be_unusable(monkeypatch, capsys, counted, usable, given):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", json.dumps({"GPU": counted}))
    monkeypatch.setattr("fpsp_ray.core.devices.usable_gpus", lambda: usable)
    assert start.local_gpus() == given
    assert ("using the CPU" in capsys.readouterr().err) == (given < counted)


def test_it_imports_without_what_windows_lacks():
    program = """
import os, secrets, socket, subprocess, sys, tempfile, psutil, rich.progress
del os.uname, os.sched_getaffinity, os.getuid
sys.platform = "win32"
from fpsp_ray.cluster.start import LOOPBACK, local_cpus
assert local_cpus() >= 1 and "GLOO_SOCKET_IFNAME" not in LOOPBACK
"""
    subprocess.run([sys.executable, "-c", program], check=True)
