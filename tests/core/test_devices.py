import warnings

import pytest
import torch
from threadpoolctl import threadpool_info

from fpsp_ray.core import devices
from fpsp_ray.core.devices import best_precision, repeatable, usable_gpus


@pytest.fixture
def two_cards(monkeypatch):
    """Torch counts two cards, and warns as it does about an old one."""

    def available():
        warnings.warn("The NVIDIA driver on your system is too old", stacklevel=1)
        return True

    monkeypatch.setattr(torch.cuda, "is_available", available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    usable_gpus.cache_clear()
    yield
    usable_gpus.cache_clear()


@pytest.mark.skipif(torch.cuda.is_available(), reason="the imitated cards must fail")
def test_a_card_that_cannot_compute_is_not_counted_and_nothing_is_said(two_cards, recwarn):
    assert usable_gpus() == 0
    assert best_precision("cuda") == "float32"
    assert not recwarn


def test_each_card_is_tried(two_cards, monkeypatch):
    computes = devices._computes
    monkeypatch.setattr(devices, "_computes", lambda card: computes(torch.device(["cpu", "meta"][card.index])))
    assert usable_gpus() == 1


@pytest.mark.parametrize(("features", "best"), [({"avx512_bf16": True}, "bfloat16"), ({"neon": True}, "float32")])
def test_bfloat16_is_chosen_only_where_the_processor_has_it(features, best, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert best_precision("cpu") == best


def switches():
    return {
        "threads": {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())},
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "only warns": torch.is_deterministic_algorithms_warn_only_enabled(),
        "tf32": (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32),
    }


def test_repeatable_sets_every_switch_and_puts_it_back_after_an_error():
    with repeatable(torch.device("cpu")):
        torch.set_num_threads(2)
        before = switches()
        with pytest.raises(KeyError), repeatable(torch.device("cuda")):
            inside = switches()
            raise KeyError
        assert switches() == before
    assert inside == {"threads": {1}, "deterministic": True, "only warns": True, "tf32": (False, False)}
    assert not before["deterministic"]
