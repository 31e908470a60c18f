"""The `fpsp` command. These modules only parse arguments; heavy imports wait until a command runs."""

import errno
import shlex
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from fpsp_ray.console import become_command, err, out
from fpsp_ray.errors import UserError


def _version(asked: bool) -> None:
    if asked:
        from fpsp_ray.pipeline.provenance import versions

        out.print("fpsp {fpsp_ray} (commit {commit})".format(**versions()))
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Show it.")] = False,
) -> None:
    """Few-shot personalized saliency prediction."""


def command_line() -> str:
    return shlex.join(["fpsp", *["sweep"] * sys.argv[0].endswith("sweep.py"), *sys.argv[1:]])


def run(*commands: Callable[..., None], name: str) -> None:
    """Runs one of `commands`. A user's mistake exits 2, without a traceback."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    for command in commands:
        app.command(command.__name__.rstrip("_"))(command)
    if len(commands) > 1:
        app.callback()(_options)
    become_command()
    try:
        app(prog_name=name)
    except UserError as error:
        if "--debug" in sys.argv:
            traceback.print_exc()
        err.print(f"Error: {error}", style="red")
        sys.exit(2)
    except OSError as error:
        remedy = (
            "Free some space, and run the same command again." if error.errno == errno.ENOSPC else "Check the path."
        )
        err.print(f"Error: {error}. {remedy}", style="red")
        sys.exit(2)


def main() -> None:
    from fpsp_ray.cli import data, doctor, report, study, sweeping, workdir

    run(
        sweeping.sweep,
        sweeping.ui,
        report.report,
        workdir.list_,
        workdir.clean,
        data.import_,
        data.inspect,
        study.select,
        study.personalize,
        study.predict,
        doctor.doctor,
        name="fpsp",
    )
