"""An embedded Ray without the processes that serve only a dashboard, an autoscaler or the forwarding of logs.

They take half of its start-up, and `ray.init` has no option to leave them out. So this reaches into Ray's private
modules, which is why pyproject.toml allows one minor version of it.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import psutil
from ray._private import node, ray_constants, services, utils
from ray._raylet import (  # type: ignore[attr-defined]
    DASHBOARD_AGENT_LISTEN_PORT_NAME,
    METRICS_AGENT_PORT_NAME,
    METRICS_EXPORT_PORT_NAME,
    persist_port,
)

AGENT_PORTS = METRICS_AGENT_PORT_NAME, METRICS_EXPORT_PORT_NAME, DASHBOARD_AGENT_LISTEN_PORT_NAME
UNUSED_PORT = -1
PATIENCE_SECONDS = 30
_python_command = services._build_python_executable_command_memory_profileable


def _command(component: str, *arguments: Any, **options: Any) -> list[str]:
    """The raylet must have a dashboard agent. Ours only waits for the raylet to close its pipe; Windows has none."""
    if component == ray_constants.PROCESS_TYPE_DASHBOARD_AGENT and sys.platform != "win32":
        return [sys.executable, "-ISc", "input()"]
    return _python_command(component, *arguments, **options)


class LeanNode(node.Node):
    def start_api_server(self, **_: Any) -> None:
        pass

    def start_monitor(self) -> None:
        pass

    def start_log_monitor(self) -> None:
        pass

    def start_ray_processes(self) -> None:
        for name in AGENT_PORTS:  # the raylet waits to be told them
            persist_port(self._session_dir, self._node_id, name, UNUSED_PORT)
        super().start_ray_processes()
        # Ray's own wait for the raylet looks only once a second.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.get_gcs_client().get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.02)

    def kill_all_processes(self, *_: Any, **__: Any) -> None:
        """At once. The driver has every result, and a graceful stop takes over a second."""
        for raylet in self.all_processes.get(ray_constants.PROCESS_TYPE_RAYLET, []):
            _kill_children(raylet.process.pid)
        super().kill_all_processes(check_alive=False, wait=True)


def _kill_children(pid: int) -> None:
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        parent.suspend()  # or it would start others
        for child in parent.children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


@contextmanager
def lean() -> Iterator[None]:
    """Within this, `ray.init` starts a lean node."""
    with (
        patch.object(node, "Node", LeanNode),
        patch.object(services, _python_command.__name__, _command),
        patch.object(utils, "get_dashboard_dependency_error", ImportError),  # it would import them all to find out
    ):
        yield
