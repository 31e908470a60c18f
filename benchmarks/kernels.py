"""The inner loops, each on one thread."""

import copy

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks import stock
from benchmarks.measure import Inputs, row, timed
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import Scenes, Weighted
from fpsp_ray.core.scoring import score
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.grid import grid
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.methods.fpsp.blend import pool_maps
from fpsp_ray.methods.fpsp.training import Trainer, learning_rate
from fpsp_ray.pipeline.config import validate


def _psm_maps(inputs: Inputs, images: int) -> torch.Tensor:
    dataset = open_dataset(str(inputs.psm), inputs.scratch)
    return gaze(dataset.subset(np.arange(30), np.arange(images)), grid(dataset))["gaze"]


@threadpool_limits.wrap(1)
def scoring(inputs: Inputs, runs: int = 100) -> None:
    torch.set_num_threads(1)
    pool, truth = (part.contiguous() for part in _psm_maps(inputs, 500).split([20, 10], 1))
    weights = torch.rand(runs, 10, 20, generator=torch.Generator().manual_seed(0))
    predictions = [(viewer, Weighted(pool_maps, own)) for run in weights for viewer, own in enumerate(run)]
    sides = Scenes({"predicted": pool}), Scenes({"gaze": truth, "viewed": torch.ones(500, 10, dtype=torch.bool)})
    ours, found = timed(lambda: score(predictions, *sides, 0.01, torch.device("cpu")), 3)
    flat, truths = pool.flatten(2).numpy(), truth.flatten(2).numpy()
    theirs, expected = timed(
        lambda: [stock.score_viewer(weights[0, v].numpy(), flat, truths[:, v]) for v in range(10)], 5
    )
    np.testing.assert_allclose([list(scores.values()) for scores in found[:10]], expected, atol=1e-5)
    row("scoring a run: 10 viewers × 500 images", ours / runs, theirs, f"{runs} runs with distinct weights; one thread")


def training(inputs: Inputs, steps: int = 30) -> None:
    torch.set_num_threads(1)
    maps, settings = _psm_maps(inputs, 300)[:, :20].contiguous(), validate({"network.image": False})
    train = Scenes({"gaze": maps, "usm": maps.mean(1), "viewed": torch.ones(300, 20, dtype=torch.bool)})
    for device in map(torch.device, ["cpu", "cuda"][: 1 + torch.cuda.is_available()]):
        trainer = Trainer(train, settings, device)
        looped = stock.LoopedCNN(copy.deepcopy(trainer.network)).to(device)
        optimiser, order = torch.optim.Adam(looped.parameters(), fused=True), iter(enumerate(trainer.batches))

        def stock_step(trainer: Trainer = trainer, looped=looped, optimiser=optimiser, order=order) -> float:
            step, rows = next(order)
            usm = trainer.usm[rows]
            loss = looped.loss(usm, (trainer.gaze[rows] * usm[0].numel() - usm[:, None]).transpose(0, 1))
            optimiser.zero_grad()
            loss.backward()
            optimiser.param_groups[0]["lr"] = learning_rate(settings.train, step)
            optimiser.step()
            return loss.item()

        ours, theirs = timed(trainer.step, steps)[0], timed(stock_step, steps)[0]
        learnt = torch.stack([heads[2].weight.flatten() for heads in looped.heads])
        torch.testing.assert_close(trainer.network.heads[2][:, 0], learnt, atol=1e-3, rtol=0)
        row(f"a training step on the {device.type.upper()}", ours, theirs, "20 decoders, batch 9; one thread")


def maps(inputs: Inputs, sample: int = 10) -> None:
    torch.set_num_threads(1)
    dataset = open_dataset(str(inputs.psm), inputs.scratch)
    shape = grid(dataset)
    ours, found = timed(lambda: gaze(dataset, shape)["gaze"], 3)
    theirs = 0.0
    for trial in np.random.default_rng(0).choice(dataset.viewed.size, sample):
        image, subject = divmod(trial, len(dataset.subjects))
        own = dataset.fixations[(dataset.fixations.image == image) & (dataset.fixations.subject == subject)]
        arguments = own.x, own.y, dataset.sizes[image], dataset.sigmas[image], shape
        seconds, expected = timed(lambda arguments=arguments: stock.blurred_map(*arguments))
        assert cc(found[image, subject], torch.from_numpy(expected)) > 0.999
        theirs += seconds * dataset.viewed.size / sample
    row("fixations to maps, all of PSM", ours, theirs, f"baseline scaled from {sample} maps; one thread")
