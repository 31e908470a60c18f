"""`metrics=scanpath`, and what a user's method reads and gives."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from fpsp_ray.api import Fit, UserError, needs
from fpsp_ray.core.path_metrics import multimatch, scanmatch, sed
from fpsp_ray.core.scanpaths import lengths, listed
from fpsp_ray.data.gaze import Paths
from tests.support import Bench

SCORED = {"metrics": "scanpath", "selection": "random", "shots": 2}


@pytest.fixture(scope="module")
def bench(dataset):
    """Each trial is cut into two viewings, of lengths that vary."""
    old = dataset.fixations
    cut = 2 + (old.subject + old.image) % 6
    again = old.order >= cut
    fixations = replace(old, viewing=3 * again.astype(np.int32), order=old.order - cut * again)[old.order < 11]
    return Bench(replace(dataset, fixations=fixations[np.random.default_rng(0).permutation(len(fixations))]))


@needs("usm", "paths", reads=("selection", "shots"))
def repeat_the_first_shot(shots, settings):
    path = shots.paths[0, 0]
    return Fit(predict=lambda targets: targets["usm"], scanpaths=lambda targets, more: path.repeat(1, 1 + more, 1, 1))


def test_the_layer_holds_each_viewing_in_order(bench):
    fixations, paths = bench.dataset.fixations, Paths(bench.dataset)[:]
    assert paths.shape == (24, 6, 2, 9, 3) and lengths(paths).sum() == len(fixations)
    for own in map(fixations.__getitem__, fixations.paths()):
        found = listed(paths[own.image[0], own.subject[0], own.viewing[0] // 3][None])[0]
        np.testing.assert_allclose(found, np.column_stack([own.x / 320, own.y / 240, own.duration]), rtol=1e-6)


def test_a_viewers_scores_are_the_metrics_over_their_viewings(bench):
    settings = SCORED | {"method": repeat_the_first_shot}
    split, paths, record = bench.run(settings).split, Paths(bench.dataset)[:], bench.record(settings)
    for subject, viewer in zip(split.held_out, record["viewers"], strict=True):
        first_shot = paths[split.train[record["selected"][0]], subject, :1]
        both = first_shot.numpy(), listed(paths[split.test, subject]).numpy()
        plain, timed = (scanmatch(*both, is_timed).mean() for is_timed in (False, True))
        expected = 2 * plain * timed / (plain + timed), multimatch(*both).mean(), sed(*both).mean()
        assert (viewer["ScanMatch"], viewer["MultiMatch"], viewer["SED"]) == pytest.approx(expected, abs=1e-5)
        assert viewer["typical_length"] == lengths(first_shot) and viewer["recorded_length"] == 5.5
        assert sum(viewer["recorded_durations"]) == 11 * len(split.test)


def test_bits_are_per_later_fixation_and_a_method_is_shown_only_the_earlier_ones(bench):
    shown = []

    @needs("usm")
    def by_count(shots, settings):
        def next_fixation(targets, earlier):
            shown.append(earlier[0])
            return targets["usm"][:, None] ** (lengths(earlier)[..., None, None] / 4)

        return Fit(predict=lambda targets: targets["usm"], next_fixation=next_fixation)

    run = bench.run(settings := SCORED | {"method": by_count})
    found, scenes, expected = bench.record(settings)["viewers"][0]["bits"], bench.scenes(run), []

    def floored(values):
        return 0.99 * values / values.sum() + 0.01 / values.size

    centre = floored(scenes["truth"]["center_prior"][0].double().numpy())
    for usm, viewings in zip(scenes["target"]["usm"].double().numpy(), scenes["truth"]["paths"][:, 0], strict=True):
        for path in viewings:
            for count in range(1, lengths(path)):
                cell = int(path[count, 1] * usm.shape[0]), int(path[count, 0] * usm.shape[1])
                expected.append(np.log2(floored(usm ** (count / 4))[cell] / centre[cell]))
    assert found == pytest.approx(np.mean(expected), abs=1e-4)
    first, second = lengths(scenes["truth"]["paths"][0, 0]).tolist()
    assert lengths(shown[0]).tolist() == [*range(1, first), *range(1, second)]
    assert bench.mean(SCORED | {"method": "center"}, "bits") == pytest.approx(0, abs=1e-5)


def test_a_method_with_only_a_map_gets_paths_of_the_pools_usual_length(bench):
    usm, centre = (bench.record(SCORED | {"method": method})["viewers"][0] for method in ("usm", "center"))
    assert usm["typical_length"] == usm["sample_length"] == 5 and usm["ScanMatch"] > centre["ScanMatch"]


def test_replay_gives_a_pool_viewers_path_and_is_refused_under_unseen(bench):
    run = bench.run({"method": "replay"})
    image = bench.scenes(run)["target"].take(slice(1))
    real = {tuple(listed(path[None]).flatten().tolist()) for path in listed(image["paths"])}
    given = {tuple(listed(path[None]).flatten().tolist()) for path in bench.fits(run)[0].scanpaths(image, 30)[0]}
    assert len(given) > 3 and given <= real and not run.blind
    with pytest.raises(UserError, match="protocol=unseen withholds"):
        bench.run({"method": "replay", "protocol": "unseen"})


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ([[160, 120, 0.2]], "x and y from 0 to 1"),
        ([[0.5, 0.5, 250]], "duration in seconds"),
        ([[np.nan] * 3, [0.5, 0.5, 0.2]], "Only its end may be NaN"),
        ([[np.nan] * 3], "at least one fixation"),
        ([[0.5, 0.5]], r"must give \(1, 2, L, 3\)"),
    ],
)
def test_a_path_in_other_units_or_shapes_is_refused(bench, path, cause):
    @needs("usm")
    def wrong(shots, settings):
        return Fit(predict=lambda targets: targets["usm"], scanpaths=lambda targets, more: [[path] * (1 + more)])

    with pytest.raises(ValueError, match=cause):
        bench.record(SCORED | {"method": wrong})


def test_a_method_that_did_not_ask_for_paths_is_told_to(bench):
    @needs("usm", reads=("selection", "shots"))
    def forgetful(shots, settings):
        return shots.paths

    with pytest.raises(KeyError, match='Ask for "paths"'):
        bench.record(SCORED | {"method": forgetful})


def test_data_without_order_or_durations_is_refused_with_the_cause(dataset):
    old = dataset.fixations
    for fixations, cause in (
        (replace(old, order=None, viewing=None), "in what order"),
        (replace(old, duration=np.where(old.order == 3, np.nan, old.duration)), "144 fixation.s. without a duration"),
    ):
        for settings in ({"method": "usm", "metrics": "scanpath"}, {"method": "scanpath"}):
            with pytest.raises(UserError, match=cause):
                Bench(replace(dataset, fixations=fixations)).run(settings)


def test_a_pool_viewers_real_path_scores_what_an_independent_implementation_found(osie, shared):
    """On ISP-SENet's split, where one draw gave 0.388, 0.806 and 7.517."""
    split = json.loads((shared / "data/osie-isp-split.json").read_text())["0"]
    paths = Paths(osie)[[osie.images.index(name) for name in split["test"]]][:, :, 0].numpy()
    found = [
        [scanmatch(*both, False), scanmatch(*both, True), multimatch(*both), sed(*both)]
        for both in zip(paths[:, :10], paths[:, 10:], strict=True)
    ]
    plain, timed, multi, edits = torch.tensor(np.array(found)).mean((0, 2, 3)).tolist()
    assert 2 * plain * timed / (plain + timed) == pytest.approx(0.388, abs=0.012)
    assert multi == pytest.approx(0.806, abs=0.005) and edits == pytest.approx(7.517, abs=0.2)
