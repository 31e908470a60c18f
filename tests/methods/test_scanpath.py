"""`method=scanpath`, on simulated viewers whose habits are known, and on real ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from fpsp_ray.core.path_prediction import predicted_paths
from fpsp_ray.core.scanpaths import cells_of, draw_cells, lengths, listed, steps
from fpsp_ray.data.dataset import Dataset, Fixations
from fpsp_ray.methods.scanpath.choices import best_departure, choices
from fpsp_ray.methods.scanpath.cues import cues
from fpsp_ray.methods.scanpath.terms import Term, features, logits, path_terms
from fpsp_ray.methods.scanpath.typical import merit, typical
from fpsp_ray.methods.universal import beginnings
from tests.support import Bench, scrambled

SCANPATH = {"method": "scanpath", "selection": "random", "shots": 6, "scanpath.samples": 8}
STRIDES = np.geomspace(12, 60, 9)  # each walker's usual saccade, in pixels
PACES = np.array([0.15, 0.3, 0.2, 0.25, 0.18, 0.35, 0.22, 0.28, 0.16])  # and their usual fixation, in seconds


@pytest.fixture(scope="module")
def walkers():
    """Simulated gaze without images: random walks that fill two seconds."""
    random, rows = np.random.default_rng(0), []
    for image, subject in np.ndindex(24, len(STRIDES)):
        at = random.normal([160, 120], 15)
        for order in range(round(2 / PACES[subject])):
            rows.append((subject, image, *at, PACES[subject] * random.lognormal(0, 0.2), 0, order))
            at = (at + random.normal(0, STRIDES[subject], 2)).clip(0, [319, 239])
    kinds = [np.int32] * 2 + [np.float32] * 3 + [np.int32] * 2
    fixations = Fixations(
        *(np.array(column, kind) for column, kind in zip(zip(*rows, strict=True), kinds, strict=True))
    )
    names = [tuple(map(str, range(count))) for count in (len(STRIDES), 24)]
    return Bench(Dataset("walkers", *names, np.tile([320, 240], (24, 1)), np.full(24, 20.0), fixations, simulated=True))


def paths_of(bench, settings, samples=2):
    run = bench.run(SCANPATH | settings)
    image = bench.scenes(run)["target"].take(slice(1))
    return [predicted_paths(fit, image, samples) for fit in bench.fits(run)]


def same(paths, others):
    return all(torch.equal(a.nan_to_num(), b.nan_to_num()) for a, b in zip(paths, others, strict=True))


def test_samples_have_the_viewers_own_saccades_pace_and_length(walkers):
    held_out = walkers.run(SCANPATH).split.held_out
    samples = [paths[1:] for paths in paths_of(walkers, {"shots": 12}, 60)]
    strides = [float((own[..., :2].diff(dim=1) * torch.tensor([320, 240])).norm(dim=2).nanmedian()) for own in samples]
    # The median length of a Gaussian step is 1.18 σ.
    np.testing.assert_allclose(strides, 1.18 * STRIDES[held_out], rtol=0.35)
    assert np.argsort(strides).tolist() == np.argsort(STRIDES[held_out]).tolist()
    np.testing.assert_allclose([own[..., 2].nanmedian() for own in samples], PACES[held_out], rtol=0.1)
    np.testing.assert_allclose([lengths(own).float().mean() for own in samples], 2 / PACES[held_out], rtol=0.15)


def test_the_path_so_far_and_the_viewers_own_shots_each_add_bits(walkers):
    scored = SCANPATH | {"metrics": "scanpath"}
    changes = {"method": "usm"}, {"fit": "other"}, {"shots": 0}, {}
    static, other, nobody, own = (walkers.mean(scored | change, "bits") for change in changes)
    assert static + 0.5 < nobody < own - 0.05 and other < own - 0.1


@pytest.mark.parametrize("protocol", ["seen", "unseen"])
def test_scrambling_the_held_out_viewers_test_gaze_changes_no_path(dataset, protocol):
    bench = Bench(dataset)
    split, settings = bench.run({}).split, {"protocol": protocol}
    # Under `unseen`, nobody's gaze on a test image may matter.
    changed = scrambled(dataset, split.held_out if protocol == "seen" else np.arange(6), split.test)
    is_test = np.isin(changed.fixations.subject, split.held_out) & np.isin(changed.fixations.image, split.test)
    slower = replace(changed.fixations, duration=changed.fixations.duration * (1 + is_test).astype(np.float32))
    paths = paths_of(bench, settings)
    assert same(paths, paths_of(Bench(replace(changed, fixations=slower)), settings))
    assert bench.run(SCANPATH | settings).blind == (protocol == "unseen")


def test_only_the_selected_shots_of_a_viewer_count(walkers):
    split, chosen = walkers.run(SCANPATH).split, walkers.ranking(SCANPATH)[:6]
    for images, is_same in ((np.delete(split.train, chosen), True), (split.train[chosen], False)):
        other = Bench(scrambled(walkers.dataset, split.held_out, images))
        assert same(paths_of(walkers, {}), paths_of(other, {})) == is_same


def test_the_typical_path_does_not_depend_on_how_many_samples_are_asked_for(walkers):
    few, many = (paths_of(walkers, {}, samples)[0] for samples in (0, 20))
    assert (len(few), len(many)) == (1, 21) and torch.equal(listed(few[:1]), listed(many[:1]))


def test_the_typical_path_matches_the_samples_better_than_any_of_them(walkers):
    samples = paths_of(walkers, {}, 24)[0][1:]
    assert merit(typical(samples).numpy(), samples.numpy()) > merit(samples.numpy(), samples.numpy()).max()


def test_logits_are_the_weighted_features(walkers):
    scenes = walkers.scenes(walkers.run(SCANPATH))["train"].take(slice(1))
    known, (earlier, _) = cues(scenes, scenes.models["scanpath_prior"]), steps(listed(scenes["paths"][0, :2]))
    terms = path_terms(known, earlier)
    every_cell = features(terms, torch.arange(known.place.shape[1]).expand(len(earlier), -1))
    weights = torch.randn(every_cell.shape[2], generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(logits(terms, weights), every_cell @ weights, atol=1e-3, rtol=1e-4)


def test_a_saccade_to_the_right_has_that_direction(walkers):
    scenes = walkers.scenes(walkers.run(SCANPATH))["train"].take(slice(1))
    known = cues(scenes, scenes.models["scanpath_prior"])
    here, right, below = torch.tensor([[0.2, 0.3, 0.2], [0.9, 0.3, 0.2], [0.2, 0.9, 0.2]])
    across, down = path_terms(known, here[None, None])["direction"].maps[0, :2]
    to_right, to_below = (cells_of(point, known.shape) for point in (right, below))
    assert across[to_right] > 0.8 and down[to_right] == 0 and down[to_below] > 0.8


def test_a_few_rivals_recover_the_weights_that_made_the_choices():
    random = torch.Generator().manual_seed(0)
    terms = {"all": Term(torch.ones(4000, 1), torch.randn(3, 300, generator=random))}
    true, reference = torch.tensor([[1.5, -1.0, 0.0], [0.5, 0.0, 0.5]]).double()
    cells = draw_cells(logits(terms, true).softmax(1), 1, random)[:, 0]
    found = best_departure(choices(terms, cells, reference, 8, random), 0 * true, 100 * torch.eye(3).double())
    torch.testing.assert_close(reference + found, true, atol=0.08, rtol=0)


def test_on_real_gaze_the_path_so_far_adds_bits_and_the_typical_path_beats_a_real_one(osie):
    bench = Bench(replace(osie.subset(np.arange(15), np.arange(60)), files=None))
    scored = {"metrics": "scanpath", "fold": 0}
    ours, real = (
        pd.DataFrame(bench.record(SCANPATH | scored | change)["viewers"]).mean(numeric_only=True)
        for change in ({"scanpath.samples": 24}, {"method": "replay"})
    )
    assert ours["bits"] > real["bits"] + 0.2 and ours["SED"] < real["SED"] and ours["ScanMatch"] > real["ScanMatch"]
    assert ours["sample_length"] == pytest.approx(ours["recorded_length"], rel=0.15)


def test_the_pools_paths_are_not_held_at_the_longest_ones_length(walkers):
    train = walkers.scenes(walkers.run(SCANPATH))["train"]
    begun, counts = beginnings(train, 2)
    assert torch.equal(begun, listed(train["paths"])[:, :2]) and torch.equal(counts, lengths(listed(train["paths"])))
