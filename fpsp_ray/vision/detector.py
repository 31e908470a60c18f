"""Object boxes from ultralytics YOLO. Importing ultralytics patches torch and Pillow, so only this module does."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.declarations import Reader, reader
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest
from fpsp_ray.vision.weights import DEFAULT_WEIGHTS, DETECTOR_DIGEST, home, users_file

MAX_BOXES = 100
GPU_BATCH = 8
NMS_LIMIT_MS = 2000


def _ultralytics() -> Any:
    # No analytics, no pip at run time, and no settings left in the user's home.
    os.environ.update(YOLO_AUTOINSTALL="false", YOLO_OFFLINE="1", YOLO_VERBOSE="false")
    home().mkdir(parents=True, exist_ok=True)
    os.environ["YOLO_CONFIG_DIR"] = str(home())
    threads = torch.get_num_threads()
    import ultralytics

    torch.set_num_threads(threads)
    return ultralytics


def _is_default(asked: str | None) -> bool:
    return not asked or (asked == DEFAULT_WEIGHTS and not Path(asked).is_file())


def _digest(asked: str | None) -> str:
    return DETECTOR_DIGEST if _is_default(asked) else file_digest(_file(asked))


def _file(asked: str | None) -> Path:
    """A file of the user's, or else one of ultralytics' released models."""
    if not asked or _is_default(asked):
        file = _released(DEFAULT_WEIGHTS)
        if file_digest(file) != DETECTOR_DIGEST:
            raise UserError(
                f"{file} is not the {DEFAULT_WEIGHTS} that this version is pinned to. Delete it, to download it "
                f"again. To use it as it is, pass detector.weights={file}."
            )
        return file
    if Path(asked).name == asked and not Path(asked).is_file() and _is_released(asked):
        return _released(asked)
    return users_file("detector.weights", asked)


def _is_released(name: str) -> bool:
    if not name.endswith(".pt"):
        return False
    return (home() / name).is_file() or name in _ultralytics().utils.downloads.GITHUB_ASSETS_NAMES


def _released(name: str) -> Path:
    """Downloaded once, by ultralytics' own code."""
    if (kept := home() / name).is_file():
        return kept
    downloads = _ultralytics().utils.downloads
    try:
        with tempfile.TemporaryDirectory(dir=kept.parent) as aside:
            Path(downloads.attempt_download_asset(Path(aside) / name, retry=0)).replace(kept)
    except OSError as error:
        raise UserError(
            f"Cannot download {name} ({error}). Fetch it from github.com/ultralytics/assets/releases and pass "
            "detector.weights=FILE, or use selection=ispsm, which needs no detector."
        ) from error
    return kept


def _onnx_device(device: torch.device) -> torch.device:
    """Only onnxruntime's GPU build has the CUDA provider."""
    import onnxruntime

    if device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        return torch.device("cuda", device.index or 0)  # the provider wants a number
    return torch.device("cpu")


@dataclass(eq=False, repr=False)
class _Detector:
    """Holds the weights as bytes, which travel to workers that share no disk with the driver."""

    name: str
    weights: bytes
    confidence: float
    model: Any = None
    device: torch.device = field(init=False)
    batch: int = 1

    def _predict(self, images: list[np.ndarray]) -> list[Any]:
        """Of images with one shape. A batch is filled up with copies, because rounding depends on its size."""
        import cv2

        bgr = [cv2.cvtColor(image, cv2.COLOR_RGB2BGR) for image in images]
        bgr += bgr[-1:] * (self.batch - len(images))
        results = self.model.predict(bgr, device=self.device, conf=self.confidence, max_det=MAX_BOXES, verbose=False)
        # Past its time limit, NMS leaves the rest of a batch without boxes, and only warns.
        if len(images) > 1 and sum(result.speed["postprocess"] for result in results) > NMS_LIMIT_MS:
            return [self._predict([image])[0] for image in images]
        return results[: len(images)]

    def _load(self, device: torch.device) -> None:
        threads, suffix = torch.get_num_threads(), Path(self.name).suffix.lower()
        self.device = _onnx_device(device) if suffix == ".onnx" else device
        with tempfile.TemporaryDirectory() as folder:
            # Under a name such as yolov3.pt, ultralytics would load its stock model in place of this one.
            (file := Path(folder) / f"user{suffix}").write_bytes(self.weights)
            try:
                self.model = _ultralytics().YOLO(file)
                if self._predict([np.zeros((32, 32, 3), np.uint8)])[0].boxes is None:
                    raise ValueError("it gives no boxes")
            except Exception as error:  # each format's loader has errors of its own
                raise UserError(f"ultralytics cannot run {self.name} ({error}). Check detector.weights.") from error
        torch.set_num_threads(threads)
        backend = self.model.predictor.model.backend
        if self.device.type != "cpu" and (suffix == ".pt" or backend.dynamic):
            self.batch = GPU_BATCH
        if suffix == ".onnx" and self.device.type == "cpu":
            import onnxruntime

            # Left alone, every worker's session would spin on every core.
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            backend.session = onnxruntime.InferenceSession(self.weights, options, backend.session.get_providers())

    def __call__(self, images: list[np.ndarray], device: torch.device) -> list[Tensor]:
        if self.model is None:
            self._load(device)
        boxes = torch.full((len(images), MAX_BOXES, 5), -1.0)
        # Padding, and so boxes, would depend on the other images in a batch of mixed shapes.
        for shape in {image.shape for image in images}:
            alike = torch.tensor([i for i, image in enumerate(images) if image.shape == shape])
            for batch in alike.split(self.batch):
                for i, result in zip(batch, self._predict([images[i] for i in batch]), strict=True):
                    boxes[i, : len(result)] = torch.cat([result.boxes.xyxyn, result.boxes.cls[:, None]], 1).cpu()
        return list(boxes)


@reader(reads=("detector",), gpu=True, weights={"detector.weights": _digest})
def detections(settings: Settings) -> Reader:
    file = _file(settings.detector.weights)
    return _Detector(file.name, file.read_bytes(), settings.detector.confidence)
