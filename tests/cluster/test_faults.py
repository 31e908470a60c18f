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

from tests.support import FPSP, Bench, environment, fpsp, mlflow_runs, results

# FPSP, from a user's module. While the file `gate` exists, runs with another floor wait, so a test can strike then.
MODULE = """
import os, pathlib, time
from fpsp_ray.methods.fpsp.blend import fpsp
from fpsp_ray.core.declarations import needs

@needs("usm", "predicted", reads=("selection", "shots", "tau", "maps.floor"))
def gated(shots, settings):
    home = pathlib.Path(os.environ["TEST_HOME"])
    while settings.maps.floor > 0.01 and (home / "gate").exists():
        (home / "waiting").touch()
        (home / f"{os.getpid()}.pid").touch()
        time.sleep(0.05)
    return fpsp(shots, settings)
"""
SWEEP = "method: mine:gated\ntau: range(0.5, 0.9, 0.02)\nmaps.floor: [0.01, 0.02]\ntrain.steps: 250\n"
RUNS = 42


@pytest.fixture(scope="module")
def clean(dataset):
    bench, taus = Bench(dataset), [round(0.5 + 0.02 * i, 2) for i in range(20)]
    grid = [{"tau": tau, "maps.floor": floor, "train.steps": 250} for tau in taus for floor in (0.01, 0.02)]
    return {(cell["tau"], cell["maps.floor"]): bench.mean(cell, "KLdiv") for cell in grid}


class Lab:
    def __init__(self, home, data):
        self.home, self.workdir = home, home / "fpsp-runs"
        self.arguments = ["sweep", "mine.yaml", "--data", str(data), "--out", "out"]
        self.extra = {"TEST_HOME": str(home)}
        self.drivers = []
        (home / "mine.py").write_text(MODULE)
        (home / "mine.yaml").write_text(SWEEP)

    def start(self, *more):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
        self.drivers.append(
            subprocess.Popen([*FPSP, *self.arguments, *more], cwd=self.home, env=environment(**self.extra), **options)
        )
        return self.drivers[-1]

    def until(self, driver, condition, quick=False):
        deadline = time.monotonic() + 150
        while not (found := condition()):
            assert driver.poll() is None, driver.stdout.read()
            assert time.monotonic() < deadline
            time.sleep(0.005 if quick else 0.1)
        return found

    def titled(self, driver, title):
        for process in psutil.Process(driver.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if title in " ".join(process.cmdline()):
                    return process
        return None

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
        found = table[table["method"] != "usm"].groupby(["tau", "maps.floor"])["KLdiv"].mean().to_dict()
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


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_driver_is_killed_while_training_then_scoring_then_logging(lab, clean, number):
    (lab.home / "gate").touch()
    lab.until(driver := lab.start(), lambda: lab.titled(driver, "Worker.carry_out"))
    lab.strike(driver, number)

    half_scored = lambda: (lab.home / "waiting").exists() and lab.count("results.db", "runs") >= 20  # noqa: E731
    lab.until(driver := lab.start(), half_scored)
    lab.strike(driver, number)

    (lab.home / "gate").unlink()
    logged = len(list(lab.workdir.glob("artifacts/*")))
    lab.until(driver := lab.start(), lambda: len(list(lab.workdir.glob("artifacts/*"))) > logged, quick=True)
    lab.strike(driver, number)

    before = lab.count("results.db", "runs")
    assert f"{RUNS - before} scored, {before} reused" in fpsp(*lab.arguments, cwd=lab.home, **lab.extra)
    lab.check(clean)


def test_a_trainer_and_a_scorer_are_killed(lab, clean):
    (lab.home / "gate").touch()
    lab.until(driver := lab.start(), lambda: lab.titled(driver, "Worker.carry_out")).kill()
    lab.until(driver, lambda: (lab.home / "waiting").exists() and lab.count("results.db", "runs") >= 20)
    os.kill(int(lab.until(driver, lambda: next(lab.home.glob("*.pid"), None)).stem), signal.SIGKILL)
    (lab.home / "gate").unlink()
    printed = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0 and "A worker died" in printed, printed
    lab.check(clean)


def test_two_sweeps_share_a_workdir_and_a_third_meets_ctrl_c(lab, clean):
    drivers = [lab.start(), lab.start("--out", "other", "--experiment", "other")]
    for driver in drivers:
        printed = driver.communicate(timeout=600)[0]
        assert driver.returncode == 0, printed
    lab.check(clean)
    lab.check(clean, "other", "other")
    lab.until(driver := lab.start("seed=1"), lambda: lab.titled(driver, "Worker.carry_out"))
    lab.strike(driver, signal.SIGINT)


def test_the_disk_fills_up(lab, clean):
    private = ["unshare", "-rm", "sh", "-c"]
    lab.workdir.mkdir()
    mount = f"mount -t tmpfs -o size=1400k tmpfs {lab.workdir.name}"
    if subprocess.run([*private, mount], cwd=lab.home, capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    sweep = shlex.join([*FPSP, *lab.arguments])
    script = f"{mount}; {sweep}; echo exit=$?; mount -o remount,size=99m fpsp-runs; {sweep} && cp -r fpsp-runs kept"
    done = subprocess.run(
        [*private, script], cwd=lab.home, env=environment(**lab.extra), capture_output=True, text=True
    )
    assert re.search("exit=[12]", done.stdout) and "Free some space" in done.stderr, done.stderr
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    lab.workdir = lab.home / "kept"
    lab.check(clean)
