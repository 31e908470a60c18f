"""Real faults in real sweeps. After each, the same command ends with a clean run's results."""

import contextlib
import os
import re
import shlex
import signal
import sqlite3
import subprocess
import time

import psutil
import pytest

from fpsp_ray.api import Fit
from fpsp_ray.pipeline.outcome import Outcome
from tests.support import FPSP, Bench, environment, fpsp, mlflow_runs, results

# A user's model and method. While its gate's file exists, the training waits after a checkpoint, and runs with
# another floor wait, so that a test can strike then.
MODULE = """
import os, pathlib, time, torch
from fpsp_ray.api import Fit, model, needs

def wait_at(gate):
    home = pathlib.Path()  # the folder of the command, on every worker
    while (home / f"{gate}.gate").exists():
        (home / f"{os.getpid()}.{gate}").touch()
        time.sleep(0.05)

@model("usm")
def trained(train, settings, job):
    if not job.checkpoint:
        job.save({"power": torch.tensor(0.9)})
        wait_at("training")
    return {"power": torch.tensor(0.9), "resumed": torch.tensor(bool(job.checkpoint))}

@needs("usm", trained, reads=("maps.floor",))
def gated(shots, settings, *, power: float = 1.0):
    if settings.maps.floor > 0.01:
        wait_at("scoring")
    fitted = shots.scenes.models["trained"]
    return Fit(predict=lambda targets: targets["usm"] ** (power * fitted["power"]), traits=fitted)
"""
SWEEP = "method: mine:gated\nparams.power: range(0.5, 0.9, 0.02)\nmaps.floor: [0.01, 0.02]\n"
RUNS = 42


@pytest.fixture(scope="module")
def clean(dataset):
    def plain(shots, settings, *, power=1.0):
        return Fit(predict=lambda targets: targets["usm"] ** (power * 0.9))

    bench, grid = Bench(dataset), [(round(0.5 + 0.02 * i, 2), floor) for i in range(20) for floor in (0.01, 0.02)]
    return {
        cell: bench.mean({"method": plain, "params.power": cell[0], "maps.floor": cell[1]}, "KLdiv") for cell in grid
    }


class Lab:
    def __init__(self, home, data):
        self.home, self.workdir = home, home / "fpsp-runs"
        self.arguments = ["sweep", "mine.yaml", "--data", str(data), "--out", "out"]
        self.drivers = []
        (home / "mine.py").write_text(MODULE)
        (home / "mine.yaml").write_text(SWEEP)

    def start(self, *more):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
        self.drivers.append(
            subprocess.Popen([*FPSP, *self.arguments, *more], cwd=self.home, env=environment(), **options)
        )
        return self.drivers[-1]

    def until(self, driver, condition, quick=False):
        deadline = time.monotonic() + 150
        while not (found := condition()):
            assert driver.poll() is None, driver.stdout.read()
            assert time.monotonic() < deadline
            time.sleep(0.005 if quick else 0.1)
        return found

    def waiting_at(self, gate):
        """The process that waits there, if any."""
        return next((int(file.stem) for file in self.home.glob(f"*.{gate}") if psutil.pid_exists(int(file.stem))), None)

    def resumed(self):
        details = Outcome.load(self.home / "out").details.values()
        return {traits["resumed"] for run in details for traits in run["traits"].values()} == {1}

    def count(self, database, query):
        try:
            with contextlib.closing(sqlite3.connect(f"file:{self.workdir / database}?mode=ro", uri=True)) as opened:
                return opened.execute(f"SELECT count(*) FROM {query}").fetchone()[0]
        except sqlite3.OperationalError:
            return 0

    def strike(self, driver, number):
        """Signals the driver, and sees that nothing it started outlives it."""
        started = psutil.Process(driver.pid).children(recursive=True)
        os.killpg(driver.pid, number) if number == signal.SIGINT else driver.send_signal(number)
        driver.wait(60)
        _, alive = psutil.wait_procs(started, 30)
        assert not [process.cmdline() for process in alive if process.status() != psutil.STATUS_ZOMBIE]
        assert driver.returncode and "Traceback" not in driver.stdout.read()

    def check(self, clean, experiment="mine on small (simulated)", out="out"):
        table = results(self.home / out)
        found = table[table["method"] != "usm"].groupby(["params.power", "maps.floor"])["KLdiv"].mean().to_dict()
        assert found == pytest.approx(clean, abs=1e-4)
        runs = mlflow_runs(self.workdir, experiment)
        assert sorted(run.data.tags["run_key"] for run in runs) == sorted(set(table["run_key"]))
        assert {run.info.status for run in runs} == {"FINISHED"}
        assert self.count("mlflow.db", "runs WHERE status = 'RUNNING'") == 0


