"""Terminal output. Markup is off, so that names from users' files stay text."""

import atexit
import gc
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn, TimeElapsedColumn
from rich.text import Text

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


def _status(task: Task) -> str:
    if not task.completed or not task.elapsed or task.finished:
        return f"{task.percentage:3.0f}%"
    left = task.elapsed * (100 / task.percentage - 1)
    return f"{task.percentage:3.0f}%, about {f'{left / 60:.0f} min' if left > 100 else f'{left:.0f} s'} left"


class _Status(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_status(task))


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields `advance(amount)`. A terminal gets a bar; a log gets a line now and then."""
    ended = threading.Event()
    with Progress(TextColumn(title, markup=False), BarColumn(), _Status(), TimeElapsedColumn(), console=err) as bar:
        task = bar.add_task(title, total=total)

        def log() -> None:
            while not ended.wait(LOG_EVERY_SECONDS):
                err.print(f"{title}: {_status(bar.tasks[0]).strip()}")

        if not err.is_terminal:
            threading.Thread(target=log, daemon=True).start()
        try:
            yield partial(bar.advance, task)
        finally:
            ended.set()
