"""Object boxes from ultralytics YOLO. Importing ultralytics patches torch and Pillow, so only this module does."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pooch
import torch
from torch import Tensor

from fpsp_ray.core.declarations import Reader, reader
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError

DEFAULT_WEIGHTS = "yolo26n.pt"
MAX_BOXES = 100
BATCH = {"cpu": 2, "cuda": 32}
NMS_LIMIT_MS = 2000


def _ultralytics() -> Any:
    # No analytics, no pip at run time, and no settings left in the user's home.
    os.environ.update(YOLO_AUTOINSTALL="false", YOLO_OFFLINE="1", YOLO_VERBOSE="false")
    home = pooch.os_cache("fpsp_ray")
    home.mkdir(parents=True, exist_ok=True)
    os.environ["YOLO_CONFIG_DIR"] = str(home)
    threads = torch.get_num_threads()
    import ultralytics

    torch.set_num_threads(threads)
    return ultralytics


def _fetch(asked: str | None) -> Path:
    """A file of the user's, or else one of ultralytics' released models, downloaded once by its own code."""
    if asked and (given := Path(asked).expanduser()).is_file():
        return given
    name = asked or DEFAULT_WEIGHTS
    if (kept := pooch.os_cache("fpsp_ray") / name).is_file():
        return kept
    downloads = _ultralytics().utils.downloads
    if name not in downloads.GITHUB_ASSETS_NAMES:
        raise UserError(f"detector.weights={name} is neither a file nor a model that ultralytics publishes.")
    try:
        with tempfile.TemporaryDirectory(dir=kept.parent) as aside:
            Path(downloads.attempt_download_asset(Path(aside) / name, retry=0)).replace(kept)
    except OSError as error:
        raise UserError(
            f"Cannot download {name} ({error}). Fetch it from github.com/ultralytics/assets/releases and pass "
            "detector.weights=FILE, or use selection=ispsm, which needs no detector."
        ) from error
    return kept


@dataclass
class _Detector:
    """Holds the weights as bytes, which travel to workers that share no disk with the driver."""

    name: str
    weights: bytes
    confidence: float
    model: Any = None
    batch: int = 1

    def _predict(self, images: list[np.ndarray], device: torch.device) -> list[Any]:
        bgr = [np.ascontiguousarray(image[..., ::-1]) for image in images]
        results = self.model.predict(bgr, device=device, conf=self.confidence, max_det=MAX_BOXES, verbose=False)
        # Past its time limit, NMS leaves the rest of a batch without boxes, and only warns.
        if len(images) > 1 and sum(result.speed["postprocess"] for result in results) > NMS_LIMIT_MS:
            return [self._predict([image], device)[0] for image in images]
        return results

    def _load(self, device: torch.device) -> None:
        threads = torch.get_num_threads()
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder) / self.name).write_bytes(self.weights)
            try:
                self.model = _ultralytics().YOLO(file)
                if self._predict([np.zeros((32, 32, 3), np.uint8)], device)[0].boxes is None:
                    raise ValueError("it gives no boxes")
            except Exception as error:  # each format's loader has errors of its own
                raise UserError(f"ultralytics cannot run {self.name} ({error}). Check detector.weights.") from error
        torch.set_num_threads(threads)
        backend = self.model.predictor.model.backend
        if file.suffix == ".pt" or backend.dynamic:
            self.batch = BATCH[device.type]
        if file.suffix == ".onnx" and device.type == "cpu":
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
                for i, result in zip(batch, self._predict([images[i] for i in batch], device), strict=True):
                    boxes[i, : len(result)] = torch.cat([result.boxes.xyxyn, result.boxes.cls[:, None]], 1).cpu()
        return list(boxes)


@reader(reads=("detector",))
def detections(settings: Settings) -> Reader:
    file = _fetch(settings.detector.weights)
    return _Detector(file.name, file.read_bytes(), settings.detector.confidence)
