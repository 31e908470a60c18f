"""Training the multi-task CNN (Eq. 1), and its predictions (Eq. 2)."""

import math
import time
from functools import partial

import torch
import torch.distributed as distributed
from torch import Tensor

from fpsp_ray.core.batching import in_batches, replayed
from fpsp_ray.core.declarations import Input, Job, layer, model
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.seeding import seeded
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.fpsp.network import Batch, MultiTaskCNN

PIXELS = Input("pixels", when=lambda settings: settings.network.image)
CHECKPOINT_SECONDS = 10
GPU_BATCH_MAPS = 1024  # predicted at once
# The paper gives no scale for its maps. At this one, its learning rate trains steadily.
LOSS_SCALE = 100


class Diverged(ArithmeticError):
    pass


def learning_rate(train: Settings, step: int) -> float:
    if train.recipe == "paper":
        return train.rate
    done = (step + 1) / (train.steps + 1)
    return train.rate * min(10 * done, (1 + math.cos(math.pi * done)) / 2)


def _build(viewers: int, settings: Settings) -> MultiTaskCNN:
    return MultiTaskCNN(viewers, settings.network.width, settings.network.decoder_width, settings.network.image)


def _inputs(scenes: Scenes) -> tuple[Tensor, Tensor | None]:
    usm = scenes["usm"]
    return usm * usm.shape[1:].numel(), scenes["pixels"] if "pixels" in scenes else None  # noqa: SIM401


class Trainer:
    """One network in training. Inside a process group, each worker takes its share of every batch."""

    def __init__(self, train: Scenes, settings: Settings, device: torch.device) -> None:
        self.train, self.settings, self.device, self.done = train, settings, device, 0
        self.places = int(train["viewed"].sum(1).max())
        with seeded(settings.seed):
            self.network = _build(train["viewed"].shape[1], settings).to(device)
            count = settings.train.steps * settings.train.batch
            epochs = [torch.randperm(len(train)) for _ in range(math.ceil(count / len(train)))]
        self.batches = torch.cat(epochs)[:count].view(settings.train.steps, -1)
        scale = LOSS_SCALE / (train.take(slice(1))["usm"].numel() * settings.train.batch)
        self.backpropagate = replayed(partial(self._backpropagate, scale), device)
        self.parallel = distributed.is_initialized()
        if self.parallel:
            self.batches = self.batches[:, distributed.get_rank() :: distributed.get_world_size()]
        self.optimiser = (
            torch.optim.SGD(self.network.parameters(), momentum=0.9, fused=True)
            if settings.train.recipe == "paper"
            else torch.optim.Adam(self.network.parameters(), fused=True)
        )
        # Once glibc has freed a block this large, it keeps a step's memory for the next, and no page faults again.
        torch.empty(30_000_000, dtype=torch.uint8)

    def batch(self, rows: Tensor) -> tuple[Tensor | None, ...]:
        """The USM, the pixels, and of only the viewers who saw each image: who they are, `viewed` and `gaze`."""
        scenes = self.train.take(rows)
        present, viewers = (part[:, : self.places] for part in scenes["viewed"].sort(descending=True, stable=True))
        gaze = scenes["gaze"]
        trials = (torch.arange(len(rows))[:, None] * gaze.shape[1] + viewers).flatten()
        return (
            *_inputs(scenes),
            viewers,
            present,
            gaze.flatten(0, 1).index_select(0, trials).unflatten(0, viewers.shape),
        )

    def _backpropagate(
        self, scale: float, usm: Tensor, pixels: Tensor | None, viewers: Tensor, present: Tensor, gaze: Tensor
    ) -> Tensor:
        differences = gaze * usm.shape[1:].numel() - usm[:, None] * self.settings.network.residual
        batch = Batch(usm, pixels, viewers, present, differences)
        return self.network.backpropagate(batch, self.settings.network.deep_supervision, scale)

    def step(self) -> None:
        loss = self.backpropagate(*self.batch(self.batches[self.done]))
        if self.parallel:
            self._add_up(loss)
        if not loss.isfinite():
            raise Diverged(f"The loss diverged at step {self.done + 1}. Lower train.rate.")
        self.optimiser.param_groups[0]["lr"] = learning_rate(self.settings.train, self.done)
        self.optimiser.step()
        self.done += 1

    def _add_up(self, loss: Tensor) -> None:
        """The gradients, and the loss too, so that all workers see it diverge at the same step."""
        gradients = [loss, *(weight.grad for weight in self.network.parameters() if weight.grad is not None)]
        total = torch.cat([gradient.flatten() for gradient in gradients])
        distributed.all_reduce(total)
        for gradient, summed in zip(gradients, total.split([own.numel() for own in gradients]), strict=True):
            gradient.copy_(summed.view_as(gradient))

    def weights(self) -> Tensors:
        return {name: value.cpu().clone() for name, value in self.network.state_dict().items()}

    def checkpoint(self) -> Tensors:
        state = self.optimiser.state_dict()["state"]
        moments = {f"{i}/{name}": value.cpu().clone() for i in state for name, value in state[i].items()}
        return {"done": torch.tensor(self.done), **self.weights(), **moments}

    def resume(self, checkpoint: Tensors) -> None:
        self.done = int(checkpoint["done"])
        self.network.load_state_dict({name: checkpoint[name] for name in self.network.state_dict()})
        optimiser = self.optimiser.state_dict()
        for key, value in checkpoint.items():
            if "/" in key:
                index, name = key.split("/")
                optimiser["state"].setdefault(int(index), {})[name] = value.clone()
        self.optimiser.load_state_dict(optimiser)


