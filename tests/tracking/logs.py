"""What the tests of MLflow share."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

from fpsp_ray.tracking.entries import Entry
from fpsp_ray.tracking.logbook import Logbook


def entry(key):
    viewers = [{"CC": cc, "Sim": 0.5, "KLdiv": 1.0, "fallback": cc > 0.5, "neighbours": None} for cc in (0.75, 0.25)]
    return Entry(key, f"{key}'); --", {"tau": 0.7, "fold": None}, {"case": "<b>"}, {3: "=1+1", 12: "a@b (2)"}, viewers)


def log(workdir, name, keys, entry=entry):
    with Logbook(workdir, name) as logbook:
        logbook.add(keys, entry)
        logbook.wait()
    assert logbook.error is None
    return logbook


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def listening(command, port, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
