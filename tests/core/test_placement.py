"""Every heavy step off the CPU. The `meta` device shows misplaced tensors anywhere; the rest needs a GPU."""

from functools import partial

import numpy as np
import pytest
import timm
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fpsp_ray.core.declarations import Job
from fpsp_ray.core.devices import repeatable, usable_gpus
from fpsp_ray.core.maps import normalise
from fpsp_ray.core.scenes import Scenes, Weighted
from fpsp_ray.core.scoring import score
from fpsp_ray.core.seeding import seeded
from fpsp_ray.methods.embedding import embedder
from fpsp_ray.methods.fpsp.training import network, predicted
from fpsp_ray.methods.readout import readout, saliency
from fpsp_ray.methods.salgan.model import salgan_codes, salgan_decoder, salgan_fitted
from fpsp_ray.pipeline.config import validate
from fpsp_ray.vision.backbone import tokens
from fpsp_ray.vision.features import features

CPU, META, CUDA = map(torch.device, ("cpu", "meta", "cuda"))
aten = torch.ops.aten
SETTINGS = validate(
    {"train.steps": 3, "readout.steps": 2, "salgan.steps": 3, "precision": "float32"}
    | {"backbone.model": "test_vit", "features.model": "test_resnet", "salgan.encoder": "random"}
)


@pytest.fixture(scope="module")
def layers():
    with seeded(0):
        viewed = torch.rand(12, 4) < 0.7
        viewed[:, 0] = True
        gaze = normalise(torch.rand(12, 4, 12, 16) ** 4) * viewed[..., None, None]
        return {
            "gaze": gaze,
            "viewed": viewed,
            "usm": normalise(gaze.sum(1)),
            "hits": (gaze > 0.02).short(),
            "center_prior": torch.rand(12, 12, 16),
            "pixels": torch.randint(256, (12, 3, 12, 16), dtype=torch.uint8),
            "tokens": torch.randn(12, 10, 6, 8).half(),
            "salgan_codes": torch.rand(12, 8, 12, 16).half(),
        }


def cnn(layers, device):
    weights = network(Scenes(layers), SETTINGS, Job(device))
    return predicted(Scenes(layers, {"network": weights}), SETTINGS, Job(device))


def universal_map(layers, device):
    return saliency(Scenes(layers, {"readout": readout(Scenes(layers), SETTINGS, Job(device))}), SETTINGS)


def salgan(layers, device):
    weights = salgan_decoder(Scenes(layers), SETTINGS, Job(device))
    return salgan_fitted(Scenes(layers, {"salgan_decoder": weights}), SETTINGS)


def rival(layers, device):
    return embedder(Scenes(layers), SETTINGS, Job(device), steps=2)["first.weight"].cpu()


def scoring(layers, device):
    blend = Weighted(lambda scenes: scenes["gaze"], torch.tensor([1.0, 2, 3, 4]))
    found = score([(0, blend), (0, lambda scenes: scenes["usm"])], Scenes(layers), Scenes(layers), 0.01, device)
    return torch.stack(list(found.values()), 2).transpose(0, 1)


def read(reader, layers, device):
    with seeded(0):
        frozen = reader(SETTINGS)
    return torch.stack(frozen(list(np.moveaxis(layers["pixels"][:3].numpy(), 1, 3)), device)).float()


READERS = [pytest.param(partial(read, reader), id=reader.__name__) for reader in (tokens, features, salgan_codes)]
STEPS = [cnn, universal_map, salgan, rival, scoring, *READERS]


@pytest.fixture(autouse=True)
def untrained(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, **options))


class AsOnAGpu(TorchDispatchMode):
    """Refuses to mix devices, as CUDA does. `meta` has no values, so those that are read from it are made up."""

    operations = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        # A CPU scalar may join in, and so may indices.
        leaves = tree_leaves(arguments[:1] if operation is aten.index.Tensor else (arguments, options))
        devices = {leaf.device for leaf in leaves if torch.is_tensor(leaf) and (leaf.ndim or leaf.is_meta)}
        if META in devices:
            self.operations += 1
            if operation is aten._local_scalar_dense.default:
                return True if arguments[0].dtype == torch.bool else 1.0
            if operation is aten._to_copy.default and options.get("device") == CPU:
                return torch.full(arguments[0].shape, 0.5, dtype=options.get("dtype") or arguments[0].dtype)
            assert devices == {META} or operation is aten.copy_.default, f"{operation} mixes devices"
        return operation(*arguments, **options)


def test_the_check_for_mixed_devices_can_fail():
    with AsOnAGpu(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2, 2, device=META) @ torch.ones(2, 2)


@pytest.mark.parametrize("step", STEPS)
def test_it_computes_on_the_device_and_answers_on_the_cpu(step, layers, monkeypatch):
    for name in ("Adam", "AdamW"):  # `meta` has no fused optimisers
        optimiser = getattr(torch.optim, name)
        monkeypatch.setattr(torch.optim, name, lambda *given, fused=0, make=optimiser, **more: make(*given, **more))
    with AsOnAGpu() as mode:
        assert step(layers, META).is_cpu
    assert mode.operations > 30


@pytest.mark.skipif(not usable_gpus(), reason="there is no GPU")
class TestOnAGpu:
    @pytest.mark.filterwarnings("error:.*deterministic")
    @pytest.mark.parametrize("step", STEPS)
    def test_it_repeats_exactly_and_agrees_with_the_cpu(self, step, layers):
        with repeatable(CUDA):
            first, second = step(layers, CUDA), step(layers, CUDA)
        expected = step(layers, CPU)
        assert torch.equal(first, second)
        assert (first - expected).norm() < 1e-3 * expected.norm()

    @pytest.mark.parametrize("step", [scoring, *READERS])
    def test_an_images_result_ignores_its_batch(self, step, layers):
        with repeatable(CUDA):
            alone = step({name: layer[2:3] for name, layer in layers.items()}, CUDA)
            assert torch.equal(step(layers, CUDA)[2], alone[0])

    def test_a_resumed_training_ends_where_an_unbroken_one_does(self, layers, monkeypatch):
        monkeypatch.setattr("fpsp_ray.methods.fpsp.training.CHECKPOINT_SECONDS", 0)
        saved = []
        with repeatable(CUDA):
            whole = network(Scenes(layers), SETTINGS, Job(CUDA, save=saved.append))
            resumed = network(Scenes(layers), SETTINGS, Job(CUDA, checkpoint=saved[0]))
        torch.testing.assert_close(resumed, whole, rtol=0, atol=0)

    def test_a_prediction_may_lie_on_it(self, layers):
        def on(device):
            weights = torch.ones(4, device=device, requires_grad=True)
            blend = Weighted(lambda scenes: scenes["gaze"].to(device), weights)
            return score([(0, blend)], Scenes(layers), Scenes(layers), 0.01, CPU)

        torch.testing.assert_close(on(CUDA), on(CPU), rtol=0, atol=0)

    def test_an_operation_with_no_deterministic_version_still_runs(self):
        maps = torch.ones(1, 1, 5, 5, device=CUDA, requires_grad=True)
        with repeatable(CUDA), pytest.warns(UserWarning, match="deterministic"):
            torch.nn.functional.adaptive_avg_pool2d(maps, 2).sum().backward()
        assert maps.grad.sum().item() == pytest.approx(4)
