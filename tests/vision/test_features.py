import pickle
from functools import partial

import numpy as np
import pytest
import timm
import torch

from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.config import validate
from fpsp_ray.vision.features import features

CPU = torch.device("cpu")


@pytest.fixture
def untrained(monkeypatch):
    """timm's real networks, without the download."""
    create = partial(timm.create_model, pretrained=False)
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, **options))


@pytest.mark.parametrize(("name", "patches"), [("colour", (6, 8)), ("test_resnet", (7, 7))])
def test_an_image_has_one_shape_and_ignores_its_batch(untrained, name, patches):
    random = np.random.default_rng(0)
    images = [random.integers(256, size=(*size, 3), dtype=np.uint8) for size in ((50, 70), (300, 20))]
    read = features(validate({"features.model": name}))
    together = torch.stack(read(images, CPU))
    assert (together.shape[2:], together.dtype) == (patches, torch.float16)
    assert not torch.equal(*together)
    assert torch.equal(pickle.loads(pickle.dumps(read))(images[1:], CPU)[0], together[1])


@pytest.mark.parametrize(("name", "cause"), [("no_such_net", "Cannot load"), ("test_vit", "not a convolutional")])
def test_an_unusable_model_is_refused_with_a_remedy(untrained, name, cause):
    with pytest.raises(UserError, match=f"{cause}.*`colour`"):
        features(validate({"features.model": name}))
