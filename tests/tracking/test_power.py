import numpy as np
import pandas as pd
import pytest

from fpsp_ray.pipeline.config import IMAGE_GROUPS
from fpsp_ray.tracking.intervals import Scores, intervals
from fpsp_ray.tracking.power import Size, enough
from fpsp_ray.tracking.statistics import paired
from tests.report import made_up

GAIN, STUDIES = 0.004, 400


def study(random, size, of_viewers, of_images):
    """Each viewer's mean gain in each group of images, and the groups' sizes."""
    shape = size.viewers, size.images
    gains = GAIN + random.normal(0, of_viewers, (shape[0], 1)) + random.normal(0, of_images, shape[1])
    gains += random.normal(0, 0.005, shape)
    groups = pd.DataFrame(gains.T).groupby(np.arange(size.images) % IMAGE_GROUPS)
    return groups.mean().to_numpy(copy=True).T, groups.size().to_numpy()


def advised(random, pilot, *spreads):
    means, trials = study(random, pilot, *spreads)
    means += GAIN - (means @ trials).mean() / pilot.images  # the advice takes the gain that was seen as the true one
    results = made_up.outcome(made_up.fpsp(0), viewers=pilot.viewers, images=pilot.images).results
    by_images = np.concatenate([0 * means, means])
    results = results.assign(CC=by_images @ trials / pilot.images, CC_by_images=list(by_images))
    return enough(paired(results), results["label"].iloc[-1], "usm", pilot)


@pytest.mark.parametrize(
    ("spreads", "more_viewers", "more_images"),
    [((0.01, 0.002), True, False), ((0.001, 0.02), False, True), ((0.008, 0.02), True, True)],
)
def test_a_study_of_the_advised_size_finds_the_gain_four_times_in_five(spreads, more_viewers, more_images):
    random, pilot = np.random.default_rng(0), Size(12, 64)
    sizes = pd.DataFrame([vars(advised(random, pilot, *spreads)) for _ in range(15)]).median().astype(int)
    size = Size(**sizes)
    assert (size.viewers > 2 * pilot.viewers, size.images > 2 * pilot.images) == (more_viewers, more_images)

    studies = [study(random, size, *spreads) for _ in range(STUDIES)]
    means = np.concatenate([means for means, _ in studies])
    shares = np.broadcast_to(studies[0][1] / size.images, means.shape)
    gaps = Scores((means * shares).sum(1), shares, means * shares)
    of, viewers = np.divmod(np.arange(len(means)), size.viewers)
    assert 0.7 < (intervals(gaps, of, viewers, STUDIES)["low"] > 0).mean() < 0.92
