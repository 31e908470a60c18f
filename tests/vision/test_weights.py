"""Keys and studies know weights by what they hold, and rounding by `precision`."""

import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest
from fpsp_ray.methods.salgan.model import salgan_codes, salgan_supplied
from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.vision import detector, frozen, weights
from fpsp_ray.vision.backbone import tokens
from fpsp_ray.vision.detector import detections
from fpsp_ray.vision.features import features

CPU = torch.device("cpu")
IMAGES = [np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)]
NETWORKS = [
    (tokens, "backbone.model", "test_vit"),
    (features, "features.model", "test_resnet"),
    (salgan_codes, "salgan.encoder", "random"),
]
FILES = [(detections, "detector.weights"), (salgan_supplied, "salgan.weights")]


def digest(reader, key, value):
    return reader.declaration.weights[key](value)


def test_the_defaults_digests_need_no_download_and_no_heavy_import(tmp_path):
    script = """
import sys
from fpsp_ray.methods.salgan.model import salgan_codes
from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.vision import backbone, detector, features
for reader in (backbone.tokens, features.features, salgan_codes, detector.detections):
    ((key, digest),) = reader.declaration.weights.items()
    print(digest(DEFAULTS[key]))
assert not {"timm", "ultralytics", "huggingface_hub"} & set(sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert set(printed.split()) == {weights.DETECTOR_DIGEST, *weights.TIMM_DIGESTS.values()}


@pytest.mark.parametrize(("reader", "key"), FILES)
def test_a_users_file_counts_by_what_it_holds(reader, key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for content in ("one", "other"):
        (file := tmp_path / weights.DEFAULT_WEIGHTS).write_text(content)  # under the default's name, too
        assert digest(reader, key, file.name) == digest(reader, key, f"~/{file.name}") == file_digest(file)
    for absent in ("models/best.pt", "best.onnx", str(tmp_path)):
        with pytest.raises(UserError) as refusal:
            digest(reader, key, absent)
        assert str(refusal.value) == f"{key}={absent} is not a file. Check the path."


def test_a_default_detector_that_is_not_the_pinned_one_is_refused_with_a_way_round(tmp_path, monkeypatch):
    monkeypatch.setattr(detector, "home", lambda: tmp_path)
    (file := tmp_path / weights.DEFAULT_WEIGHTS).write_text("another release")
    for name in (None, file.name):
        with pytest.raises(UserError, match=f"pinned.*detector.weights={file}"):
            detections(DEFAULTS | {"detector.weights": name})
    assert detections(DEFAULTS | {"detector.weights": str(file)}).weights == b"another release"
    monkeypatch.setattr(detector, "DETECTOR_DIGEST", file_digest(file))
    assert detections(DEFAULTS).weights == b"another release"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache of the hub's, and a function that puts a file in it as a download does."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))

    def keep(name, tensors):
        folder = tmp_path / f"models--timm--{name}"
        for part in ("refs", "snapshots/0"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / "refs/main").write_text("0")
        save_file(tensors, folder / "snapshots/0" / weights.TIMM_FILE)
        return folder / "snapshots/0" / weights.TIMM_FILE

    return keep


def test_a_pinned_network_is_loaded_from_the_file_that_was_checked(hub, monkeypatch):
    name, tensors = "test_resnet.r160_in1k", timm.create_model("test_resnet").state_dict()
    monkeypatch.setitem(weights.TIMM_DIGESTS, name, file_digest(hub(name, tensors)))
    assert torch.equal(weights.pretrained(name, "").conv1[0].weight, tensors["conv1.0.weight"])
    hub(name, timm.create_model("test_resnet").state_dict())
    with pytest.raises(UserError, match=f"pinned.*hf-hub:timm/{name}"):
        weights.pretrained(name, "")


def test_present_tells_which_defaults_are_here(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "home", lambda: tmp_path)
    assert list(weights.present().values()) == 4 * [False]
    hub("vgg16.tv_in1k", {})
    (tmp_path / "yolo26n.pt").touch()
    assert [name for name, here in weights.present().items() if here] == ["yolo26n.pt", "vgg16.tv_in1k"]


@pytest.fixture
def publish(monkeypatch):
    """timm's real networks, with weights drawn from a seed in place of a download."""
    create = timm.create_model

    def publish(seed):
        def load(name, pretrained, **options):
            torch.manual_seed(seed)
            return create(name, **options)

        weights._published_digest.cache_clear()
        monkeypatch.setattr(timm, "create_model", load)

    yield publish
    weights._published_digest.cache_clear()


def test_another_published_network_counts_by_its_weights(publish):
    found = []
    for seed in (0, 0, 1):
        publish(seed)
        found.append(digest(tokens, "backbone.model", "test_vit"))
    assert found[0] == found[1] != found[2]


def test_a_folder_counts_by_its_files(tmp_path):
    found = set()
    for content in ("one", "other"):
        (tmp_path / "model.safetensors").write_text(content)
        found.add(digest(features, "features.model", f"local-dir:{tmp_path}"))
    assert len(found) == 2
    with pytest.raises(UserError, match="absent is not a folder"):
        digest(features, "features.model", f"local-dir:{tmp_path}/absent")


@pytest.mark.parametrize(("reader", "key", "name"), NETWORKS)
def test_precision_is_declared_and_obeyed(reader, key, name, publish, monkeypatch):
    publish(0)

    def read(precision):
        return reader(Settings({key: name, "precision": precision}))(IMAGES, CPU)[0].float()

    found = {precision: read(precision) for precision in ("float32", "bfloat16")}
    assert 0 < (found["float32"] - found["bfloat16"]).norm() < 0.05 * found["float32"].norm()
    for best in found:
        monkeypatch.setattr(frozen, "best_precision", lambda device, best=best: best)
        assert torch.equal(read(None), found[best])
    assert "precision" in reader.declaration.reads and reader.declaration.gpu
