"""What a sweep would find on a cluster: the nodes, their software and their GPUs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fpsp_ray.cluster.capacity import Capacity, absent_nodes
from fpsp_ray.cluster.start import connected
from fpsp_ray.console import out

PACKAGES = "ray", "torch", "torchvision", "numpy", "pyarrow", "pydantic", "timm", "ultralytics-opencv-headless"
PATIENCE_SECONDS = 90


def _probe() -> Callable[[str | None, float], dict[str, Any]]:
    packages = PACKAGES

    def probe(code: str | None, gpus: float) -> dict[str, Any]:
        """Travels by value, so that a node with other code can still answer."""
        import hashlib
        import platform
        from importlib import metadata, util
        from pathlib import Path

        versions = {"python": platform.python_version(), "fpsp_ray": "missing"}
        if spec := util.find_spec("fpsp_ray"):  # a checkout's code changes while its version stays
            sources = sorted(Path(spec.origin or "").parent.rglob("*.py"))
            versions["fpsp_ray"] = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:8]
        for name in packages:
            versions[name] = next((found.version for found in metadata.distributions(name=name)), "missing")
        if versions["fpsp_ray"] != code:  # the test of the cards is ours, and other code may lack it
            return {"versions": versions}
        from fpsp_ray.cluster.start import counted_gpus

        if not (counted := gpus or counted_gpus()):  # a node with cards that cannot compute joins without them
            return {"versions": versions}
        from torch import cuda

        from fpsp_ray.core.devices import usable_gpus

        cards = [cuda.get_device_name(card) for card in range(cuda.device_count())] if usable_gpus() else []
        return {"versions": versions, "cards": cards, "counted": counted, "usable": usable_gpus()}

    return probe


def node_faults(name: str, found: Mapping[str, Any], ours: Mapping[str, str]) -> Iterator[str]:
    for package, version in found["versions"].items():
        if version != ours[package]:
            yield f"{name} has {package} {version}, and this machine has {ours[package]}. Run `ray up` again."
    if found.get("usable", 0) < found.get("counted", 0):
        yield (
            f"{name} has {found['counted']:g} GPU(s), and torch can use {found['usable']}. "
            "Update its NVIDIA driver, or set train.gpus=0."
        )


def cluster_faults(address: str | None) -> Iterator[str]:
    """Prints what it finds. The embedded Ray leaves out an unusable card, with a note, so that is no fault."""
    with connected(address):
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = sorted((node for node in ray.nodes() if node["Alive"]), key=lambda node: node["NodeManagerAddress"])
        ours = _probe()(None, 0)["versions"]
        task = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_probe())
        calls = [
            task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
                ours["fpsp_ray"], node["Resources"].get("GPU", 0)
            )
            for node in nodes
        ]
        most = Capacity.of_cluster(embedded=not address)
        out.print(f"  {len(nodes)} node(s) now; at most {most.cpus} CPU(s) and {most.gpus} GPU(s)")
        ray.wait(calls, num_returns=len(calls), timeout=PATIENCE_SECONDS)
        for node, call in zip(nodes, calls, strict=True):
            name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
            cpus, gpus = (node["Resources"].get(kind, 0) for kind in ("CPU", "GPU"))
            out.print(f"  {name}: {cpus:g} CPU(s), {gpus:g} GPU(s)")
            try:
                found = ray.get(call, timeout=0)
            except ray.exceptions.RayError as error:
                yield f"{name} did not run a task: {error}"
                continue
            for line in (*found.get("cards", ()), ", ".join(map(" ".join, found["versions"].items()))):
                out.print(f"    {line}")
            yield from node_faults(name, found, ours)
        if address and (absent := absent_nodes()):
            yield absent
