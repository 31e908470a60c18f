"""What is built once, what is built again, and what the cache and the store survive."""

import shutil
import sqlite3
from dataclasses import replace

import pytest
import torch

from fpsp_ray.errors import UserError
from fpsp_ray.methods.fpsp.training import Diverged
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.stages import upstream
from fpsp_ray.pipeline.store import Store
from tests.support import Bench, scrambled


@pytest.fixture(scope="module")
def warm(dataset, tmp_path_factory):
    cache = Cache(tmp_path_factory.mktemp("cache"))
    Bench(dataset, cache).record({})
    return cache


def trains(dataset, cache, settings):
    bench = Bench(dataset, cache)
    return "network" in [stage.name for stage in bench.cache.missing(bench.run(settings).stages)]


@pytest.mark.parametrize(
    "settings",
    [{"tau": 0.1}, {"shots": 3}, {"selection": "random"}, {"method": "uniform"}, {"maps.floor": 0}, {"maps.sigma": 14}],
    ids=str,
)
def test_these_train_nothing(dataset, warm, settings):
    assert not trains(dataset, warm, settings)


@pytest.mark.parametrize(
    "settings",
    [{"seed": 1}, {"fold": 0}, {"maps.sigma": 15}, {"train.steps": 13}, {"network.width": 8}, {"protocol": "unseen"}],
    ids=str,
)
def test_these_train_again(dataset, warm, settings):
    assert trains(dataset, warm, settings)


def test_keys_follow_content_and_not_paths(dataset, warm, tmp_path):
    moved = replace(
        dataset,
        name="other",
        files=tuple(shutil.copy(file, tmp_path) and tmp_path / file.name for file in dataset.files),
    )
    assert not trains(moved, warm, {})
    assert Bench(moved).run({}).key == Bench(dataset).run({}).key
    assert trains(scrambled(dataset, [0], [0]), warm, {})
    first, second = (moved.files[i] for i in Bench(dataset).run({}).split.train[:2])
    shutil.copy(first, second)
    assert trains(replace(moved), warm, {})


def test_a_setting_that_a_method_ignores_makes_no_run(dataset):
    bench = Bench(dataset)
    ignored = {"tau": 0.1, "shots": 3, "selection": "random", "draw": 4, "fit": "other", "train.gpus": 0}
    for method in ("usm", "uniform"):
        plain, other = bench.run({"method": method}), bench.run({"method": method} | ignored)
        assert plain.key == other.key and not ignored.keys() & other.used.keys()
    assert bench.run({"draw": 1}).key == bench.run({}).key
    changed = [{}, {"tau": 0.1}, {"shots": 3}, {"fit": "other"}, {"maps.floor": 0}, {"metrics": "all"}]
    changed += [{"selection": "random", "draw": draw} for draw in (0, 1)] + [{"blend.weights": "equal"}]
    assert len({bench.run(settings).key for settings in changed}) == len(changed)


def test_weights_count_by_what_they_hold(dataset, tmp_path):
    for name, content in (("a.pt", b"1"), ("b.pt", b"1"), ("c.pt", b"2")):
        (tmp_path / name).write_bytes(content)
    a, b, c = (Bench(dataset).run({"detector.weights": str(tmp_path / f"{name}.pt")}).key for name in "abc")
    assert a == b != c


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b""])
def test_a_damaged_entry_is_rebuilt(dataset, warm, damage, tmp_path):
    expected = Bench(dataset, warm).record({})
    folder = shutil.copytree(warm.folder, tmp_path / "cache")
    for path in folder.rglob("*.safetensors"):
        path.write_bytes(damage(path.read_bytes()))
    assert trains(dataset, Cache(folder), {})
    assert Bench(dataset, Cache(folder)).record({}) == expected
    assert not trains(dataset, Cache(folder), {})


def test_a_diverged_model_is_never_cached(dataset, tmp_path):
    with pytest.raises(Diverged):
        Bench(dataset, Cache(tmp_path)).record({"train.rate": 1e30})
    assert not list(tmp_path.glob("network/*"))


def test_views_of_one_tensor_can_be_cached(tmp_path):
    whole = torch.arange(6.0).view(2, 3)
    Cache(tmp_path).write("a", "b", {"rows": whole, "columns": whole.T, "one": whole[0, 0]})
    assert torch.equal(Cache(tmp_path).read("a", "b")["columns"], whole.T)


def test_what_is_rounded_differently_has_another_key(dataset):
    bench = Bench(dataset)

    def keys(settings):
        run = bench.run({"protocol": "unseen", "device": "cpu", "precision": "float32"} | settings)
        return {stage.name: stage.key for stage in upstream(run.stages)}

    assert keys({})["network"] != keys({"device": "cuda"})["network"]
    assert keys({})["tokens"] != keys({"precision": "bfloat16"})["tokens"]
    assert keys({})["variance"] == keys({"device": "cuda", "precision": "bfloat16"})["variance"]


def test_the_store_refuses_a_newer_format(tmp_path):
    store = Store(tmp_path)
    store.write({"a": {"n": 1}})
    store.write({"b": {"n": 3}})
    assert store.read(["a", "c"]) == {"a": {"n": 1}}
    sqlite3.connect(store.path).execute("PRAGMA user_version = 3")
    with pytest.raises(UserError, match="format 3"):
        store.read(["a"])