@model("usm", "gaze", PIXELS, reads=("network", "train", "seed"), gpu=True)
def network(train: Scenes, settings: Settings, job: Job) -> Tensors:
    trainer = Trainer(train, settings, job.device)
    if job.checkpoint:
        trainer.resume(job.checkpoint)
    last, saved = math.ceil(settings.train.steps * settings.train.stop), time.monotonic()
    while trainer.done < last:
        trainer.step()
        job.report(trainer.done / last)
        if time.monotonic() - saved > CHECKPOINT_SECONDS:
            job.save(trainer.checkpoint())
            saved = time.monotonic()
    _refuse_blown_up(trainer)
    return trainer.weights()


@torch.no_grad()
def _refuse_blown_up(trainer: Trainer) -> None:
    """A loss can explode and stay finite. No true difference exceeds a map with all its mass in one cell."""
    usm, pixels = _inputs(trainer.train.take(slice(trainer.settings.train.batch)))
    estimates = in_batches(partial(_maps, trainer.network, False), [usm, pixels], trainer.device, 1)
    if not all(estimate.abs().max() <= 1 for estimate in estimates):
        raise Diverged("The loss diverged: the network's maps are out of all range. Lower train.rate.")


def _maps(cnn: MultiTaskCNN, residual: bool, usm: Tensor, pixels: Tensor | None) -> Tensor:
    """(n, P, H, W), on the scale of maps that sum to 1."""
    return (cnn(usm, pixels) + usm * residual).transpose(0, 1) / usm.shape[1:].numel()


@layer(network, "usm", PIXELS, reads=("network",), gpu=True, per_viewer=True)
@torch.no_grad()
def predicted(scenes: Scenes, settings: Settings, job: Job) -> Tensor:
    """Eq. 2: (n, P, H, W). It can go negative; the finishing step clips after the blend."""
    weights = scenes.models["network"]
    viewers = len(weights["heads.0"])
    with seeded(0):  # so that the caller's random numbers are left alone
        cnn = _build(viewers, settings)
    cnn.load_state_dict(weights)
    predict = partial(_maps, cnn.to(job.device), settings.network.residual)
    usm, pixels = _inputs(scenes)
    maps = torch.empty(len(usm), viewers, *usm.shape[1:])
    for image, own in enumerate(in_batches(predict, [usm, pixels], job.device, max(1, GPU_BATCH_MAPS // viewers))):
        maps[image] = own
        job.report((image + 1) / len(maps))
    return maps
