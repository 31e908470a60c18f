"""`method=embedding`, on simulated viewers whose tastes differ."""

from dataclasses import replace

from tests.support import Bench, small


def test_it_learns_whose_shots_they_are_and_more_of_them_do_no_harm(tmp_path):
    bench = Bench(small(tmp_path, viewers=12, images=60))
    settings = {"method": "embedding", "selection": "random", "shots": 10, "params.steps": 80, "params.batch": 10}
    changes = {"method": "usm"}, {"shots": 0}, {"fit": "other"}, {}, {"shots": 40}
    usm, nobody, other, own, more = (bench.mean(settings | change) for change in changes)
    assert own > max(usm, nobody, other) + 0.03 and more > own - 0.01


def test_it_trains_where_only_one_viewer_saw_an_image(dataset):
    old = dataset.fixations
    bench = Bench(replace(dataset, files=None, fixations=old[(old.image < 4) | (old.image % 6 == old.subject)]))
    for seed in range(4):
        assert bench.mean({"method": "embedding", "selection": "random", "shots": 2, "seed": seed}) > 0
