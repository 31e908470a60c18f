import pytest
import torch

from fpsp_ray.core.scenes import Scenes, Shots
from fpsp_ray.methods.baselines.transfer import baseline1, baseline2
from fpsp_ray.pipeline.config import DEFAULTS

both = pytest.mark.parametrize("method", [baseline1, baseline2])
RED, BLUE = 1, 2


def scenes(*layouts):
    """Noisy background on 4 × 6 patches, with objects given as {(row, column): kind}. There is no gaze or USM."""
    features = 0.05 * torch.rand(len(layouts), 8, 4, 6, generator=torch.Generator().manual_seed(len(layouts)))
    features[:, 0] += 1
    for image, layout in enumerate(layouts):
        for (row, column), kind in layout.items():
            features[image, :, row, column] = torch.eye(8)[kind]
    return Scenes({"features": features.half()})


def looks(*patches):
    gaze = torch.zeros(len(patches), 8, 12)
    for image, (row, column) in enumerate(patches):
        gaze[image, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2] = 0.25
    return gaze


def peak(saliency):
    return divmod(int(saliency.argmax()), saliency.shape[1])


@both
def test_one_shot_carries_each_viewers_own_taste_to_a_new_place(method):
    seen, target = scenes({(1, 1): RED, (1, 4): BLUE}), scenes({(2, 2): RED, (2, 3): BLUE})
    for looked, expected in ((1, 1), (2, 2)), ((1, 4), (2, 3)):
        assert peak(method(Shots(seen, looks(looked)), DEFAULTS).predict(target)[0]) == expected


def test_only_baseline2_tells_twins_apart_by_position():
    twins = {(1, 0): RED, (1, 5): RED}
    shots = Shots(scenes(twins), looks((1, 0)))
    blind, placed = (method(shots, DEFAULTS).predict(scenes(twins))[0] for method in (baseline1, baseline2))
    assert blind[1, 0] == pytest.approx(blind[1, 5].item())
    assert placed[1, 0] > 100 * placed[1, 5]


@both
def test_a_prediction_does_not_depend_on_its_chunk_or_on_other_selections(method):
    layouts = [{(i % 4, i % 6): RED, ((i + 1) % 4, i % 5): BLUE} for i in range(9)]
    targets, gaze = scenes(*layouts), looks(*((i % 4, i % 6) for i in range(7)))
    method(Shots(scenes(*layouts[2:]), gaze), DEFAULTS).predict(targets)
    whole, chunked = (method(Shots(scenes(*layouts[:7]), gaze), DEFAULTS).predict for _ in range(2))
    torch.testing.assert_close(whole(targets), torch.cat([chunked(chunk) for chunk in targets.chunks(4)]))


@both
def test_blank_images_and_no_shots_give_finite_maps(method):
    blank = Scenes({"features": torch.zeros(1, 8, 4, 6)})
    assert method(Shots(blank, looks((0, 0))), DEFAULTS).predict(blank).isfinite().all()
    fit = method(Shots(scenes(), looks()), DEFAULTS)
    assert fit.fallback
    assert fit.predict(blank).unique().tolist() == [1]
