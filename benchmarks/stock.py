"""The baselines: what a competent user would write with the same libraries."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from fpsp_ray.methods.fpsp.network import MultiTaskCNN

EPSILON = 2.2204e-16


def score_map(predicted: np.ndarray, truth: np.ndarray, floor: float = 0.01) -> tuple[float, float, float]:
    predicted = predicted.clip(0)
    predicted = (1 - floor) * predicted / predicted.sum() + floor / predicted.size
    correlation = np.corrcoef(predicted, truth)[0, 1]
    return (
        correlation,
        np.minimum(predicted, truth).sum(),
        (truth * np.log(EPSILON + truth / (predicted + EPSILON))).sum(),
    )


def score_viewer(weights: np.ndarray, pool: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Mean CC, Sim and KLdiv of a blend of `pool` (images, viewers, cells), map by map."""
    return np.mean([score_map(weights @ maps, own) for maps, own in zip(pool, truth, strict=True)], 0)


def _standard(maps: np.ndarray) -> np.ndarray:
    centred = maps - maps.mean(-1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=-1, keepdims=True)


def trial(config: dict[str, Any], arrays: dict[str, Any]) -> dict[str, float]:
    """One run of FPSP from cached predictions and rankings."""
    shots = arrays["rankings"][config["selection"]][: config["shots"]]
    betas = np.einsum(
        "cvx,cpx->vp", _standard(arrays["known"][shots]), _standard(arrays["train"][shots]), optimize=True
    )
    scores = []
    for viewer, beta in enumerate(betas / len(shots)):
        weights, pool = beta * (beta > config["tau"]), arrays["test"]
        if not weights.any():
            weights, pool = np.ones(1, np.float32), arrays["usm"]
        scores.append(score_viewer(weights / weights.sum(), pool, arrays["truth"][:, viewer]))
    means = dict(zip(("CC", "Sim", "KLdiv"), np.mean(scores, 0).tolist(), strict=True))
    each = {f"{name}/{viewer}": float(own[i]) for viewer, own in enumerate(scores) for i, name in enumerate(means)}
    return means | each if arrays["by_subject"] else means


def tune_grid(cells: list[dict[str, Any]], arrays: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
    """A Tune trial for each run, on reused actors, logged by Ray's MLflow callback."""
    import ray
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.search import BasicVariantGenerator

    import benchmarks.stock

    ray.cloudpickle.register_pickle_by_value(benchmarks.stock)
    logger = MLflowLoggerCallback(tracking_uri=f"sqlite:///{folder}/mlflow.db", experiment_name="stock")
    found = tune.Tuner(
        tune.with_parameters(trial, arrays=arrays),
        param_space=cells[0],
        tune_config=tune.TuneConfig(
            search_alg=BasicVariantGenerator(points_to_evaluate=cells), num_samples=len(cells), reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=str(folder), callbacks=[logger], verbose=0),
    ).fit()
    return [result.metrics for result in found]


class LoopedCNN(nn.Module):
    """The same network and weights, with a module for each decoder layer and head, in float32."""

    def __init__(self, ours: MultiTaskCNN) -> None:
        super().__init__()

        def convolution(weight: Tensor, bias: Tensor | None) -> nn.Conv2d:
            layer = nn.Conv2d(weight.shape[1], weight.shape[0], 1, bias=bias is not None)
            layer.load_state_dict({"weight": weight[..., None, None]} | ({} if bias is None else {"bias": bias[:, 0]}))
            return layer

        viewers = range(len(ours.heads[0]))
        self.encoder = ours
        self.layers = nn.ModuleList(
            nn.ModuleList(convolution(ours.weights[i][p], ours.biases[i][p]) for i in range(3)) for p in viewers
        )
        self.heads = nn.ModuleList(nn.ModuleList(convolution(head[p], None) for head in ours.heads) for p in viewers)

    def loss(self, usm: Tensor, differences: Tensor) -> Tensor:
        # Channels first: on a CPU, these narrow convolutions take 1.6 times as long with the channels last.
        features = self.encoder.encode(usm, None).unflatten(2, usm.shape[1:]).contiguous()
        gate, total = usm.sqrt() + 0.1, torch.zeros((), device=usm.device)
        for layers, heads, difference in zip(self.layers, self.heads, differences, strict=True):
            hidden = features
            for layer, head in zip(layers, heads, strict=True):
                hidden = layer(hidden).relu()
                total = total + nn.functional.mse_loss(head(hidden)[:, 0] * gate, difference, reduction="sum")
        return total


def blurred_map(x: np.ndarray, y: np.ndarray, size: np.ndarray, sigma: float, shape: tuple[int, int]) -> np.ndarray:
    """A histogram on the grid, then a blur. Each fixation moves to the centre of its cell."""
    counts = np.histogram2d(y, x, shape, [(0, size[1]), (0, size[0])])[0]
    blurred = gaussian_filter(counts, sigma * np.array(shape) / size[::-1], mode="constant")
    return blurred / blurred.sum()


@torch.no_grad()
def patches(network: Any, image: np.ndarray, device: torch.device) -> Tensor:
    """One image through DINOv2 in float32, at the same size and depths as the `tokens` layer."""
    pixels = torch.from_numpy(np.array(Image.fromarray(image).resize((448, 336), Image.Resampling.BICUBIC)))
    mean, std = (torch.tensor(network.pretrained_cfg[key], device=device) for key in ("mean", "std"))
    inputs = ((pixels.to(device) / 255 - mean) / std).permute(2, 0, 1)[None]
    stages = network.forward_intermediates(inputs, indices=[5, 9, 11], norm=True, intermediates_only=True)
    return torch.cat(stages, 1)[0].half().cpu()


# Run in a process of its own, start-up included: weights, a folder of images, and where to save the boxes.
YOLO_LOOP = """
import pickle, sys
from ultralytics import YOLO
results = YOLO(sys.argv[1]).predict(sys.argv[2], stream=True, verbose=False, max_det=100)
boxes = {result.path: (result.boxes.xyxyn.numpy(), result.boxes.cls.numpy()) for result in results}
pickle.dump(boxes, open(sys.argv[3], "wb"))
"""
