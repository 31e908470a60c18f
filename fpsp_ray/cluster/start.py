"""Starting an embedded Ray that stays on loopback, or joining a cluster."""

import json
import logging
import os
import re
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from fpsp_ray.console import err
from fpsp_ray.errors import UserError

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # a method may open a file by a relative path
    "RAY_BACKEND_LOG_LEVEL": "fatal",  # Ray Data's own actors set off an error line that means nothing
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    # The store is the record of a sweep, so Tune needs no logs, snapshots or graceful stop of its own.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}
# Without this, Ray finds its own address by routing toward a public one. It reads it when it is imported.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
if sys.platform != "win32":
    LOOPBACK["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
# Ray Train asks the dashboard after its actors. An address of no known kind fails at once, and none would after 40 s.
NO_DASHBOARD = {"RAY_API_SERVER_ADDRESS": "no_dashboard://"}
OVERRIDES = "RAY_OVERRIDE_RESOURCES"  # Ray takes it over its own count, and over its arguments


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
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Sets these variables for a while, and touches no others."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def local_cpus() -> int:
    """Those that this process may run on, which a batch system or `taskset` may have limited."""
    if sys.platform == "darwin":  # it has no affinity
        return os.cpu_count() or 1
    return len(psutil.Process().cpu_affinity())


def _overrides() -> dict[str, float]:
    return json.loads(os.environ.get(OVERRIDES) or "{}")


def counted_gpus() -> int:
    """The cards that Ray would count on this machine, of any make and with any driver."""
    from ray._private.accelerators import get_accelerator_manager_for_resource

    if "GPU" in _overrides():
        return int(_overrides()["GPU"])
    maker: Any = get_accelerator_manager_for_resource("GPU")
    count, visible = maker.get_current_node_num_accelerators(), maker.get_current_process_visible_accelerator_ids()
    return count if visible is None else min(count, len(visible))


def local_gpus() -> int:
    """The cards to give Ray. It would hand out the bad ones with the good, so it gets all or none."""
    if not (counted := counted_gpus()):
        return 0
    from fpsp_ray.core.devices import usable_gpus

    if (usable := usable_gpus()) >= counted:
        return counted
    remedy = "Name the others in CUDA_VISIBLE_DEVICES." if usable else "It needs CUDA, with a recent card and driver."
    err.print(f"Note: using the CPU, as torch cannot compute on {counted - usable} of {counted} GPU(s). {remedy}")
    return 0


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
        # Ray's sockets lie in here, and their paths must be short. On Windows it has none.
        parent = None if sys.platform == "win32" else "/tmp"
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(None, "fpsp", parent, True)))
        stack.enter_context(environment(QUIET if address else QUIET | LOOPBACK | _token()))
        import ray
        from ray.util.annotations import RayDeprecationWarning

        warnings.simplefilter("ignore", RayDeprecationWarning)  # they are for us, and Ray's version is bounded
        stack.callback(ray.shutdown)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        if address:
            _join(address)
        else:
            _start(scratch)
            if sys.platform != "win32":  # there, Ray's processes share the driver's job object, and end with it
                stack.enter_context(_undertaker(scratch))
        signal.signal(signal.SIGTERM, on_sigterm)
        yield scratch


def _start(scratch: Path) -> None:
    from ray._private import ray_constants, utils

    from fpsp_ray.cluster.lean import lean

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case the caller imported Ray first
    cpus = min(local_cpus(), utils.get_num_cpus(override_docker_cpu_warning=True))  # Ray knows a container's quota
    resources = {"CPU": max(1, cpus)} | _overrides() | {"GPU": local_gpus()}
    with environment(_private_home(scratch) | NO_DASHBOARD | {OVERRIDES: json.dumps(resources)}), lean():
        # Nested, because Ray lets every user write to the folder that it is given.
        _init("local", include_dashboard=False, _temp_dir=str(scratch / "ray"))


def _init(address: str, **options: Any) -> None:
    """Ray's core announces its log level on stderr, whatever that level is. Its failures arrive as exceptions."""
    import ray

    sys.stderr.flush()
    terminal = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


def _join(address: str) -> None:
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host, int(port)), timeout=5).close()
        _init(address)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Ray cluster answers at {address} ({error}). Start one with `ray up`, or use --address local."
        ) from error
