import pytest
import torch

from fpsp_ray.core.declarations import Job
from fpsp_ray.core.maps import blur, normalise, resize
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.errors import UserError
from fpsp_ray.methods.concepts import concept_axes, concepts
from fpsp_ray.methods.readout import readout, saliency
from fpsp_ray.pipeline.config import DEFAULTS, validate

SHAPE = 12, 16


def images(count, seed=0):
    """Tokens of noise, with one patch that channel 0 marks and that draws all the gaze."""
    random = torch.Generator().manual_seed(seed)
    marks = torch.eye(48)[torch.randint(48, (count,), generator=random)].view(count, 6, 8)
    tokens = torch.randn(count, 10, 6, 8, generator=random)
    tokens[:, 0] = 0.1 * tokens[:, 0] + marks
    gaze = normalise(blur(resize(marks, SHAPE), 1.5))[:, None]
    return {"tokens": tokens.half(), "gaze": gaze, "viewed": torch.ones(count, 1, dtype=torch.bool)}


def fit(layers, steps, seed=0, **job):
    return readout(Scenes(layers, training=True), validate({"readout.steps": steps, "seed": seed}), Job(**job))


def maps(layers, fitted, training=False):
    return saliency(Scenes({"tokens": layers["tokens"]}, {"readout": fitted}, training), DEFAULTS)


def test_it_learns_what_draws_gaze_on_new_images():
    progress, new = [], images(20, seed=1)
    predicted = maps(new, fit(images(40), steps=50, report=progress.append))
    assert cc(predicted, new["gaze"][:, 0]).mean() > 0.85
    torch.testing.assert_close(predicted.sum((1, 2)), torch.ones(20))
    assert progress == sorted(progress) and progress[-1] == 1


def test_a_training_images_map_owes_nothing_to_its_own_gaze():
    layers = images(12)
    changed = layers | {"gaze": torch.cat([layers["gaze"][:1].flip(2, 3), layers["gaze"][1:]])}
    before, after = fit(layers, steps=5), fit(changed, steps=5)
    assert torch.equal(maps(layers, before, training=True)[0], maps(layers, after, training=True)[0])
    assert not torch.equal(maps(layers, before)[0], maps(layers, after)[0])


def test_the_seed_alone_decides_the_fit():
    layers, state = images(8), torch.get_rng_state()
    first, other = (maps(layers, fit(layers, steps=2, seed=seed)) for seed in (0, 1))
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(1)
    assert torch.equal(maps(layers, fit(layers, steps=2)), first) and not torch.equal(first, other)


def test_one_training_image_is_enough_to_run():
    assert maps(images(1), fit(images(1), steps=2), training=True).isfinite().all()


@pytest.mark.parametrize("layer", ["gaze", "tokens"])
def test_numbers_that_are_not_finite_stop_the_fit(layer):
    layers = images(8)
    layers[layer][:, 0, 0, 0] = torch.nan
    with pytest.raises(UserError, match="not finite"):
        fit(layers, steps=2)


def test_the_first_concept_is_what_differs_among_the_patches_that_are_looked_at():
    random = torch.Generator().manual_seed(0)
    tokens = torch.randn(30, 8, 6, 8, generator=random)
    looked_at, ignored = torch.randn(2, 30, 1, 6, 4, generator=random)
    tokens[:, :3, :, :4] += 3 * looked_at
    tokens[:, 3:, :, 4:] += 9 * ignored
    gaze = torch.zeros(30, 1, 6, 8)
    gaze[..., :4] = 1 / 24
    train = Scenes({"tokens": tokens.half(), "gaze": gaze, "viewed": torch.ones(30, 1, dtype=torch.bool)})
    train.models = {"concept_axes": concept_axes(train, DEFAULTS)}
    assert cc(concepts(train, DEFAULTS)[:, :1, :, :4], looked_at).mean() > 0.95
