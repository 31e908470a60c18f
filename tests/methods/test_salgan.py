import pickle

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn import functional

from fpsp_ray.core.declarations import Job
from fpsp_ray.core.maps import blur, normalise, resize
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.errors import UserError
from fpsp_ray.methods.salgan import model as salgan
from fpsp_ray.methods.salgan import networks as salgan_networks
from fpsp_ray.pipeline.config import DEFAULTS, validate

CPU = torch.device("cpu")
IMAGE = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8).repeat(16, 0).repeat(16, 1)


def layers(count):
    """Each image has two objects, in channels 0–7 and 8–15, and people look at the first."""
    random = torch.Generator().manual_seed(0)
    objects = functional.one_hot(torch.randint(12 * 16, (count, 2), generator=random), 12 * 16).view(count, 2, 12, 16)
    return {
        "salgan_codes": objects.repeat_interleave(8, 1).half(),
        "gaze": normalise(blur(resize(objects[:, :1], (24, 32)), 1.5)),
        "viewed": torch.ones(count, 1, dtype=torch.bool),
        "pixels": torch.zeros(count, 3, 24, 32, dtype=torch.uint8),
    }


def fit(given, steps, seed=0, job=None):
    return salgan.salgan_decoder(Scenes(given), validate({"salgan.steps": steps, "seed": seed}), job or Job())


def test_learns_what_draws_gaze_and_predicts_new_images_without_any():
    given, progress = layers(48), []
    weights = fit({name: values[:40] for name, values in given.items()}, 45, job=Job(report=progress.append))
    targets = Scenes({"salgan_codes": given["salgan_codes"][40:]}, {"salgan_decoder": weights})
    assert cc(resize(salgan.salgan_fitted(targets, DEFAULTS), (24, 32)), given["gaze"][40:, 0]).mean() > 0.7
    assert progress == sorted(progress) and progress[-1] == 1


def test_the_seed_decides_the_weights_and_the_discriminator_moves_them():
    def last_layer(given, seed=0):
        return fit(given, 6, seed)["output.weight"]

    given, state = layers(3), torch.get_rng_state()
    first = last_layer(given)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(first, last_layer(given))
    assert not torch.equal(first, last_layer(given, seed=1))
    # Only the discriminator sees the pixels.
    assert not torch.equal(first, last_layer(given | {"pixels": given["pixels"] + 255}))


def test_a_loss_that_is_not_finite_raises():
    given = layers(2)
    given["salgan_codes"][0, 0, 0, 0] = torch.inf
    with pytest.raises(FloatingPointError, match="nan"):
        fit(given, 3)


def test_the_random_encoder_is_the_same_every_time():
    first, second = (salgan.salgan_codes(validate({"salgan.encoder": "random", "seed": seed})) for seed in (0, 1))
    code = first([IMAGE], CPU)[0]
    assert code.shape[1:] == (12, 16) and code.std() > 0.01
    assert torch.equal(code, pickle.loads(pickle.dumps(second))([255 - IMAGE, IMAGE], CPU)[1])


def test_a_timm_vgg_is_cut_before_its_last_pooling(monkeypatch):
    small = timm.models.VGG(5 * [8, "M"], num_classes=0, mlp_ratio=1 / 8)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: small)
    assert salgan.salgan_codes(validate({"salgan.encoder": "vgg11"}))([IMAGE], CPU)[0].shape == (8, 12, 16)


@pytest.mark.parametrize("name", ["resnet18", "vgg_of_no_size"])
def test_an_unusable_encoder_is_refused_with_a_remedy(name):
    with pytest.raises(UserError, match=f"{name}.*`random`"):
        salgan.salgan_codes(validate({"salgan.encoder": name}))


@pytest.fixture
def generator():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return salgan_networks.generator([8, 8, 12, 12, 16], [16, 12, 12, 8, 8]).requires_grad_(False)


def supplied(path):
    settings = validate({"salgan.weights": str(path)})
    (source,) = (given.source for given in salgan.salgan.declaration.inputs if given.when(settings))
    maps = pickle.loads(pickle.dumps(source(settings)))([IMAGE], CPU)
    return salgan.salgan(None, settings).predict(Scenes({source.__name__: torch.stack(maps)}))[0]


def test_loads_a_generator_from_safetensors(generator, tmp_path):
    save_file(generator.state_dict(), tmp_path / "g.safetensors")
    pixels = torch.tensor((IMAGE / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)
    expected = resize(generator(pixels[None])[0, 0].sigmoid(), salgan.MAP)
    assert cc(supplied(tmp_path / "g.safetensors"), expected) > 0.995


def test_loads_the_authors_layout(generator, tmp_path):
    generator.conv1_1.weight /= 60
    arrays = [values.numpy() for values in generator.state_dict().values()]
    arrays[26:52:2] = [kernel[..., ::-1, ::-1] for kernel in arrays[26:52:2]]
    np.savez(tmp_path / "g.npz", *arrays)
    bgr = torch.tensor(IMAGE[..., ::-1] - [103.939, 116.779, 123.68]).float().permute(2, 0, 1)
    assert cc(supplied(tmp_path / "g.npz"), resize(generator(bgr[None])[0, 0].sigmoid(), salgan.MAP)) > 0.995


def test_a_bad_file_is_refused_by_name(generator, tmp_path):
    weights = generator.state_dict()
    torch.save(weights, tmp_path / "pickled.pt")
    np.savez(tmp_path / "pickled.npz", np.array([{}]))
    np.savez(tmp_path / "short.npz", np.ones(3))
    (tmp_path / "empty.npz").touch()
    save_file(weights | {"conv2_2.bias": torch.ones(3)}, tmp_path / "misshapen.safetensors")
    save_file(weights | {"output.bias": torch.tensor([torch.nan])}, tmp_path / "nan.safetensors")
    for path in [*tmp_path.iterdir(), tmp_path / "absent.safetensors"]:
        with pytest.raises(UserError, match=f"(?s)(?=.*{path.name}).*salgan.weights"):
            supplied(path)
