import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer import Typer
from typer.testing import CliRunner

from fpsp_ray.cli import data
from fpsp_ray.data.stored import read_dataset


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Three shapes. Fitted to a 1000×500 screen, the first is halved and the second doubled."""
    folder = tmp_path_factory.mktemp("pictures")
    for name, size in {"wide.png": (2000, 600), "Tall é.png": (200, 250), "plain.jpg": (800, 600)}.items():
        Image.new("RGB", size, "grey").save(folder / name)
    return folder


@pytest.fixture(scope="session")
def fpsp():
    """Runs a command in this process, and returns what it printed."""
    app = Typer()
    app.command("import")(data.import_)
    app.command("inspect")(data.inspect)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture(scope="session")
def imported(fpsp, pictures, tmp_path_factory):
    """Imports a path, or a file's content, and opens the result."""

    def run(source, *options, images=pictures, sigma="20"):
        folder = tmp_path_factory.mktemp("import")
        if isinstance(source, pd.DataFrame):
            source = source.to_csv(index=False)
        if isinstance(source, str | bytes):
            (folder / "gaze.csv").write_bytes(source.encode() if isinstance(source, str) else source)
            source = folder / "gaze.csv"
        blur = ["--sigma", sigma] if sigma else []
        fpsp("import", source, "--images", images, "--to", folder / "study", *blur, *options)
        return read_dataset(folder / "study")

    return run


@pytest.fixture(scope="session")
def frame():
    """A dataset's fixations as a table."""

    def table(dataset):
        columns = {role: dataset.fixations.columns[role] for role in ("subject", "image", "x", "y", "duration")}
        names = {"subject": dataset.subjects, "image": dataset.images}
        return pd.DataFrame(columns | {role: np.array(names[role], object)[columns[role]] for role in names})

    return table


@pytest.fixture(scope="session")
def rows(frame):
    """A dataset's fixations as tuples, rounded so that they can be typed."""
    return lambda dataset: [
        (subject, image, round(x, 2), round(y, 2), None if np.isnan(duration) else round(duration, 3))
        for subject, image, x, y, duration in frame(dataset).itertuples(index=False)
    ]
