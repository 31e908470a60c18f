"""`fpsp select`, `fpsp personalize` and `fpsp predict`."""

import os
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
    """Check a new participant's fixations on a study's images, and fit them."""
    from fpsp_ray.files import check_free, write_outputs
    from fpsp_ray.report.text import plain
    from fpsp_ray.study import personalizing
    from fpsp_ray.study import viewer as viewers

    check_free(to, viewers.MARKER, overwrite)
    try:
        viewer = personalizing.personalize(viewers.Study.load(study), fixations, geometry, columns, subject)
    except personalizing.BadRecording as error:
        sheet = Path(f"{os.path.abspath(to)}-refused.html")  # noqa: PTH100 - a link's own name is the one that counts
        try:
            write_outputs(sheet.parent, {sheet.name: error.sheet.encode()})
        except UserError as taken:
            raise UserError(f"{error}\nNo sheet was drawn: {taken}") from None
        raise UserError(f"{error}\nLook at it in {sheet}.") from None
    viewer.save(to, overwrite)
    label, images = _label(viewer.study.manifest.simulated), viewer.study.images
    out.print(f"Wrote the viewer {to}{label}. It used {len(viewer.used)} of the study's {len(images)} images.")
    for sentence in (*viewer.notes, *viewer.describe_recording(), *viewer.describe_person()):
        out.print(plain(sentence))
    out.print(f"Their page, with pictures of all this: {to / viewers.PAGE}")


def predict(
    viewer: Annotated[Path, Argument(help="What `fpsp personalize` wrote, or a study for its average viewer.")],
    images: Annotated[list[Path], Argument(help="Images, or folders of them.")],
    to: Annotated[Path, Option(metavar="DIR", help="Gets <stem>.npy and <stem>.png for each image.")],
    as_recorded: Annotated[bool, Option("--as-recorded", help="Keep the recording's constant offset.")] = False,
    whole: Annotated[bool, Option("--whole", help="A long image is seen at once, and not scrolled.")] = False,
    difference: Annotated[bool, Option("--difference", help="Also draw each map less the average viewer's.")] = False,
    regions: Annotated[
        Path | None, Option(metavar="FILE", help="A table of region, x, y, width, height. Writes shares.csv.")
    ] = None,
    page: Annotated[bool, Option("--page", help="Also write participant.html, with these predictions.")] = False,
    scanpaths: Annotated[
        int | None, Option(min=0, metavar="N", help="Also write and draw the typical scanpath, and N samples.")
    ] = None,
) -> None:
    """Predict where a viewer will look."""
    from fpsp_ray.study.predictions import PAGE, SHARES, Wanted, open_viewer, write_predictions

    loaded = open_viewer(viewer)
    wanted = Wanted(as_recorded, whole, difference, regions, viewer.resolve().name if page else None, scanpaths)
    count = write_predictions(loaded, images, to, wanted)
    who = "" if loaded.used else " of the average viewer"
    out.print(f"Wrote {count:,} map(s) and overlay(s){who} to {to}{_label(loaded.study.manifest.simulated)}.")
    if scanpaths is not None:
        out.print(f"Each <stem>.scanpaths.csv has the typical path as path 0, and {scanpaths:,} sample(s).")
    for name, asked in ((SHARES, regions), (PAGE, page)):
        if asked:
            out.print(f"Wrote {to / name}.")
    if loaded.recording.problem:
        out.print(f"Warning: {loaded.describe_recording()[0]}")
