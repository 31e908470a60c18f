"""`fpsp import` and `fpsp inspect`, and the options that any command which reads fixations shares."""

import os
import shlex
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fpsp_ray.console import out
from fpsp_ray.data import options
from fpsp_ray.data.options import DecimalMark, Geometry, Origin, Placement, RowKind, TimeUnit, Units
from fpsp_ray.errors import UserError


def _reading(
    screen: Annotated[
        str | None, Option(metavar="WxH", help="The screen in pixels. Without it, positions are on the image.")
    ] = None,
    on_image: Annotated[
        bool, Option("--on-image", help="Positions are on the image, and --screen serves only --sigma.")
    ] = False,
    placement: Annotated[Placement | None, Option(case_sensitive=False, help="How images were shown [fit].")] = None,
    origin: Annotated[
        Origin | None, Option(case_sensitive=False, help="Where x and y are 0 [top-left]. In center, y points up.")
    ] = None,
    units: Annotated[Units | None, Option(case_sensitive=False, help="Of x and y, if the file does not say.")] = None,
    distance: Annotated[float | None, Option(metavar="CM", help="From the eye to the screen, for degrees.")] = None,
    screen_width: Annotated[float | None, Option(metavar="CM", help="The screen's width, for degrees.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="ROLE=NAME", help=f"The column for one of {', '.join(options.ROLES)}.")
    ] = None,
    pattern: Annotated[
        str | None, Option(metavar="PATH", help="What the end of a table's path says, as in {subject}/{image}.csv.")
    ] = None,
    rows: Annotated[RowKind | None, Option(case_sensitive=False, help="What they are, if that does not show.")] = None,
    rate: Annotated[float | None, Option(metavar="HZ", help="Of samples that have no times.")] = None,
    dispersion: Annotated[
        float | None, Option(metavar="PX", help="In samples, a fixation's width plus height at most [by the noise].")
    ] = None,
    min_duration: Annotated[float | None, Option(metavar="MS", help="In samples, the shortest fixation [100].")] = None,
    drop_first: Annotated[bool, Option("--drop-first", help="Leave out each viewing's first fixation.")] = False,
    duration_unit: Annotated[TimeUnit | None, Option(case_sensitive=False, help="If the file does not say.")] = None,
    decimal: Annotated[DecimalMark | None, Option(case_sensitive=False, help="If the numbers do not show it.")] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of text that is not UTF-8 or UTF-16, such as cp1252.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Go on although the data look swapped or misplaced.")] = False,
) -> None:
    """Only its signature is used. Apart from `column`, each option is a field of `Geometry`."""


def reads_fixations(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options above, in place of its keyword arguments `geometry` and `columns`."""
    shared = signature(_reading).parameters
    own = [
        parameter for name, parameter in signature(command).parameters.items() if name not in ("geometry", "columns")
    ]

    @wraps(command)
    def parsed(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in shared}
        columns = options.parse_columns(given.pop("column"))
        geometry = Geometry(options.parse_screen(given.pop("screen")), **given)
        command(**arguments, geometry=geometry, columns=columns)

    parameters = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]
    parsed.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    parsed.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return parsed


@reads_fixations
def import_(
    sources: Annotated[
        list[Path], Argument(help="Tables or their folders, folders of maps, or OSIE's or PSM's folder.")
    ],
    to: Annotated[Path, Option(metavar="DIR", help="The new dataset's folder.")],
    images: Annotated[Path | None, Option(metavar="DIR", help="The images that were shown.")] = None,
    sigma: Annotated[
        str | None, Option(metavar="PX", help="The blur: 24 (on the screen, if there is one) or 1deg.")
    ] = None,
    boxes: Annotated[Path | None, Option(metavar="FILE", help="COCO JSON, in place of the detector.")] = None,
    skip_unknown_images: Annotated[
        bool, Option("--skip-unknown-images", help="Leave out gaze on images that are not under --images.")
    ] = False,
    simulated: Annotated[bool, Option("--simulated", help="Label the gaze as simulated in every output.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the dataset at --to.")] = False,
    *,
    geometry: Geometry,
    columns: dict[str, str],
) -> None:
    """Make a dataset from an eye tracker's export and its images."""
    blur = options.parse_sigma(sigma, geometry)

    from fpsp_ray.data.importing.study import Request, import_study
    from fpsp_ray.data.summary import summary

    request = Request(sources, images, geometry, blur, columns, boxes, skip_unknown_images, simulated)
    dataset = import_study(request, to, overwrite)
    out.print(*summary(dataset), sep="\n")
    folder = shlex.quote(os.path.join(".", to))  # noqa: PTH118 - the ./ tells a folder `osie` from the download
    out.print(f"Wrote {to}. See that gaze lies on the right things: fpsp inspect {folder}")


def inspect(
    source: Annotated[str | None, Argument(help="demo (the default), osie, psm, or a dataset's folder.")] = None,
    data: Annotated[str | None, Option(metavar="SOURCE", help="The same, as other commands take it.")] = None,
    to: Annotated[Path | None, Option(metavar="FILE.png", help="The sheet [WORKDIR/inspect/NAME.png].")] = None,
    workdir: Annotated[Path, Option(metavar="DIR", help="For downloads and caches.")] = Path("fpsp-runs"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier sheet at --to.")] = False,
) -> None:
    """Show a dataset's counts and its viewers' agreement, and draw fixations over its images."""
    if source and data and source != data:
        raise UserError(f"Both {source} and --data {data} name a dataset. Give one.")
    if to and to.suffix.lower() != ".png":
        raise UserError(f"The sheet is a PNG. Give --to a file name such as {to / 'sheet.png'}.")

    from fpsp_ray.files import check_outputs, write_outputs

    if to:
        check_outputs(to.parent, [to.name])
    if to and to.exists() and not overwrite:
        raise UserError(f"{to} exists already. Choose another --to, or replace it with --overwrite.")

    from fpsp_ray.data.sources import open_dataset
    from fpsp_ray.data.summary import summary

    dataset = open_dataset(source or data or "demo", workdir)
    out.print(*summary(dataset), sep="\n")

    from fpsp_ray.data.inspection import draw_sheet, sheet_path, viewer_lines

    out.print("", *viewer_lines(dataset), "", sep="\n")
    to = to or sheet_path(dataset, workdir / "inspect")
    write_outputs(to.parent, {to.name: draw_sheet(dataset)})
    out.print(f"Wrote {to}. Gaze should lie on faces, text and objects.")
