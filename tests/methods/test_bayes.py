"""The viewer model on simulated people, whose offsets and tastes are known."""

import copy
import weakref

import pytest
import torch

from fpsp_ray.core.declarations import Job
from fpsp_ray.core.maps import finish, pool_mean, render
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import CHUNK_IMAGES, Scenes, Shots
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.grid import grid
from fpsp_ray.data.splits import split
from fpsp_ray.methods.bayes.informative import informative
from fpsp_ray.methods.bayes.model import bayes
from fpsp_ray.methods.bayes.pool import AXES, pool_of, without
from fpsp_ray.methods.bayes.prior import GROUPS, prior
from fpsp_ray.methods.bayes.warp import warp
from fpsp_ray.methods.concepts import concept_axes
from fpsp_ray.pipeline.config import DEFAULTS, validate
from tests.support import score_maps

SHAPE = 20, 28
SIGMA = 1.6 / torch.tensor(SHAPE[::-1])
IMAGES, OBJECTS, FIXATIONS = 60, 4, 24
TRAIN, TEST = slice(40), slice(40, None)


class World:
    """Images of four objects. The first two are of one kind, and the `concepts` layer shows where they are."""

    def __init__(self):
        self.random = torch.Generator().manual_seed(0)
        self.places = 0.15 + 0.7 * torch.rand(IMAGES, OBJECTS, 2, generator=self.random)
        offsets = 0.02 * torch.randn(6, 2, generator=self.random)
        tastes = (0.4, 0.6, 1, 1, 1.7, 2.5)
        self.pool = torch.stack([self.viewer(*who) for who in zip(offsets - offsets.mean(0), tastes, strict=True)], 1)
        self.saliency = self.maps(self.places)
        self.concepts = 15 * (self.maps(self.places[:, :2]) - self.maps(self.places[:, 2:]))[:, None]

    def maps(self, points):
        trial = torch.arange(IMAGES).repeat_interleave(points.shape[1])
        return render(trial, points.flatten(0, 1), SIGMA.expand(IMAGES, 2), SHAPE)

    def viewer(self, offset=(0, 0), taste=1.0, scatter=0.03):
        appeal = torch.tensor([taste, taste, 1.0, 1.0]).expand(IMAGES, -1)
        chosen = torch.multinomial(appeal, FIXATIONS, replacement=True, generator=self.random)
        points = self.places[torch.arange(IMAGES)[:, None], chosen] + torch.as_tensor(offset)
        return self.maps(points + scatter * torch.randn(points.shape, generator=self.random))

    def layers(self, protocol="seen", images=True, viewed=None):
        viewed = torch.ones(self.pool.shape[:2], dtype=torch.bool) if viewed is None else viewed
        pool = self.pool[:, : viewed.shape[1]] * viewed[..., None, None]
        layers = {"gaze": pool, "viewed": viewed, "usm": pool_mean(pool, viewed)}
        pixels = {"concepts": self.concepts, "saliency" if protocol == "seen" else "usm": self.saliency}
        return layers | pixels if images else layers


class Model:
    def __init__(self, layers, settings, train=TRAIN):
        self.settings = settings
        models = {"prior": prior(Scenes(layers, training=True).take(train), self.settings, Job())}
        self.known = Scenes(layers, models, training=True).take(train)
        withheld = ("gaze", "viewed") if self.settings.protocol == "unseen" else ()
        self.targets = Scenes({name: layer[TEST] for name, layer in layers.items() if name not in withheld}, models)

    def fit(self, maps, shots=20):
        return bayes(Shots(self.known.take(slice(shots)), maps[:shots]), self.settings)

    def gain(self, maps, shots=20, truth=None):
        truth = (maps if truth is None else truth)[TEST]
        predicted = finish(self.fit(maps, shots).predict(self.targets), 0.01)
        return (cc(predicted, truth) - cc(self.targets["usm"], truth)).mean().item()


