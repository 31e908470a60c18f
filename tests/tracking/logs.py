"""What the tests of MLflow share."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

from fpsp_ray.tracking.entries import Entry
from fpsp_ray.tracking.logbook import Logbook


def scores(cc):
    return {"CC": cc, "Sim": 0.5, "KLdiv": 1.0, "fallback": cc > 0.5, "neighbours": None}


def entry(key):
    viewers, control = {"=1+1": scores(0.75), "12": scores(0.25)}, {"12": scores(0.125), "=1+1": scores(0.25)}
    return Entry(key, f"{key}'); --", {"tau": 0.7, "fold": None}, {"case": "<b>"}, viewers, control)


def log(workdir, name, keys, entry=entry):
    with Logbook(workdir, name) as logbook:
        logbook.add(keys, entry)
        logbook.wait()
    assert logbook.error is None
    return logbook


def as_if_unknown(monkeypatch):
    """MLflow's schema is then one that we do not know, as after its next migration."""
    monkeypatch.setattr("fpsp_ray.tracking.database.REVISION", "an earlier one")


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