@pytest.fixture
def lab(tmp_path, stored):
    yield (lab := Lab(tmp_path, stored))
    for driver in lab.drivers:
        driver.kill()


@pytest.mark.cluster
def test_the_driver_is_ended_while_training_then_scoring_then_logging(lab, clean):
    for gate in ("training", "scoring"):
        (lab.home / f"{gate}.gate").touch()
    lab.until(driver := lab.start(), lambda: list(lab.workdir.glob("cache/checkpoint/*.safetensors")))
    lab.strike(driver, signal.SIGKILL)

    lab.until(driver := lab.start(), lambda: lab.waiting_at("scoring") and lab.count("results.db", "runs") >= 20)
    lab.strike(driver, signal.SIGINT)

    (lab.home / "scoring.gate").unlink()
    logged = len(list(lab.workdir.glob("artifacts/*")))
    lab.until(driver := lab.start(), lambda: len(list(lab.workdir.glob("artifacts/*"))) > logged, quick=True)
    lab.strike(driver, signal.SIGTERM)

    before = lab.count("results.db", "runs")
    assert f"{RUNS - before} scored, {before} reused" in fpsp(*lab.arguments, cwd=lab.home)
    lab.check(clean)
    assert lab.resumed()


@pytest.mark.cluster
def test_a_trainer_and_a_scorer_are_killed_while_a_second_sweep_shares_the_workdir(lab, clean):
    for gate in ("training", "scoring"):
        (lab.home / f"{gate}.gate").touch()
    trainer = lab.until(driver := lab.start(), lambda: lab.waiting_at("training"))
    second = lab.start("--out", "other", "--experiment", "other")
    assert next(line for line in second.stdout if "Starting Ray" in line)
    os.kill(trainer, signal.SIGKILL)
    os.kill(lab.until(driver, lambda: lab.waiting_at("scoring")), signal.SIGKILL)
    (lab.home / "scoring.gate").unlink()
    for one in (driver, second):
        printed = one.communicate(timeout=300)[0]
        assert one.returncode == 0, printed
    lab.check(clean)
    lab.check(clean, "other", "other")
    assert lab.resumed() and len(list(lab.home.glob("*.training"))) == 1  # it was trained once


def test_the_disk_fills_up(lab, clean):
    private = ["unshare", "-rm", "sh", "-c"]
    lab.workdir.mkdir()
    mount = f"mount -t tmpfs -o size=300k tmpfs {lab.workdir.name}"
    if subprocess.run([*private, mount], cwd=lab.home, capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    sweep = shlex.join([*FPSP, *lab.arguments])
    script = f"{mount}; {sweep}; echo exit=$?; mount -o remount,size=99m fpsp-runs; {sweep} && cp -r fpsp-runs kept"
    done = subprocess.run([*private, script], cwd=lab.home, env=environment(), capture_output=True, text=True)
    assert re.search("exit=[12]", done.stdout) and "Free some space" in done.stderr, done.stderr
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    lab.workdir = lab.home / "kept"
    lab.check(clean)
