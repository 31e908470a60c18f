"""cluster.yaml through Ray's own AWS provider, against moto on loopback."""

import json
import os
import runpy
import socket
from types import SimpleNamespace

import boto3
import pytest
import yaml
from moto.server import ThreadedMotoServer
from ray.autoscaler._private.aws import config as ray_aws
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.commands import _bootstrap_config

from fpsp_ray.cluster.capacity import Capacity
from tests.cluster.lab import CHECKOUT

WRITTEN = yaml.safe_load((CHECKOUT / "cluster.yaml").read_bytes())


@pytest.fixture(scope="module")
def ec2(tmp_path_factory):
    """No real credentials are in reach, and no address but loopback resolves."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *rest, **named):
        assert host == "127.0.0.1", f"the test tried to reach {host}"
        return resolve(host, *rest, **named)

    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.upper().startswith(("AWS", "BOTO")) or "PROXY" in name.upper()
        ]:
            patch.delenv(name)
        patch.setattr(socket, "getaddrinfo", loopback_only)
        patch.setattr(ray_aws, "time", SimpleNamespace(sleep=lambda seconds: None))  # its waits for IAM to settle
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        for name, value in {
            "HOME": str(tmp_path_factory.mktemp("home")),
            "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
            "AWS_ACCESS_KEY_ID": "fake",
            "AWS_SECRET_ACCESS_KEY": "fake",
            "AWS_EC2_METADATA_DISABLED": "true",
            "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
        }.items():
            patch.setenv(name, value)
        patch.setattr(boto3, "DEFAULT_SESSION", None)
        yield boto3.resource("ec2", WRITTEN["provider"]["region"])
        server.stop()


@pytest.fixture(scope="module")
def launched(ec2, tmp_path_factory):
    """As `ray up` starts the head, and as the head's autoscaler then starts every worker that it may."""

    def launch(config, kind, role, count, **resolved):
        node = config["available_node_types"][kind]["node_config"] | resolved
        provider.create_node(node, {"ray-node-type": role, "ray-user-node-type": kind}, count)

    config = _bootstrap_config(WRITTEN, no_config_cache=True)
    provider = AWSNodeProvider(config["provider"], config["cluster_name"])
    # EC2 turns an SSM parameter into an image, and moto does not.
    launch(config, "head", "head", 1, ImageId=next(iter(ec2.images.all())).id, **config["head_node"])
    (on_head := tmp_path_factory.mktemp("head") / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    runpy.run_path(str(CHECKOUT / "nodes/pin_image.py"))["pin_image"](on_head)
    config = json.loads(on_head.read_bytes())
    for _ in range(config["max_workers"]):
        launch(config, "gpu", "worker", 1)
    return SimpleNamespace(config=config, provider=provider, instances=list(ec2.instances.all()))


def test_the_workers_launch_from_the_heads_image(launched):
    assert sorted(node.instance_type for node in launched.instances) == 4 * ["g5.xlarge"] + ["m6i.2xlarge"]
    (image,) = {node.image_id for node in launched.instances}
    assert image.startswith("ami-")


def test_only_ssh_is_open_to_anyone_but_the_nodes(ec2, launched):
    (group,) = {group["GroupId"] for node in launched.instances for group in node.security_groups}
    rules = ec2.SecurityGroup(group).ip_permissions
    outside = [rule for rule in rules if rule["IpRanges"] or rule["Ipv6Ranges"] or rule["PrefixListIds"]]
    assert [(rule["IpProtocol"], rule["FromPort"], rule["ToPort"]) for rule in outside] == [("tcp", 22, 22)]
    assert {pair["GroupId"] for rule in rules for pair in rule["UserIdGroupPairs"]} == {group}


def test_the_declared_resources_are_what_the_instances_have(ec2):
    for kind in WRITTEN["available_node_types"].values():
        asked = [kind["node_config"]["InstanceType"]]
        (real,) = ec2.meta.client.describe_instance_types(InstanceTypes=asked)["InstanceTypes"]
        assert 0 < kind["resources"]["CPU"] <= real["VCpuInfo"]["DefaultVCpus"]
        assert kind["resources"].get("GPU", 0) == sum(gpu["Count"] for gpu in real.get("GpuInfo", {}).get("Gpus", []))


def test_it_starts_without_gpus_and_a_sweep_reads_the_ceiling_on_the_head(launched):
    assert [kind["min_workers"] for kind in launched.config["available_node_types"].values()] == [0, 0]
    assert 0 < launched.config["idle_timeout_minutes"] <= 10
    assert Capacity.of_launcher(launched.config) == Capacity(cpus=22, gpus=4)


def test_going_down_leaves_no_stopped_node_to_pay_for(ec2, launched):
    launched.provider.terminate_nodes(launched.provider.non_terminated_nodes({}))
    assert [node.state["Name"] for node in ec2.instances.all()] == 5 * ["terminated"]