@pytest.fixture(scope="module")
def built():
    world = World()
    return world, Model(world.layers(), DEFAULTS)


@pytest.fixture
def world(built):
    built[0].random.manual_seed(1)
    return built[0]


@pytest.fixture
def model(built):
    return built[1]


def test_the_offset_is_recovered_in_percent_of_the_image(world, model):
    traits = model.fit(world.viewer(offset=(0.025, -0.04)), shots=40).traits
    assert (traits["offset/x"], traits["offset/y"]) == pytest.approx((2.5, -4), abs=0.6)


def test_traits_follow_taste_and_scatter(world, model):
    def trait(name, **viewer):
        return model.fit(world.viewer(**viewer), shots=40).traits[name]

    assert trait("preference/image feature 1", taste=0.3) < -8 < 8 < trait("preference/image feature 1", taste=3)
    assert trait("spread/away from hotspots", scatter=0.01) < 0 < trait("spread/away from hotspots", scatter=0.08)


def test_the_gain_comes_from_the_viewers_own_shots(world, model):
    own, other = world.viewer((0.03, 0.03), 3), world.viewer((-0.03, -0.03), 0.3)
    assert model.gain(other, truth=own) < model.gain(own, shots=0) < model.gain(own, shots=2) < model.gain(own, 40)
    assert model.gain(own) > model.gain(own, shots=0) + 0.1


def test_without_shots_nothing_is_learned(world, model):
    assert set(model.fit(world.viewer((0.03, 0)), shots=0).traits.values()) == {0}


def test_without_the_offset_no_term_can_model_a_shift(world, model):
    shifted, ablated = world.viewer((0.03, -0.04)), Model(world.layers(), validate({"bayes.offset": False}))
    assert model.gain(shifted) - model.gain(shifted, shots=0) > 0.08
    assert ablated.gain(shifted) - ablated.gain(shifted, shots=0) < 0.02
    assert ablated.fit(shifted).traits["offset/y"] == pytest.approx(0, abs=1e-3)


def test_leaving_out_the_shift_loses_the_offsets_gain_and_keeps_the_tastes(world, model):
    unshifted = copy.copy(model)
    unshifted.settings = validate({"bayes.shift": False})
    shifted, fan = world.viewer((0.02, -0.03)), world.viewer(taste=5)
    traits = unshifted.fit(shifted).traits
    assert (traits["offset/x"], traits["offset/y"]) == pytest.approx((0, 0), abs=1e-6)
    assert unshifted.gain(shifted) < model.gain(shifted, shots=0) + 0.02 < model.gain(shifted) - 0.02
    assert unshifted.gain(fan) == pytest.approx(model.gain(fan), abs=0.005)


def test_a_taste_needs_the_meaning_terms(world, model):
    fan = world.viewer(taste=5)
    ablated = Model(world.layers(), validate({"bayes.meaning": False, "bayes.pool": False}))
    assert model.gain(fan) > ablated.gain(fan) + 0.05


def test_with_no_terms_the_prediction_is_the_usm(world):
    bare = Model(world.layers(), validate({f"bayes.{name}": False for name in GROUPS}))
    torch.testing.assert_close(bare.fit(world.viewer((0.03, 0))).predict(bare.targets), bare.targets["usm"])
    assert sorted(informative(bare.known, bare.settings).tolist()) == list(range(40))


@pytest.mark.parametrize("protocol", ["seen", "unseen"])
def test_each_group_works_alone(world, protocol):
    viewer = world.viewer((0.02, 0.02), 2)
    for group in GROUPS:
        settings = validate({"protocol": protocol} | {f"bayes.{name}": name == group for name in GROUPS})
        assert Model(world.layers(protocol), settings, slice(20)).gain(viewer) > -0.01, group


def test_unseen_targets_need_no_gaze(world):
    unseen = Model(world.layers("unseen"), validate({"protocol": "unseen"}))
    assert "gaze" not in unseen.targets
    assert unseen.gain(world.viewer((0.03, 0.03), 3)) > 0.1


