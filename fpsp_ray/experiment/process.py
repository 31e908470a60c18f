"""Calling a function in a process of its own, so that Ray, signals and the environment stay out of the caller's."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from fpsp_ray.console import become_command
from fpsp_ray.errors import UserError

T = TypeVar("T")
INSIDE = "FPSP_INSIDE_A_SWEEP"
_PICKLING = threading.Lock()


def _pickled(call: Callable[[], Any], modules: Iterable[str]) -> bytes:
    """The user's modules go by value: what runs is what the caller has in memory, whatever their files now hold."""
    with _PICKLING:
        added = (set(modules) & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value()
        for name in added:
            cloudpickle.register_pickle_by_value(sys.modules[name])
        try:
            return cloudpickle.dumps(call)
        except (TypeError, pickle.PicklingError) as error:
            raise UserError(f"A function uses a value that cannot be sent to a worker ({error}).") from error
        finally:
            for name in added:
                cloudpickle.unregister_pickle_by_value(sys.modules[name])


def in_own_process(call: Callable[[], T], modules: Iterable[str] = ()) -> T:
    if INSIDE in os.environ:
        raise UserError('A module starts a sweep when it is imported. Put that under `if __name__ == "__main__":`.')
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "call").write_bytes(_pickled(call, modules))
        relay = None if sys.stdout.isatty() else subprocess.PIPE  # a notebook shows only what Python prints
        with subprocess.Popen(
            [sys.executable, "-Pum", __name__, file],
            env=os.environ | {"PYTHONPATH": path, "PYTHONUTF8": "1", INSIDE: "1"},
            stdin=subprocess.PIPE,
            stdout=relay,
            stderr=relay and subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            for line in process.stdout or ():
                print(line, end="", flush=True)
            process.wait()
        if not (answer := file.with_name("answer")).exists():
            raise ChildProcessError(f"The process ended with status {process.returncode}.")
        result, error = pickle.loads(answer.read_bytes())
    if error:
        raise error
    return result


def _end_with_the_caller() -> None:
    os.read(0, 1)  # returns when the caller is interrupted, or dies
    os.kill(os.getpid(), signal.SIGTERM)


def _serve(file: Path) -> None:
    become_command()
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    answer: tuple[Any, Exception | None]
    try:
        answer = pickle.loads(file.read_bytes())(), None
    except KeyboardInterrupt:
        return
    except Exception as error:
        if not isinstance(error, UserError):
            error.add_note(traceback.format_exc())
        answer = None, error
    file.with_name("answer").write_bytes(cloudpickle.dumps(answer))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
