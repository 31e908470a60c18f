"""The `fpsp` command. These modules only parse arguments; heavy imports wait until a command runs."""

import atexit
import errno
import gc
import signal
import sys
from collections.abc import Callable

import typer

from fpsp_ray.console import err
from fpsp_ray.errors import UserError


def run(*commands: Callable[..., None], name: str) -> None:
    """Runs one of `commands`. A user's mistake exits 2, without a traceback."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    for command in commands:
        app.command(command.__name__.rstrip("_"))(command)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Importing torch makes millions of objects, and collecting among them takes a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name=name)
    except UserError as error:
        err.print(f"Error: {error}", style="red")
        sys.exit(2)
    except OSError as error:
        remedy = (
            "Free some space, and run the same command again." if error.errno == errno.ENOSPC else "Check the path."
        )
        err.print(f"Error: {error}. {remedy}", style="red")
        sys.exit(2)


def main() -> None:
    from fpsp_ray.cli import data, doctor, report, study, sweeping

    run(
        sweeping.sweep,
        sweeping.ui,
        report.report,
        data.import_,
        data.inspect,
        study.select,
        study.personalize,
        study.predict,
        doctor.doctor,
        name="fpsp",
    )
