"""Makes workers boot the head's own image. Run on an AWS head, with the file that `ray up` left there.

cluster.yaml names its image by an SSM parameter, which the role that Ray gives the head is not granted, and which
may move on to a newer image while the cluster is up.
"""

import json
import sys
from pathlib import Path

import boto3


def pin_image(file: Path) -> None:
    config = json.loads(file.read_bytes())
    wanted = {"tag:ray-cluster-name": config["cluster_name"], "tag:ray-node-type": "head"}
    filters = [{"Name": name, "Values": [value]} for name, value in wanted.items()]
    instances = boto3.resource("ec2", config["provider"]["region"]).instances.filter(Filters=filters)
    (head,) = (instance for instance in instances if instance.state["Name"] == "running")
    kinds = {name: kind["node_config"] for name, kind in config["available_node_types"].items()}
    asked = kinds.pop(config["head_node_type"])["ImageId"]
    for worker in kinds.values():
        if worker["ImageId"] == asked:
            worker["ImageId"] = head.image_id
    file.write_text(json.dumps(config))


if __name__ == "__main__":
    pin_image(Path(sys.argv[1]))
