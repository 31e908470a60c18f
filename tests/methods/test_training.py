import pytest
import torch

from fpsp_ray.core.declarations import Job
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.methods.fpsp import training
from fpsp_ray.pipeline.config import validate
from tests.support import Bench


@pytest.fixture(scope="module")
def train(dataset):
    bench = Bench(dataset)
    return bench.inputs(bench.run({}).inputs["target"].layers["predicted"].inputs.models["network"])


def trained(train, job=None, **settings):
    flat = {key.replace("__", "."): value for key, value in settings.items()}
    return training.network(train, validate({"train.steps": 8} | flat), job or Job())


def same(one, other):
    return all(torch.equal(one[name], other[name]) for name in one)


def test_the_seed_decides_the_weights(train):
    assert same(trained(train), trained(train))
    assert not same(trained(train), trained(train, seed=1))


@pytest.mark.parametrize("recipe", ["adam", "paper"])
def test_a_resumed_training_ends_where_an_unbroken_one_does(train, recipe, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    saved, steps = [], []
    whole = trained(train, Job(save=saved.append), train__recipe=recipe)
    assert same(whole, trained(train, Job(report=steps.append, checkpoint=saved[2]), train__recipe=recipe))
    assert len(steps) == 5


def test_stopping_early_gives_the_weights_of_that_step(train, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    saved = []
    trained(train, Job(save=saved.append))
    assert same(trained(train, train__stop=0.5), saved[3])


def test_what_lies_in_a_missing_trial_is_never_read(train):
    layers = {name: train[name].clone() for name in train.layers}
    layers["viewed"][::2, 1] = False
    before = trained(Scenes(layers))
    layers["gaze"][::2, 1] = 1
    assert same(before, trained(Scenes(layers)))


@pytest.mark.parametrize(("recipe", "rate"), [("paper", 1e3), ("adam", 1e3), ("adam", 1e30)])
def test_a_diverged_loss_is_an_error(train, recipe, rate):
    with pytest.raises(training.Diverged):
        trained(train, train__recipe=recipe, train__rate=rate)


def test_without_deep_supervision_only_the_last_head_learns(train):
    weights = trained(train, network__deep_supervision=False)
    assert [bool(weights[f"heads.{layer}"].any()) for layer in range(3)] == [False, False, True]
    assert all(trained(train)[f"heads.{layer}"].any() for layer in range(3))


def test_in_a_crowd_a_step_reads_one_batch_and_runs_the_decoders_of_those_who_saw_it(monkeypatch):
    random = torch.Generator().manual_seed(0)
    gaze, viewed = torch.rand(30, 200, 8, 8, generator=random) / 32, torch.rand(30, 200, generator=random) < 0.03
    viewed[0] = False  # nobody in the pool saw this image
    taken, decoded, decode = [], [], training.MultiTaskCNN.decode

    class Gaze:
        def __len__(self):
            return len(gaze)

        def __getitem__(self, rows):
            taken.append(rows)
            return gaze[rows]

    def counted(cnn, features, decoders, deep):
        decoded.append(decoders.shape[:2].numel())
        return decode(cnn, features, decoders, deep)

    monkeypatch.setattr(training.MultiTaskCNN, "decode", counted)
    crowd = Scenes({"gaze": Gaze(), "viewed": viewed, "usm": gaze.mean(1)})
    trainer = training.Trainer(crowd, validate({"network.image": False}), torch.device("cpu"))
    for _ in range(4):
        trainer.step()
        saw_it = viewed[taken[-1]].any(0)
        assert torch.equal(trainer.network.heads[2].grad.flatten(1).any(1), saw_it)
    assert [len(rows) for rows in taken] == 4 * [9]
    assert sum(decoded) == viewed[torch.cat(taken)].sum()
