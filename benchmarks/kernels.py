"""The inner loops, each on one thread of the CPU. `benchmarks.gpu` runs the first two on a GPU."""

import copy
from functools import cache
from pathlib import Path

import numpy as np
import torch

from benchmarks import stock
from benchmarks.measure import Inputs, row, timed
from fpsp_ray.core.devices import repeatable
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import Scenes, Weighted
from fpsp_ray.core.scoring import score
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.grid import grid
from fpsp_ray.data.published import read_published
from fpsp_ray.methods.fpsp.blend import pool_maps
from fpsp_ray.methods.fpsp.training import Trainer, learning_rate
from fpsp_ray.pipeline.config import validate

CPU = torch.device("cpu")


@cache
def _psm(folder: Path) -> Dataset:
    return read_published(folder)


def _psm_maps(inputs: Inputs, images: int) -> torch.Tensor:
    dataset = _psm(inputs.psm)
    return gaze(dataset.subset(np.arange(30), np.arange(images)), grid(dataset))["gaze"]


def scoring(inputs: Inputs, device: torch.device = CPU, runs: int = 100) -> None:
    pool, truth = (part.contiguous() for part in _psm_maps(inputs, 500).split([20, 10], 1))
    weights = torch.rand(runs, 10, 20, generator=torch.Generator().manual_seed(0))
    predictions = [(viewer, Weighted(pool_maps, own)) for run in weights for viewer, own in enumerate(run)]
    sides = Scenes({"predicted": pool}), Scenes({"gaze": truth, "viewed": torch.ones(500, 10, dtype=torch.bool)})
    flat, truths = pool.flatten(2).numpy(), truth.flatten(2).numpy()
    with repeatable(device):
        ours, found = timed(lambda: score(predictions, *sides, 0.01, device), 5)
        theirs, expected = timed(
            lambda: [stock.score_viewer(weights[0, v].numpy(), flat, truths[:, v]) for v in range(10)], 5
        )
    np.testing.assert_allclose(np.transpose([scores[:10].mean(1) for scores in found.values()]), expected, atol=1e-5)
    work = f"scoring a run on {device.type}: 10 viewers × 500 images"
    row(work, ours / runs, theirs, f"{runs} runs with distinct weights; NumPy on one thread")


def training(inputs: Inputs, device: torch.device = CPU, turns: int = 10) -> None:
    maps, settings = _psm_maps(inputs, 300)[:, :20].contiguous(), validate({"network.image": False})
    train = Scenes({"gaze": maps, "usm": maps.mean(1), "viewed": torch.ones(300, 20, dtype=torch.bool)})
    trainer = Trainer(train, settings, device)
    looped = stock.LoopedCNN(copy.deepcopy(trainer.network)).to(device)
    optimiser, order = torch.optim.Adam(looped.parameters(), fused=True), iter(enumerate(trainer.batches.to(device)))
    scaled, usms = ((layer * maps[0, 0].numel()).to(device) for layer in (maps, train["usm"]))

    def stock_step() -> float:
        step, rows = next(order)
        loss = looped.loss(usms[rows], (scaled[rows] - usms[rows, None]).transpose(0, 1))
        optimiser.zero_grad()
        loss.backward()
        optimiser.param_groups[0]["lr"] = learning_rate(settings.train, step)
        optimiser.step()
        return loss.item()

    times = []
    for _ in range(turns):  # in turn, so that other load on the machine falls on both
        with repeatable(device):
            ours = timed(trainer.step, 3)[0]
        with repeatable(CPU):  # on a GPU, the baseline keeps torch's faster defaults
            times.append((ours, timed(stock_step, 3)[0]))
    ours, theirs = np.median(times, 0)
    learnt = torch.stack([heads[2].weight.flatten() for heads in looped.heads])
    torch.testing.assert_close(trainer.network.heads[2][:, 0], learnt, atol=1e-3, rtol=0)
    row(f"a training step on {device.type}", ours, theirs, "20 decoders, batch 9; one thread")


def maps(inputs: Inputs, sample: int = 2000) -> None:
    dataset = _psm(inputs.psm)
    shape, fixations = grid(dataset), dataset.fixations
    trials = np.argwhere(dataset.viewed)
    chosen = trials[np.random.default_rng(0).choice(len(trials), sample)]
    owns = [fixations[np.flatnonzero((fixations.image == i) & (fixations.subject == s))] for i, s in chosen]

    def stock_maps() -> list[np.ndarray]:
        return [
            stock.blurred_map(own.x, own.y, dataset.sizes[image], dataset.sigmas[image], shape)
            for own, image in zip(owns, chosen[:, 0], strict=True)
        ]

    with repeatable(CPU):
        ours, found = timed(lambda: gaze(dataset, shape)["gaze"], 3)
        theirs, expected = timed(stock_maps, 3)
    agreement = cc(found[chosen[:, 0], chosen[:, 1]], torch.from_numpy(np.stack(expected))).mean()
    assert agreement > 0.99
    note = f"baseline scaled from {sample:,} maps, which correlate with ours at {agreement:.3f}; one thread"
    row("fixations to maps, all of PSM", ours, theirs * len(trials) / sample, note)
