"""Terminal output. Markup is off, so that names from users' files stay text."""

import atexit
import gc
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

out = Console(force_jupyter=False, markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(force_jupyter=False, markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

LOG_EVERY_SECONDS = 10


def become_command() -> None:
    """Readies a process that is ours alone."""
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Importing torch makes millions of objects, and collecting among them takes a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields `advance(amount)`. A terminal gets a bar; a log gets a line now and then."""
    columns = TextColumn(title, markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=err) as bar:
        task = bar.add_task(title, total=total)
        logged = time.monotonic()

        def advance(amount: float) -> None:
            nonlocal logged
            bar.advance(task, amount)
            if not err.is_terminal and time.monotonic() - logged > LOG_EVERY_SECONDS:
                logged = time.monotonic()
                err.print(f"{title}: {bar.tasks[0].percentage:.0f}%")

        yield advance