def test_an_outside_usm_is_the_one_that_is_personalized(world):
    layers = {"gaze": world.pool, "viewed": world.layers()["viewed"], "usm": world.saliency}
    outside = Model(layers, validate({"usm.folder": "maps"}))
    predict = outside.fit(world.viewer()).predict
    torch.testing.assert_close(predict.bases(outside.targets, *predict.arguments)[:, 0], world.saliency[TEST])


def test_two_pool_viewers_twenty_images_and_no_pixels(world):
    small = Model(world.layers(images=False, viewed=torch.ones(IMAGES, 2, dtype=torch.bool)), DEFAULTS, slice(20))
    assert small.gain(world.viewer((0.03, 0.04))) > 0.05


def test_a_missing_trial_is_not_an_empty_map(world, model):
    viewed = torch.rand(IMAGES, 6, generator=world.random) < 0.6
    viewed[:, 0] |= ~viewed.any(1)
    sparse = Model(world.layers(viewed=viewed), DEFAULTS)
    assert sparse.fit(world.viewer((0, 0.04)), shots=40).traits["offset/y"] == pytest.approx(4, abs=0.8)
    assert sparse.known.models["prior"]["noise"] < 2 * model.known.models["prior"]["noise"]


def test_a_pool_that_shares_no_image_teaches_nothing_and_leaves_the_usm(world):
    viewed = torch.arange(IMAGES)[:, None] % 3 == torch.arange(3)
    apart = Model(world.layers(images=False, viewed=viewed), DEFAULTS)
    assert apart.gain(world.viewer((0.03, 0.04))) == pytest.approx(0, abs=1e-3)


def test_a_prediction_does_not_depend_on_its_chunk(world, model):
    predict = model.fit(world.viewer((0.02, 0))).predict
    chunks = torch.cat([predict(chunk) for chunk in model.targets.chunks(3)])
    torch.testing.assert_close(chunks, predict(model.targets), atol=1e-6, rtol=0)


def test_informative_ranks_every_image_and_avoids_those_without_a_choice():
    # With every object in one place, an image says nothing about taste.
    dull = World()
    dull.places[:20] = dull.places[:20, :1]
    dull.pool = torch.stack([dull.viewer(taste=taste) for taste in (0.2, 0.4, 1, 1, 2.5, 5)], 1)
    dull.saliency, dull.concepts[:20] = dull.maps(dull.places), 0
    fitted = Model(dull.layers(), DEFAULTS)
    ranking = informative(fitted.known, fitted.settings)
    assert sorted(ranking.tolist()) == list(range(40))
    assert (ranking[:10] >= 20).all()


class Watched:
    """A `gaze` layer that makes each block when it is asked for, and notes the most images alive at once."""

    def __init__(self, maps):
        self.maps, self.blocks, self.most = maps, [], 0

    def __len__(self):
        return len(self.maps)

    def __getitem__(self, rows):
        block = self.maps[rows].clone()
        self.blocks = [weakref.ref(block), *(kept for kept in self.blocks if kept() is not None)]
        self.most = max(self.most, sum(len(kept()) for kept in self.blocks))
        return block


@pytest.fixture(scope="module")
def crowd():
    """Sixty viewers of two tastes, who each saw a fifth of the images. Only the pool's gaze shows the two kinds."""
    world = World()
    world.pool = torch.stack([world.viewer(taste=taste) for taste in (0.25, 4) * 30], 1)
    layers = world.layers(images=False, viewed=torch.rand(IMAGES, 60, generator=world.random) < 0.2)
    return world, layers, Model(layers, DEFAULTS)


