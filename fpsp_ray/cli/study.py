"""`fpsp select`, `fpsp personalize` and `fpsp predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fpsp_ray.cli import command_line
from fpsp_ray.cli.data import reads_fixations
from fpsp_ray.cli.sweeping import WORKDIR, Address, Data, Winner, Workdir, search_in
from fpsp_ray.console import out
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError

Overwrite = Annotated[bool, Option("--overwrite", help="Replace what this command wrote at --to before.")]


def _label(simulated: bool) -> str:
    return " (from simulated gaze)" * simulated


def select(
    to: Annotated[Path, Option(metavar="STUDY", help="The new study's folder.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")] = None,
    data: Data = "demo",
    shots: Annotated[int | None, Option(min=1, metavar="C", help="How many images to show [10].")] = None,
    winner: Winner = None,
    workdir: Workdir = WORKDIR,
    address: Address = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit on all of a dataset's viewers, and choose the images to show a new participant."""
    from fpsp_ray.experiment.sweepfile import POOL_TAUS, Uniform, read_overrides

    axes = read_overrides([*(overrides or ()), *([f"shots={shots}"] if shots else ())])
    for key, (value, *others) in axes.items():
        if others or isinstance(value, Uniform) or (key == "tau" and value in POOL_TAUS):
            raise UserError(f"A study takes one value for {key}. `fpsp sweep search` can choose it.")
    settings = {key: value for key, (value,) in axes.items()}
    given = (search_in(winner).winner if winner else {}) | settings

    from fpsp_ray.study.selecting import select_study

    study = select_study(data, to, given, command_line(), workdir, address, overwrite)
    used = " ".join(f"{key}={study.settings[key]}" for key in ("method", "selection", "protocol"))
    out.print(f"Wrote the study {to}{_label(study.manifest.simulated)}: {used}. Show these images, in order:")
    out.print(*(f"{number:4}  {name}" for number, name in enumerate(study.images, 1)), sep="\n")
    if study.pool:
        out.print(f"Under protocol=seen, it predicts only for the images of {study.manifest.dataset}.")


@reads_fixations
def personalize(
    study: Annotated[Path, Argument(help="What `fpsp select` wrote.")],
    fixations: Annotated[Path, Argument(help="A table of image, x, y, or anything that `fpsp import` reads.")],
    to: Annotated[Path, Option(metavar="VIEWER", help="The new viewer's folder.")],
    subject: Annotated[str | None, Option(help="Which viewer, if the file has several.")] = None,
    overwrite: Overwrite = False,
    *,
    geometry: Geometry,
    columns: dict[str, str],
) -> None:
    """Fit a new participant from their fixations on a study's images."""
    from fpsp_ray.study import viewer as viewers

    viewer = viewers.personalize(viewers.Study.load(study), fixations, geometry, columns, subject)
    fallback, images = viewer.fit.fallback, viewer.study.images
    viewer.save(to, overwrite)
    label = _label(viewer.study.manifest.simulated)
    out.print(f"Wrote the viewer {to}{label}. It used {len(viewer.used)} of the study's {len(images)} images.")
    if skipped := [name for name in images if name not in viewer.used]:
        out.print(f"No gaze on: {', '.join(skipped)}")
    if fallback:
        out.print("No pool viewer is similar enough, so the predictions are the universal map. Lower tau.")
    for note in viewer.notes:
        out.print(note)


def predict(
    viewer: Annotated[Path, Argument(help="What `fpsp personalize` wrote.")],
    images: Annotated[list[Path], Argument(help="Images, or folders of them.")],
    to: Annotated[Path, Option(metavar="DIR", help="Gets <stem>.npy and <stem>.png for each image.")],
) -> None:
    """Predict where a viewer will look."""
    from fpsp_ray.study.predictions import Viewer, write_predictions

    loaded = Viewer.load(viewer)
    count = write_predictions(loaded, images, to)
    out.print(f"Wrote {count:,} map(s) and overlay(s) to {to}{_label(loaded.study.manifest.simulated)}.")
