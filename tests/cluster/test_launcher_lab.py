"""The trip that docs/cluster.md describes, with a real `ray up` of lab.yaml. The head has no CPUs to offer."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from tests import tutorial
from tests.cluster.lab import HEAD, WORKER, lab_file, machines

pytestmark = pytest.mark.cluster

SWEEP = (
    "python -m fpsp_ray.sweep tau --out results "
    "method=fpsp,my_method:own_mean selection=isvf tau=0.7,0.85 train.steps=20 train.workers=2"
)
TUTORIAL = " && ".join(f"{line} train.steps=20" for line in tutorial.COMMANDS)
BOTH_JOINED = "timeout 300 sh -c 'until ray status | grep -q \"/2.0 CPU\"; do sleep 1; done'"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with machines(tmp_path_factory.mktemp("lab")) as lab, ThreadPoolExecutor() as meanwhile:
        (lab.home("laptop") / "lab.yaml").write_text(lab_file(head_cpus=0, worker_cpus=2))
        sent = [*tutorial.save_files(lab.home("laptop")), "my_method.py", "my_helper.py"]
        for name in sent[-2:]:
            shutil.copy(Path(__file__).with_name(name), lab.home("laptop"))
        alone = meanwhile.submit(lab.run, f"cd && {SWEEP} && {TUTORIAL}")
        lab.ray("up", "--yes", "--no-config-cache", "--disable-usage-stats")
        lab.ray("exec", BOTH_JOINED)
        lab.ray("rsync-up", "/tmp/home/my_method.py", "~/")
        for name in sent:
            shutil.copy(lab.home("laptop") / name, lab.home("head"))
        lab.ray("exec", f"{SWEEP} && {TUTORIAL}")
        lab.ray("rsync-down", "~/results/", "/tmp/home/fetched/")
        alone.result()
        yield lab


def actors(lab, machine):
    """The kinds of actor that ran on a machine, from the logs on its own disk."""
    logs = (lab.disks / machine / "ray").glob("session_2*/logs/worker-*.out")
    return {name for log in logs for name in re.findall(r":actor_name:(\w+)", log.read_text())}


def test_the_worker_read_the_images_trained_and_scored(lab):
    work = {"MapWorker", "Trainer", "RayTrainWorker", "ImplicitFunc"}
    assert work <= actors(lab, "worker")
    assert not work & actors(lab, "head")


def test_the_worker_ran_a_users_method_without_any_of_the_heads_files(lab):
    head, worker = ({file.name for file in lab.home(machine).iterdir()} for machine in ("head", "worker"))
    assert "scored-here" in worker
    assert {"my_method.py", "fpsp-runs", "results"} <= head - worker


def test_the_results_equal_those_of_one_machine(lab):
    fetched, alone = (pd.read_parquet(lab.home("laptop") / name / "results.parquet") for name in ("fetched", "results"))
    assert set(fetched["method"]) == {"usm", "fpsp", "my_method:own_mean"}
    pd.testing.assert_frame_equal(fetched, alone, check_exact=True)


def test_the_tutorial_gives_the_results_of_one_machine(lab):
    theirs, ours = (pd.read_parquet(lab.home(name) / "compared/results.parquet") for name in ("head", "laptop"))
    means = theirs.groupby("method")["CC"].mean()
    assert set(means.index) == {"usm", "habits:ridge", "fpsp", "bayes"} and means["habits:ridge"] > means["usm"] + 0.02
    pd.testing.assert_frame_equal(theirs, ours, check_exact=True)


def test_doctor_finds_both_nodes_and_the_one_with_other_code(lab):
    (lab.home("worker") / "fpsp-node/fpsp_ray/stale.py").write_text("# left by an older checkout\n")
    printed = lab.ray("exec", "fpsp doctor", status=1)
    assert f"head ({HEAD}): 0 CPU(s)" in printed
    assert f"worker ({WORKER}): 2 CPU(s)" in printed
    assert f"Fault: worker ({WORKER}) has fpsp_ray" in printed
    assert printed.count("Fault:") == 1


def test_the_labs_network_gets_neither_the_dashboard_nor_a_job_without_the_token(lab):
    assert "Connection refused" in lab.run(f"exec 3<>/dev/tcp/{HEAD}/8265", status=1)
    join = f"RAY_AUTH_MODE=disabled python -c 'import ray; ray.init(\"{HEAD}:6379\")'"
    assert "InvalidAuthToken" in lab.run(join, status=1)
