"""Where pretrained weights come from, and a digest of what they hold. The defaults' digests are pinned here."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import pooch

from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest

DEFAULT_WEIGHTS = "yolo26n.pt"
# The SHA-256 of ultralytics' release v8.4.0, and of each timm model's `model.safetensors`.
DETECTOR_DIGEST = "9b09cc8bf347f0fc8a5f7657480587f25db09b34bf33b0652110fb03a8ad4fef"
TIMM_DIGESTS = {
    "densenet201.tv_in1k": "0f5db56213cd09ba5b4c53ddcdab0ae1c9a11bbd8fc07f0da71b0c099b2fd971",
    "vit_small_patch14_dinov2.lvd142m": "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    "vgg16.tv_in1k": "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
}
TIMM_FILE = "model.safetensors"
TIMM_FOLDER = "local-dir:"


def home() -> Path:
    """Where downloaded detectors are kept."""
    return pooch.os_cache("fpsp_ray")


def present() -> dict[str, bool]:
    """Whether each default model is on this machine, by its name."""
    from huggingface_hub import try_to_load_from_cache

    of_timm = {name: isinstance(try_to_load_from_cache(f"timm/{name}", TIMM_FILE), str) for name in TIMM_DIGESTS}
    return {DEFAULT_WEIGHTS: (home() / DEFAULT_WEIGHTS).is_file(), **of_timm}


def users_file(key: str, value: str) -> Path:
    """The file that the setting `key` names."""
    if not (file := Path(value).expanduser()).is_file():
        raise UserError(f"{key}={value} is not a file. Check the path.")
    return file


def pretrained(name: str, remedy: str, **options: Any) -> Any:
    """A timm network without its classifier."""
    import timm

    try:
        if name in TIMM_DIGESTS:
            options["pretrained_cfg_overlay"] = {"file": str(_pinned_file(name))}
        return timm.create_model(name, pretrained=True, num_classes=0, **options)
    except (TypeError, UserError):
        raise
    except Exception as error:  # timm, the hub and its HTTP client share no base class
        raise UserError(f"Cannot load {name!r}: {error}. {remedy}") from error


def _pinned_file(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    kept = try_to_load_from_cache(f"timm/{name}", TIMM_FILE)
    file = Path(kept if isinstance(kept, str) else hf_hub_download(f"timm/{name}", TIMM_FILE))
    if file_digest(file) != TIMM_DIGESTS[name]:
        raise UserError(
            f"{file.resolve()} is not the {name} that this version is pinned to. Delete it, to download it again. "
            f"To use it as it is, name the model hf-hub:timm/{name}."
        )
    return file


def timm_digest(name: str, remedy: str) -> str:
    """A default's needs no download. Any other model is fetched."""
    if name in TIMM_DIGESTS:
        return TIMM_DIGESTS[name]
    if not name.startswith(TIMM_FOLDER):
        return _published_digest(name, remedy)
    if not (folder := Path(name.removeprefix(TIMM_FOLDER))).is_dir():
        raise UserError(f"{name} is not a folder. Check the path.")
    files = sorted(file for file in folder.iterdir() if file.is_file() and not file.name.startswith("."))
    return hashlib.sha256(repr([(file.name, file_digest(file)) for file in files]).encode()).hexdigest()


@cache
def _published_digest(name: str, remedy: str) -> str:
    """Of the weights as loaded, and of how they are run: timm builds several networks from some of its files."""
    network = pretrained(name, remedy)
    recipe = [network.pretrained_cfg[key] for key in ("architecture", "mean", "std")]
    digest = hashlib.sha256(json.dumps(recipe).encode())
    for values in network.state_dict().values():
        digest.update(values.numpy().tobytes())
    return digest.hexdigest()
