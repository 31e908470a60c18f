import os
from pathlib import Path

import pytest
from hypothesis import settings

from fpsp_ray.data.published import read_published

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
