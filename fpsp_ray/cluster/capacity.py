"""What a cluster has or can grow to, and how work is placed on it. Ray waits for ever on a request beyond that."""

import math
from dataclasses import dataclass
from pathlib import Path

import yaml

from fpsp_ray.errors import UserError

MOST_TO_A_CARD = 4


@dataclass(frozen=True)
class Capacity:
    cpus: int
    gpus: int

    @classmethod
    def of_cluster(cls, embedded: bool) -> "Capacity":
        import ray

        now, launched = ray.cluster_resources(), Path.home() / "ray_bootstrap_config.yaml"
        ceiling = cls.of_launcher({} if embedded or not launched.is_file() else yaml.safe_load(launched.read_bytes()))
        return cls(max(ceiling.cpus, int(now.get("CPU", 0))), max(ceiling.gpus, int(now.get("GPU", 0))))

    @classmethod
    def of_launcher(cls, config: dict) -> "Capacity":
        """The most that the autoscaler may start, from the file that `ray up` leaves on the head."""

        def most(resource: str) -> int:
            kinds, limit = config.get("available_node_types", {}), config.get("max_workers", 0)
            each = {name: kind.get("resources", {}).get(resource, 0) for name, kind in kinds.items()}
            workers = [each[name] for name, kind in kinds.items() for _ in range(kind.get("max_workers", 0))]
            return int(each.get(config.get("head_node_type"), 0) + sum(sorted(workers, reverse=True)[:limit]))

        return cls(most("CPU"), most("GPU"))

    def check(self, workers: int, gpus: float | None) -> None:
        if (gpus or 0) * workers > self.gpus:
            raise UserError(
                f"train.gpus={gpus:g} for {workers} worker(s) asks for more GPUs than there are or can be "
                f"({self.gpus}). Lower it, or leave it out to use what there is."
            )
        if (gpus or 0) > 1:
            raise UserError("train.gpus is one worker's share of a GPU, up to 1. To use several, raise train.workers.")
        if workers > self.cpus:
            raise UserError(f"train.workers={workers} needs as many CPUs, and there are {self.cpus}. Lower it.")

    def share(self, jobs: int, asked: float | None) -> float:
        """Each job's part of a GPU. Ray fills one card before the next, so jobs share only when they outnumber cards."""
        if asked is not None or not self.gpus:
            return asked or 0
        return math.floor(100 / min(MOST_TO_A_CARD, math.ceil(jobs / self.gpus))) / 100

    def slots(self, share: float) -> int:
        """How many jobs of one CPU and this share can run at once."""
        return max(1, min(self.cpus, self.gpus * int(1 / share)) if share else self.cpus)
