"""Training, scoring and the backbone on a GPU, each beside its baseline. It needs neither Ray nor MLflow.

python -m benchmarks.gpu DATA, where DATA is a folder with data/psm and data/osie.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from benchmarks import kernels, stock
from benchmarks.measure import Inputs, row, timed
from fpsp_ray.core.devices import best_precision, repeatable, usable_gpus
from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.vision.backbone import INPUT, patch_reader


def backbone(inputs: Inputs, device: torch.device, count: int = 32) -> None:
    """With random weights, which take as long and need no download."""
    images = [np.array(Image.open(file).convert("RGB")) for file in sorted(inputs.osie.rglob("*.jpg"))[:count]]
    network = timm.create_model(DEFAULTS["backbone.model"], num_classes=0, img_size=INPUT).eval().to(device)
    with repeatable(kernels.CPU):
        theirs, expected = timed(lambda: torch.stack([stock.patches(network, image, device) for image in images]), 5)
    for precision in dict.fromkeys(["float32", best_precision(device.type)]):
        read = patch_reader(network, precision)
        with repeatable(device):
            ours, found = timed(lambda read=read: read(images, device), 5)
        error = (torch.stack(found).float() - expected.float()).norm() / expected.float().norm()
        assert error < 0.02
        note = f"{precision}, resizing on one thread included; differs from the baseline by {error:.0e}"
        row(f"an image through DINOv2 on {device.type}", ours / len(images), theirs / len(images), note)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    if not usable_gpus():
        parser.error("torch cannot compute on any GPU here")
    inputs = Inputs(data / "data/osie", data / "data/psm", data / "weights/yolo11n.onnx", Path())
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| work | ours | baseline | ratio | note |\n| --- | --- | --- | --- | --- |")
    for measure in (kernels.training, kernels.scoring):
        for device in ("cuda", "cpu"):
            measure(inputs, torch.device(device))
    backbone(inputs, torch.device("cuda"))


if __name__ == "__main__":
    main()
