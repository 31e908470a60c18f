"""A one-machine Ray on loopback that stands for a cluster: commands join it, and nodes can be added to it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from fpsp_ray.cluster.start import connected


def fpsp(*arguments: str, home: Path, **environment: str) -> subprocess.Popen:
    """Starts the command in `home`, which holds whatever `ray up` would have left, and the caches."""
    ours = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "XDG_", "MLFLOW_"))}
    return subprocess.Popen(
        [Path(sys.executable).with_name("fpsp"), *arguments],
        cwd=home,
        env=ours | {"HOME": str(home)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@contextmanager
def head() -> Iterator[str]:
    """Yields its address. It has no GPUs, whatever the machine has."""
    with mock.patch.dict(os.environ, RAY_OVERRIDE_RESOURCES='{"GPU": 0}'), connected(None):
        import ray

        del os.environ["RAY_OVERRIDE_RESOURCES"]
        yield ray.get_runtime_context().gcs_address


@contextmanager
def worker(address: str, gpus: int) -> Iterator[None]:
    """A node that claims GPUs, and need not have them."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    given = RayParams(gcs_address=address, node_ip_address="127.0.0.1", num_cpus=1, num_gpus=gpus)
    node = Node(given, head=False, shutdown_at_exit=False)
    try:
        yield
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=True)
