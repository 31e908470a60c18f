"""Each in a process of its own, because importing ultralytics patches torch and Pillow."""

import subprocess
import sys

PRELUDE = """
import sys, pathlib, numpy as np, torch
from fpsp_ray.pipeline.config import validate
from fpsp_ray.errors import UserError
from fpsp_ray.vision import detector
from fpsp_ray.data.images import read_image

def read(weights, images, **more):
    return detector.detections(validate({"detector.weights": str(weights)} | more))(images, torch.device("cpu"))
"""


def run(script, folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script, *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_users_own_torch_weights_load_and_others_are_refused_by_name(tmp_path):
    """Untrained, so this shows that the default's and the paper's architectures run, and not that they detect."""
    script = """
import pytest
for name in ("yolo26n", "yolov3-tiny"):
    detector._ultralytics().YOLO(f"{name}.yaml").save("mine.pt")
    found = read("mine.pt", [np.zeros((40, 60, 3), np.uint8)] * 3, **{"detector.confidence": 1e-9})
    assert torch.stack(found).shape == (3, 100, 5) and (found[2][:, 4] >= 0).any()
# Ultralytics swaps these names for its stock models, in a path without the letter u.
import contextlib, os, tempfile
tempfile.TemporaryDirectory = lambda: contextlib.nullcontext(".")
detector._ultralytics().utils.downloads.safe_download = lambda *_, **__: pytest.fail("It asked for the stock model.")
os.mkdir("own")
for name in ("yolov3.pt", "yolov5s.pt"):
    os.link("mine.pt", f"own/{name}")
    theirs = read(f"own/{name}", [np.zeros((40, 60, 3), np.uint8)], **{"detector.confidence": 1e-9})
    assert torch.equal(theirs[0], found[2])
pathlib.Path("junk.pt").write_text("junk")
with pytest.raises(UserError, match="cannot run junk.pt"):
    read("junk.pt", [])
with pytest.raises(UserError, match="yolo99n.pt is not a file"):
    read("yolo99n.pt", [])
"""
    run(script, tmp_path)


def test_an_images_boxes_do_not_depend_on_its_batch(shared, tmp_path):
    script = """
root = pathlib.Path(sys.argv[1])
desk, room = (read_image(root / f"data/osie/data/stimuli/{number}.jpg") for number in (1001, 1002))
(alone,) = read(root / "weights/yolo11n.onnx", [room])
mixed = read(root / "weights/yolo11n.onnx", [desk, room[:, :300], room])
assert torch.equal(mixed[2], alone)
assert 66 in mixed[0][:, 4] and 0 in alone[:, 4] and 62 in alone[:, 4]  # in COCO, a keyboard; a person and a tv
import onnxruntime
for provider, device in {"CPUExecutionProvider": "cpu", "CUDAExecutionProvider": "cuda:0"}.items():
    onnxruntime.get_available_providers = lambda: [provider]
    assert str(detector._onnx_device(torch.device("cuda"))) == device
"""
    run(script, tmp_path, shared)