def test_a_crowd_has_a_bounded_number_of_terms_which_find_its_tastes(crowd):
    world, layers, fitted = crowd
    without_pool = Model(layers, validate({"bayes.pool": False}))
    large, small = (model.known.models["prior"] for model in (fitted, without_pool))
    assert len(large["mean"]) == len(small["mean"]) + 2 * AXES + 3
    strongest = large["axes"][:, -1]
    assert (strongest[::2] * strongest[1::2] < 0).all()
    fan = world.viewer(taste=4)
    assert fitted.gain(fan, shots=10) > without_pool.gain(fan, shots=10) + 0.1


def test_a_crowds_gaze_is_held_a_few_images_at_a_time(crowd):
    world, layers, _ = crowd
    watched = Watched(layers["gaze"])
    train = Scenes(layers | {"gaze": watched, "tokens": world.concepts}, training=True)
    concept_axes(train, DEFAULTS)
    train.models = {"prior": prior(train, DEFAULTS, Job())}
    informative(train, DEFAULTS)
    bayes(Shots(train, world.viewer()), DEFAULTS).predict(train)
    assert 0 < watched.most <= 2 * CHUNK_IMAGES < IMAGES


@pytest.mark.parametrize("bounded", [True, False])
def test_the_pools_contrasts_follow_their_equation(crowd, bounded):
    # A stored prior may have no axes, however large its pool. Each viewer is then an axis.
    _, layers, model = crowd
    fitted = {name: value for name, value in model.known.models["prior"].items() if bounded or name != "axes"}
    viewed = layers["viewed"][:3, :, None, None]
    aligned = torch.stack([warp(maps, fitted["moves"]) for maps in layers["gaze"][:3]])
    spots = (aligned - aligned.sum(1, keepdim=True) / viewed.sum(1, keepdim=True)) * viewed
    expected = torch.einsum("pj,nphw->njhw", fitted["axes"], spots) if bounded else spots
    torch.testing.assert_close(pool_of(Scenes(layers).take(slice(3)), fitted).contrasts(), expected, atol=1e-7, rtol=0)


def test_taking_a_viewer_out_gives_the_pool_of_the_others(crowd):
    _, layers, model = crowd
    fitted, rows = model.known.models["prior"], torch.arange(5)
    maps, viewed = layers["gaze"][rows], layers["viewed"][rows]
    first = viewed.int().argmax(1)
    rest = without(pool_of(Scenes({"gaze": maps, "viewed": viewed}), fitted), first, maps[rows, first], fitted)
    viewed[rows, first] = False
    others = pool_of(Scenes({"gaze": maps * viewed[..., None, None], "viewed": viewed}), fitted)
    torch.testing.assert_close(vars(rest), vars(others), atol=1e-6, rtol=0)


def test_the_prior_reports_its_progress(world):
    reported = []
    prior(Scenes(world.layers()).take(slice(10)), DEFAULTS, Job(report=reported.append))
    assert reported == sorted(reported) and reported[-1] == 1
    assert torch.tensor([0, *reported]).diff().max() < 0.25


def test_on_real_viewers_it_beats_the_usm_on_all_three_metrics(osie):
    fold = split(osie, validate({"fold": 0}))
    pool, new = (gaze(osie.subset(who, fold.train[:160]), grid(osie)) for who in (fold.pool, fold.held_out))
    layers, settings = pool | {"usm": pool_mean(**pool)}, DEFAULTS
    scenes = Scenes(layers, {"prior": prior(Scenes(layers).take(slice(60)), settings, Job())})
    known, targets = scenes.take(slice(60)), scenes.take(slice(60, None))
    fits = [bayes(Shots(known, own[:60]), settings) for own in new["gaze"].unbind(1)]
    ours = finish(torch.stack([fit.predict(targets) for fit in fits], 1), 0.01)
    usm, truth = finish(targets["usm"][:, None], 0.01), new["gaze"][60:]
    scores = [score_maps(maps.expand_as(truth).flatten(0, 1), truth.flatten(0, 1)) for maps in (ours, usm)]
    gain = [one - other for one, other in zip(*scores, strict=True)]
    assert gain[0] > 0.02 and gain[1] > 0 > gain[2]
