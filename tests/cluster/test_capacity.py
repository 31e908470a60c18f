import shutil
import time

import pytest

from fpsp_ray.cluster.capacity import Capacity
from fpsp_ray.errors import UserError
from tests.cluster.growing import fpsp, head, worker
from tests.cluster.lab import CHECKOUT


def test_the_ceiling_is_the_head_and_the_best_workers_within_both_limits():
    kinds = {
        "head": {"resources": {"CPU": 2}, "max_workers": 0},
        "small": {"resources": {"CPU": 4, "GPU": 1}, "max_workers": 5},
        "large": {"resources": {"CPU": 32, "GPU": 4}, "max_workers": 1},
    }
    config = {"head_node_type": "head", "max_workers": 3, "available_node_types": kinds}
    assert Capacity.of_launcher(config) == Capacity(cpus=2 + 32 + 4 + 4, gpus=4 + 1 + 1)
    assert Capacity.of_launcher({}) == Capacity(0, 0)


@pytest.mark.parametrize(
    ("cards", "workers", "gpus", "message"),
    [
        (0, 1, 0.25, "more GPUs"),
        (2, 3, 1, "more GPUs"),
        (1, 2, 0.5, "more GPUs"),  # each member of a group takes a whole card
        (4, 1, 2, "raise train.workers"),
        (0, 9, None, "as many CPUs"),
    ],
)
def test_what_could_never_be_placed_is_refused(cards, workers, gpus, message):
    with pytest.raises(UserError, match=message):
        Capacity(8, cards).check(workers, gpus)


@pytest.mark.parametrize(("cards", "workers", "gpus"), [(0, 8, None), (0, 2, 0), (1, 1, 0.5), (2, 2, 1)])
def test_what_fits_is_accepted(cards, workers, gpus):
    Capacity(8, cards).check(workers, gpus)


@pytest.mark.parametrize(
    ("jobs", "share", "slots"), [(1, 1, 2), (2, 1, 2), (3, 0.5, 4), (5, 0.33, 6), (100, 0.25, 7)], ids=str
)
def test_jobs_share_cards_only_when_they_outnumber_them(jobs, share, slots):
    capacity = Capacity(cpus=7, gpus=2)
    assert capacity.share(jobs, None) == share
    assert capacity.slots(share) == slots


def test_without_gpus_or_when_told_to_use_none_every_cpu_is_a_slot():
    assert Capacity(7, 0).share(3, None) == Capacity(7, 2).share(3, 0) == 0
    assert Capacity(7, 2).slots(0) == 7


@pytest.fixture(scope="module")
def address():
    with head() as address:
        yield address


def test_a_cluster_that_can_never_have_a_gpu_refuses(address, tmp_path):
    with fpsp("sweep", "tau", "tau=0.7", "train.gpus=1", "--address", address, home=tmp_path) as sweep:
        printed, _ = sweep.communicate(timeout=300)
    assert sweep.returncode == 2
    assert "more GPUs than there are or can be (0)" in printed


def test_a_cluster_that_can_grow_is_asked_for_a_gpu_and_visibly_waited_for(address, tmp_path):
    from ray.util import placement_group_table

    def demands():
        return [(group["bundles"], group["state"]) for group in placement_group_table().values()]

    shutil.copy(CHECKOUT / "cluster.yaml", tmp_path / "ray_bootstrap_config.yaml")
    with fpsp("sweep", "tau", "tau=0.7", "train.gpus=1", "--address", address, home=tmp_path) as sweep:
        try:
            assert next(line for line in sweep.stdout if "GPU" in line).startswith("Waiting for 1 GPU(s) to start")
            assert demands() == [({0: {"GPU": 1}}, "PENDING")]
            with worker(address, gpus=1):
                for _ in range(600):
                    if granted := ({0: {"GPU": 1}}, "REMOVED") in demands():
                        break
                    time.sleep(0.2)
                assert granted and sweep.poll() is None
        finally:
            sweep.kill()
