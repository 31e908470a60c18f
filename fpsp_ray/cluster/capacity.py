"""What a cluster has or can grow to, and how work is placed on it. Ray waits for ever on a request beyond that."""

import math
from dataclasses import dataclass
from pathlib import Path

import yaml

from fpsp_ray.console import err
from fpsp_ray.errors import UserError

MOST_TO_A_CARD = 4
REMINDER_SECONDS = 30
LAUNCHER_LOG = "/tmp/ray/session_latest/logs/monitor.*"


def _launcher() -> dict:
    """The file that `ray up` leaves on the head. A cluster that was started by hand has none."""
    file = Path.home() / "ray_bootstrap_config.yaml"
    return yaml.safe_load(file.read_bytes()) if file.is_file() else {}


def absent_nodes() -> str | None:
    """A warning, if machines that should always be there are not: `ray up` succeeds without waiting for them."""
    import ray

    expected = 1 + sum(kind.get("min_workers", 0) for kind in _launcher().get("available_node_types", {}).values())
    if (joined := sum(node["Alive"] for node in ray.nodes())) >= expected:
        return None
    return f"Only {joined} of {expected} nodes have joined. The rest may still be installing: see {LAUNCHER_LOG}."


def await_gpus(count: int) -> None:
    """Has the autoscaler start workers until there are this many GPUs, which Ray would wait for in silence."""
    import ray

    def lacking() -> int:
        return max(0, count - int(ray.cluster_resources().get("GPU", 0)))

    if not lacking():
        return
    demand = ray.util.placement_group([{"GPU": 1}] * count)  # it ends with the driver, and so leaves no bill
    try:
        while missing := lacking():
            err.print(f"Waiting for {missing} GPU(s) to start, which takes minutes. Progress is in {LAUNCHER_LOG}.")
            if demand.wait(REMINDER_SECONDS):
                break
    finally:
        ray.util.remove_placement_group(demand)


@dataclass(frozen=True)
class Capacity:
    cpus: int
    gpus: int

    @classmethod
    def of_cluster(cls, embedded: bool) -> "Capacity":
        import ray

        now, ceiling = ray.cluster_resources(), cls.of_launcher({} if embedded else _launcher())
        return cls(max(ceiling.cpus, int(now.get("CPU", 0))), max(ceiling.gpus, int(now.get("GPU", 0))))

    @classmethod
    def of_launcher(cls, config: dict) -> "Capacity":
        """The most that the autoscaler may start. A lab's machines declare nothing, and count once they join."""

        def most(resource: str) -> int:
            kinds, limit = config.get("available_node_types", {}), config.get("max_workers", 0)
            each = {name: kind.get("resources", {}).get(resource, 0) for name, kind in kinds.items()}
            workers = [each[name] for name, kind in kinds.items() for _ in range(kind.get("max_workers", 0))]
            return int(each.get(config.get("head_node_type"), 0) + sum(sorted(workers, reverse=True)[:limit]))

        return cls(most("CPU"), most("GPU"))

    def check(self, workers: int, gpus: float | None) -> None:
        if gpus and math.ceil(gpus) * workers > self.gpus:  # the members of a group cannot share a card
            raise UserError(
                f"train.gpus={gpus:g} for {workers} worker(s) asks for more GPUs than there are or can be "
                f"({self.gpus}). Lower it, or leave it out to use what there is."
            )
        if (gpus or 0) > 1:
            raise UserError("train.gpus is one worker's share of a GPU, up to 1. To use several, raise train.workers.")
        if workers > self.cpus:
            raise UserError(f"train.workers={workers} needs as many CPUs, and there are {self.cpus}. Lower it.")

    def share(self, jobs: int, asked: float | None) -> float:
        """Each job's part of a GPU. Ray fills a card before the next, so jobs share only when they outnumber cards."""
        if asked is not None or not self.gpus:
            return asked or 0
        return math.floor(100 / min(MOST_TO_A_CARD, math.ceil(jobs / self.gpus))) / 100

    def slots(self, share: float) -> int:
        """How many jobs of one CPU and this share can run at once."""
        return max(1, min(self.cpus, self.gpus * int(1 / share)) if share else self.cpus)
