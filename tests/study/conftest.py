import numpy as np
import pandas as pd
import pytest

from fpsp_ray.pipeline.scheduler import Scheduler
from fpsp_ray.study.personalizing import personalize
from fpsp_ray.study.selecting import fit_study


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return Scheduler(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def pool(dataset):
    return dataset.subset(np.arange(5), np.arange(20))


@pytest.fixture(scope="session")
def study(pool, runs):
    return fit_study(pool, {"readout.steps": 40}, "test", runs)


@pytest.fixture(scope="session")
def table(dataset, study):
    """The gaze of the viewer who is not in the pool."""
    own = dataset.fixations[dataset.fixations.subject == 5]
    rows = pd.DataFrame({"image": np.array(dataset.images)[own.image], "x": own.x, "y": own.y})
    return rows[rows["image"].isin(study.images)]


@pytest.fixture(scope="session")
def person(study, table):
    return personalize(study, table)
