"""The command as users run it, on a real Ray and a real MLflow."""

import ipaddress
import json
import re
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import requests
from safetensors.torch import load_file

from fpsp_ray.data.stored import write_dataset
from fpsp_ray.pipeline.outcome import Outcome
from tests.support import FPSP, Bench, environment, fpsp, imported, mlflow_runs, results

EXPERIMENT = "tau on demo (simulated)"
OFFLINE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
TRACED = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmmsg,bind", "-e", "signal=none", "-o"]


def can_trace():
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    return tools and subprocess.run([*OFFLINE, *TRACED, "/dev/null", "true"], capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The folder in which the demo ran, with a trace of its sockets where that can be had."""
    folder = tmp_path_factory.mktemp("demo")
    command = [*([*OFFLINE, *TRACED, "trace"] if can_trace() else []), sys.executable, "-m", "fpsp_ray.sweep", "tau"]
    subprocess.run([*command, "--out", "out"], cwd=folder, env=environment(), check=True, timeout=900)
    return folder


def test_the_demo_contacts_nothing_beyond_loopback(demo):
    if not (demo / "trace").exists():
        pytest.skip("needs strace, ip and unshare")
    calls = [line for line in (demo / "trace").read_text().splitlines() if " bind(" not in line]
    found = re.findall(r'inet_addr\("(.+?)"\)|inet_pton\(AF_INET6, "(.+?)"', "\n".join(calls))
    addresses = {ipaddress.ip_address(v4 or v6.removeprefix("::ffff:")) for v4, v6 in found}
    assert addresses and all(address.is_loopback for address in addresses), addresses
    assert not any("htons(53)" in line for line in calls)


def test_on_the_demo_fpsp_beats_both_controls(demo):
    table = results(demo / "out")
    fpsp_rows = table[table["tau"] == 0.7]
    for control in ("usm", "uniform"):
        rows = table[table["method"] == control]
        assert rows[["selection", "shots", "tau"]].isna().all(axis=None)
        gains = fpsp_rows[["CC", "Sim", "KLdiv"]].mean() - rows[["CC", "Sim", "KLdiv"]].mean()
        assert gains["CC"] > 0.03 and gains["Sim"] > 0 and gains["KLdiv"] < 0


def test_the_output_folder(demo):
    table, splits = results(demo / "out"), json.loads((demo / "out/splits.json").read_text())
    assert [len(splits["0"][part]) for part in ("pool", "held_out", "train", "test")] == [12, 6, 110, 50]
    assert all(rows["subject"].tolist() == splits["0"]["held_out"] for _, rows in table.groupby("run_key"))
    assert table["simulated"].all() and "simulated" in (demo / "out/report.html").read_text()
    assert len(pd.read_csv(demo / "out/summary.csv")) == table["run_key"].nunique()
    exhibit = Outcome.load(demo / "out").exhibit  # of the run that the report's opening names
    assert exhibit["labels"].tolist() == ["fpsp ais shots=100 tau=0.7"]
    assert exhibit["predicted"].shape == (1, 3, 3, 28, 40)


def test_mlflow_has_each_run_subject_by_subject(demo):
    from mlflow import MlflowClient

    table, runs = results(demo / "out"), mlflow_runs(demo / "fpsp-runs", EXPERIMENT)
    client = MlflowClient(f"sqlite:///{demo}/fpsp-runs/mlflow.db")
    assert sorted(run.data.tags["run_key"] for run in runs) == sorted(set(table["run_key"]))
    for run in runs:
        rows = table[table["run_key"] == run.data.tags["run_key"]]
        assert run.data.metrics["KLdiv"] == pytest.approx(rows["KLdiv"].mean())
        assert [run.data.metrics[f"by_subject/CC/{subject}"] for subject in rows["subject"]] == list(rows["CC"])
    logged = client.load_table(runs[0].info.experiment_id, "subjects.json")
    assert sorted(logged["Sim"]) == pytest.approx(sorted(table["Sim"]))
    assert sum("report.html" in [file.path for file in client.list_artifacts(run.info.run_id)] for run in runs) == 1


def test_the_same_command_again_computes_and_logs_nothing(demo):
    count = len(mlflow_runs(demo / "fpsp-runs", EXPERIMENT))
    printed = fpsp("sweep", "tau", "--out", "again", cwd=demo, PYTHONPROFILEIMPORTTIME="1")
    assert f"0 scored, {count} reused" in printed and imported(printed) & {"pandas", "ray"} == {"pandas"}
    assert len(mlflow_runs(demo / "fpsp-runs", EXPERIMENT)) == count
    pd.testing.assert_frame_equal(results(demo / "again"), results(demo / "out"))


def test_another_tau_trains_nothing_and_a_high_one_falls_back(demo):
    arguments = "sweep", "tau", "tau=0.99", "method=fpsp", "shots=7", "--out", "high", "--experiment", "high"
    planned = fpsp(*arguments, "--dry-run", cwd=demo)
    assert "train 0 model(s) and reuse 1" in planned and "score 1 run(s) and reuse 1" in planned
    assert not (demo / "high").exists()
    assert not re.search("Training|Starting Ray", fpsp(*arguments, cwd=demo))
    usm, high = (rows for _, rows in results(demo / "high").groupby("method", sort=False))
    assert high["fallback"].all() and (high["neighbours"] == 0).all() and not usm["fallback"].any()
    np.testing.assert_allclose(high[["CC", "Sim", "KLdiv"]], usm[["CC", "Sim", "KLdiv"]], atol=1e-6)


def test_the_ui_serves_the_link_that_it_prints(demo):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [*FPSP, "ui", "--port", str(port)], cwd=demo, env=environment(), stdout=subprocess.PIPE
    ) as ui:
        try:
            link = ui.stdout.readline().decode()
            number = re.fullmatch(rf".*: http://127.0.0.1:{port}/#/experiments/(\d+)/runs\?.*ShareKey=\w+\n", link)[1]
            for _ in range(240):
                time.sleep(0.5)
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
            url = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get?experiment_id={number}"
            assert requests.get(url, timeout=60).json()["experiment"]["name"] == EXPERIMENT
        finally:
            ui.terminate()


@pytest.mark.parametrize(
    ("arguments", "extra", "message"),
    [
        (["tua"], {}, "Did you mean 'tau'"),
        (["tau", "tua=1"], {}, "Did you mean 'tau'"),
        (["tau", "--data", "nowhere"], {}, "no folder nowhere"),
        (["tau", "train.gpus=99"], {}, "more GPUs than there are"),
        (["tau"], {"MLFLOW_TRACKING_URI": "http://127.0.0.1:1"}, "MLflow does not answer"),
    ],
)
def test_a_mistake_exits_2_before_ray_starts(arguments, extra, message, tmp_path):
    printed = fpsp("sweep", *arguments, cwd=tmp_path, code=2, **extra)
    assert message in printed and "Starting Ray" not in printed


CRASHING = """
import os
def crashes(shots, settings):
    os._exit(1)
def raises(shots, settings):
    return 1 / 0
"""


def test_two_workers_reach_the_weights_of_one_and_each_failure_costs_only_its_own_run(stored, dataset, tmp_path):
    (tmp_path / "bad.py").write_text(CRASHING)
    cases = "{train.workers: [1, 2]}, {train.rate: 1e30}, {method: [bad:crashes, bad:raises]}"
    (tmp_path / "mine.yaml").write_text(f"tau: 0\ncases: [{cases}]")
    printed = fpsp("sweep", "mine.yaml", "--data", stored, "--out", "out", cwd=tmp_path, code=1, traceback=True)
    assert "3 scored, 0 reused, 3 failed" in printed and "diverged" in printed and "worker died 3 times" in printed
    assert re.search(r'bad.py", line 6, in raises\n +return 1 / 0', printed) and "command again" not in printed
    one, two = (load_file(path) for path in (tmp_path / "fpsp-runs/cache/network").iterdir())
    assert one["heads.2"].abs().max() > 0.01
    for name in one:
        np.testing.assert_allclose(one[name], two[name], atol=2e-5)
    # On Ray's workers or on none, the same seed gives the same scores.
    on_ray = results(tmp_path / "out").query("method == 'fpsp' and `train.workers` == 1")["CC"].tolist()
    assert on_ray == [viewer["CC"] for viewer in Bench(dataset).record({"tau": 0})["viewers"]]


def test_debug_runs_in_this_process_and_stops_at_a_breakpoint(stored, tmp_path):
    (tmp_path / "bad.py").write_text("def stops(shots, settings):\n    breakpoint()\n    return 1 / 0")
    command = [*FPSP, "sweep", "tau", "method=bad:stops", "tau=0", "--data", stored, "--debug"]
    typed = "print(shots, 'ray' in __import__('sys').modules)\ncontinue\n"
    done = subprocess.run(command, cwd=tmp_path, env=environment(), input=typed, capture_output=True, text=True)
    assert re.search(r"Shots\(gaze \(16, 28, 40\), Scenes\(16 images.* False", done.stdout), done.stdout + done.stderr
    assert done.returncode == 1 and done.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_ais_on_real_detections_reads_each_image_once(osie, shared, tmp_path):
    write_dataset(osie.subset(np.arange(6), np.arange(12)), tmp_path / "osie")
    arguments = "sweep", "tau", "--data", "./osie", "--out", "out", "method=fpsp", "blend.maps=recorded", "shots=8"
    weights = f"detector.weights={shared / 'weights/yolo11n.onnx'}"
    printed = fpsp(*arguments, weights, "seed=0,1", "tau=0", cwd=tmp_path)
    splits = json.loads((tmp_path / "out/splits.json").read_text())
    assert f"Reading {len({*splits['0']['train'], *splits['1']['train']})} images (detections)" in printed
    assert "core_worker" not in printed
    assert "Would read" not in fpsp(*arguments, weights, "maps.sigma=30", "--dry-run", cwd=tmp_path)
    exhibit = Outcome.load(tmp_path / "out").exhibit
    classes = dict(zip(exhibit["selected_images"], exhibit["selected_boxes"][..., 4], strict=True))
    expected = {"1001.jpg": {66}, "1002.jpg": {0, 62}}  # in COCO, a keyboard; a person and a tv
    assert expected.keys() & classes.keys()
    assert all(expected[name] <= set(classes[name]) for name in expected.keys() & classes.keys())


def test_images_are_read_though_trainings_had_taken_every_cpu(stored, blank_mlflow, tmp_path):
    shutil.copytree(blank_mlflow, tmp_path / "fpsp-runs")
    two_trainings = "method=fpsp", "tau=0", "shots=3", "train.rate=0.001,0.002"
    arguments = "sweep", "tau", "--data", stored, *two_trainings, "selection=isvf"
    assert "3 scored" in fpsp(*arguments, cwd=tmp_path, RAY_OVERRIDE_RESOURCES='{"CPU": 1}')
