import json
import socket

import pytest

from fpsp_ray.cluster.doctor import node_faults
from tests.cluster.growing import fpsp, head, worker


def doctor(*arguments, home, status, **environment):
    with fpsp("doctor", *arguments, home=home, **environment) as command:
        printed, _ = command.communicate(timeout=300)
    assert command.returncode == status, printed
    return printed


def test_a_lone_machine_passes_despite_an_unusable_card_and_gets_no_workdir(tmp_path):
    hub = tmp_path / ".cache/huggingface/hub/models--timm--densenet201.tv_in1k"
    for name in ("refs/main", "snapshots/first/model.safetensors"):
        (hub / name).parent.mkdir(parents=True)
        (hub / name).write_text("first")
    printed = doctor(home=tmp_path, status=0, RAY_OVERRIDE_RESOURCES='{"GPU": 64}')
    assert "Note: using the CPU" in printed and "0 GPU(s)" in printed
    assert "1 node(s)" in printed and "Nothing is wrong" in printed
    assert "densenet201.tv_in1k: present" in printed
    assert "vgg16.tv_in1k: absent" in printed
    assert not (tmp_path / "fpsp-runs").exists()


def test_a_dead_cluster_and_a_dead_mlflow_are_both_reported(tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unanswered.getsockname())
        printed = doctor("--address", address, home=tmp_path, status=1, MLFLOW_TRACKING_URI=f"http://me:hush@{address}")
    assert f"Fault: No Ray cluster answers at {address}" in printed
    assert f"Fault: MLflow does not answer at http://me@{address}" in printed
    assert "Traceback" not in printed and "hush" not in printed


def test_an_absent_node_unusable_gpus_and_a_damaged_database_are_faults(tmp_path):
    lab = {"available_node_types": {"any": {"min_workers": 2, "max_workers": 2}}}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(lab))
    (tmp_path / "mlflow.db").write_text("not a database" * 100)
    with head() as address, worker(address, gpus=64):
        printed = doctor("--address", address, "--workdir", ".", home=tmp_path, status=1)
    assert "Fault: Only 2 of 3 nodes have joined" in printed
    assert "has 64 GPU(s), and torch can use" in printed
    assert "Fault: MLflow finds a damaged database at sqlite" in printed
    assert printed.count("Fault:") == 3


@pytest.mark.parametrize("theirs", ["2.9.0", "missing"])
def test_only_a_version_that_differs_is_flagged(theirs):
    ours = {"ray": "2.61.0", "torch": "2.14.1"}
    (fault,) = node_faults("worker", {"versions": ours | {"torch": theirs}, "counted": 1, "usable": 1}, ours)
    assert fault.startswith(f"worker has torch {theirs}, and this machine has 2.14.1")
