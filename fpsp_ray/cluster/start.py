"""Starting an embedded Ray that stays on loopback, or joining a cluster."""

import logging
import os
import re
import secrets
import signal
import site
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from fpsp_ray.errors import UserError

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_BACKEND_LOG_LEVEL": "fatal",  # Ray Data's own actors set off an error line that means nothing
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    # The store is the record of a sweep, so Tune needs no logs, snapshots or graceful stop of its own.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}
LOOPBACK = {
    # Without this, Ray finds its own address by routing toward a public one. It reads it when it is imported.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo" if os.uname().sysname == "Linux" else "lo0",
}


@cache
def _token() -> dict[str, str]:
    """Keeps this machine's other users out. Ray reads it once in a process."""
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def cluster_address(address: str | None) -> str | None:
    """None stands for the embedded Ray. A cluster's head has RAY_ADDRESS set, so the same command joins it there."""
    address = address or os.environ.get("RAY_ADDRESS")
    if address and "://" in address:
        raise UserError(f"{address} is not a head's host:port. Run the command on the head, with `ray exec`.")
    return None if address in ("", "local") else address


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def _private_home(scratch: Path) -> dict[str, str]:
    """Ray asks the clouds' metadata addresses where it is, even with statistics off, unless this file tells it."""
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    caches = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return {"HOME": str(scratch), "XDG_CACHE_HOME": caches, "PYTHONUSERBASE": site.getuserbase()}


@contextmanager
def _undertaker(scratch: Path) -> Iterator[None]:
    """If the driver is killed outright, this ends Ray's agents, which would linger for a minute, and clears up."""
    started = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if re.search(r"^ray::\w+Agent|/ray/.*agent", " ".join(child.cmdline()[:3])):
                started.append(str(child.pid))
    script = 'read -r _; kill -9 "$@"; rm -rf "$0"'  # the read ends when the driver's end of the pipe closes
    options: dict = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(["sh", "-c", script, scratch, *started], **options) as undertaker:
        try:
            yield
        finally:
            undertaker.kill()


@contextmanager
def connected(address: str | None) -> Iterator[Path]:
    """Yields a scratch folder. On leaving, whatever was started here has ended."""
    with ExitStack() as stack:
        # Ray's sockets lie in here, and their paths must be short.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(None, "fpsp", "/tmp", True)))
        stack.enter_context(_environment(QUIET if address else QUIET | LOOPBACK | _token()))
        import ray

        stack.callback(ray.shutdown)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        if address:
            _join(address)
        else:
            ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # in case the caller imported Ray first
            with _environment(_private_home(scratch)):
                ray.init(
                    "local",
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    _temp_dir=str(scratch),
                )
            stack.enter_context(_undertaker(scratch))
        signal.signal(signal.SIGTERM, on_sigterm)
        yield scratch


def _join(address: str) -> None:
    import ray

    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host, int(port)), timeout=5).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Ray cluster answers at {address} ({error}). Start one with `ray up`, or use --address local."
        ) from error
