import pickle
from functools import partial

import numpy as np
import pytest
import timm
import torch

from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.config import validate
from fpsp_ray.vision import backbone

CPU = torch.device("cpu")
IMAGES = [np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8) for size in ((60, 80), (90, 30))]


def reader(name):
    return backbone.tokens(validate({"backbone.model": name}))


@pytest.fixture
def untrained(monkeypatch):
    """timm's real networks without their downloads."""

    def create(real, name, pretrained, **options):
        torch.manual_seed(0)
        return real(name, **options)

    monkeypatch.setattr(timm, "create_model", partial(create, timm.create_model))


@pytest.mark.parametrize("name", ["colour", "test_vit", "test_resnet"])
def test_an_images_tokens_survive_pickling_and_ignore_the_batch(name, untrained):
    read = reader(name)
    together, alone = read(IMAGES, CPU), pickle.loads(pickle.dumps(read))(IMAGES[1:], CPU)
    assert together[0].dtype == torch.float16 and together[0].shape == together[1].shape
    assert torch.equal(together[1], alone[0]) and not torch.equal(together[0], together[1])


def test_the_last_channels_are_timms_own_patch_features(untrained, monkeypatch):
    image = np.random.default_rng(0).integers(256, size=(*backbone.INPUT, 3), dtype=np.uint8)
    monkeypatch.setattr(backbone, "PATCHES", (21, 28))  # this network's own grid
    read = reader("test_vit")
    network = read.network.network.eval()
    mean, std = (np.array(network.pretrained_cfg[key]) for key in ("mean", "std"))
    pixels = torch.from_numpy((image / 255 - mean) / std).float().permute(2, 0, 1)[None]
    expected = network.forward_features(pixels)[0, 1:].T.reshape(-1, 21, 28)
    torch.testing.assert_close(read([image], CPU)[0][-len(expected) :].float(), expected, atol=0.1, rtol=0)


def test_colour_marks_where_an_object_is_and_tells_its_hue():
    red, green = np.full((2, 120, 160, 3), 200, np.uint8)
    red[20:30, 110:120], green[20:30, 110:120] = (220, 40, 40), (40, 220, 40)
    first, second = (tokens.float() for tokens in reader("colour")([red, green], CPU))
    assert divmod((first - first[:, -1:, :1]).norm(dim=0).argmax().item(), 16) == (2, 11)
    assert (first - second)[:, 2, 11].norm() > 1


def test_an_unknown_backbone_is_refused_with_a_remedy():
    with pytest.raises(UserError, match=r"no_such_network.*backbone\.model"):
        reader("no_such_network")
