import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from fpsp_ray.data.published import read_published
from fpsp_ray.data.stored import write_dataset
from tests.support import small

# As on a worker. Training amplifies the rounding differences that another number of threads brings.
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder with data/osie, data/psm, weights and exports."""
    if not os.environ.get("FPSP_TEST_DATA"):
        pytest.skip("FPSP_TEST_DATA is unset")
    return Path(os.environ["FPSP_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def osie(shared):
    return read_published(shared / "data/osie")


@pytest.fixture(scope="session")
def psm(shared):
    return read_published(shared / "data/psm")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Six simulated viewers and 24 images, with settings that train in a moment."""
    return small(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def stored(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored") / "small"
    write_dataset(dataset, folder)
    return folder


@pytest.fixture(scope="session")
def blank_mlflow(tmp_path_factory):
    """A workdir with an empty MLflow database, which takes seconds to create."""
    from fpsp_ray.tracking.server import open_client

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        open_client(folder := tmp_path_factory.mktemp("blank"))
    return folder
