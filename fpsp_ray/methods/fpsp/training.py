"""Training the multi-task CNN (Eq. 1), and its predictions (Eq. 2)."""

import math
import time

import torch
import torch.distributed as distributed
from torch import Tensor

from fpsp_ray.core.declarations import Input, Job, layer, model
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.seeding import seeded
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.fpsp.network import MultiTaskCNN

PIXELS = Input("pixels", when=lambda settings: settings.network.image)
CHECKPOINT_SECONDS = 10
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


def _inputs(scenes: Scenes, device: torch.device) -> tuple[Tensor, Tensor | None]:
    usm = scenes["usm"].to(device)
    return usm * usm[0].numel(), scenes["pixels"].to(device) if "pixels" in scenes else None


class Trainer:
    """One network in training. Inside a process group, each worker takes its share of every batch."""

    def __init__(self, train: Scenes, settings: Settings, device: torch.device) -> None:
        self.settings, self.device, self.done = settings, device, 0
        self.usm, self.pixels = _inputs(train, device)
        self.gaze, self.viewed = train["gaze"].to(device), train["viewed"].to(device)
        with seeded(settings.seed):
            self.network = _build(self.gaze.shape[1], settings).to(device)
            count = settings.train.steps * settings.train.batch
            epochs = [torch.randperm(len(train)) for _ in range(math.ceil(count / len(train)))]
        self.batches = torch.cat(epochs)[:count].view(settings.train.steps, -1).to(device)
        self.parallel = distributed.is_initialized()
        if self.parallel:
            self.batches = self.batches[:, distributed.get_rank() :: distributed.get_world_size()]
        self.optimiser = (
            torch.optim.SGD(self.network.parameters(), momentum=0.9, fused=True)
            if settings.train.recipe == "paper"
            else torch.optim.Adam(self.network.parameters(), fused=True)
        )

    def step(self) -> None:
        rows, cells = self.batches[self.done], self.usm[0].numel()
        usm = self.usm[rows]
        differences = (self.gaze[rows] * cells - usm[:, None] * self.settings.network.residual).transpose(0, 1)
        weight = self.viewed[rows].T * (LOSS_SCALE / (cells * self.settings.train.batch))  # 0 for a missing trial
        pixels = None if self.pixels is None else self.pixels[rows]
        loss = self.network.backpropagate(usm, pixels, differences, weight, self.settings.network.deep_supervision)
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
        total = torch.nn.utils.parameters_to_vector(gradients)
        distributed.all_reduce(total)
        torch.nn.utils.vector_to_parameters(total, gradients)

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
    rows = slice(trainer.settings.train.batch)
    estimate = trainer.network(trainer.usm[rows], None if trainer.pixels is None else trainer.pixels[rows])
    if not estimate.abs().max() <= trainer.usm[0].numel():
        raise Diverged("The loss diverged: the network's maps are out of all range. Lower train.rate.")


@layer(network, "usm", PIXELS, reads=("network",), gpu=True)
@torch.no_grad()
def predicted(scenes: Scenes, settings: Settings, job: Job) -> Tensor:
    """Eq. 2: (n, P, H, W). It can go negative; the finishing step clips after the blend."""
    weights = scenes.models["network"]
    cnn = _build(len(weights["heads.0"]), settings).to(job.device)
    cnn.load_state_dict(weights)
    maps = torch.empty(len(scenes), len(weights["heads.0"]), *scenes["usm"].shape[1:])
    for start in range(len(scenes)):
        usm, pixels = _inputs(scenes.take(slice(start, start + 1)), job.device)
        scaled = cnn(usm, pixels) + usm * settings.network.residual
        maps[start : start + 1] = scaled.transpose(0, 1) / usm[0].numel()
        job.report(start / len(scenes))
    return maps
