"""What a sweep would find: the nodes and their software, the weights, and MLflow."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pooch
from huggingface_hub import try_to_load_from_cache

from fpsp_ray.cluster.capacity import Capacity, absent_nodes
from fpsp_ray.cluster.start import connected
from fpsp_ray.console import out
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.tracking.server import is_embedded, open_client, shown_uri
from fpsp_ray.vision.detector import DEFAULT_WEIGHTS

PACKAGES = "ray", "torch", "torchvision", "numpy", "pyarrow", "pydantic", "timm", "ultralytics-opencv-headless"
PATIENCE_SECONDS = 90


def examine(address: str | None, workdir: Path) -> bool:
    """Prints what it finds, and gives whether all is well."""
    faults: list[str] = []
    parts: dict[str, Callable[[], None]] = {
        "Ray": lambda: faults.extend(_cluster(address)),
        "Weights": _weights,
        "MLflow": lambda: _mlflow(workdir),
    }
    for title, part in parts.items():
        out.print(title, style="bold")
        try:
            part()
        except UserError as error:
            out.print("  no answer")
            faults.append(str(error))
    out.print()
    for fault in faults:
        out.print(f"Fault: {fault}", style="red")
    if not faults:
        out.print("Nothing is wrong.")
    return not faults


def _probe() -> Callable[[float], dict[str, Any]]:
    packages = PACKAGES

    def probe(gpus: float) -> dict[str, Any]:  # travels by value, so that a node with other code can still answer
        import hashlib
        import os
        import platform
        from importlib import metadata, util
        from pathlib import Path

        versions = {"python": platform.python_version(), "fpsp_ray": "missing"}
        if spec := util.find_spec("fpsp_ray"):  # a checkout's code changes while its version stays
            sources = sorted(Path(spec.origin or "").parent.rglob("*.py"))
            versions["fpsp_ray"] = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:8]
        for name in packages:
            versions[name] = next((found.version for found in metadata.distributions(name=name)), "missing")
        if not gpus:
            return {"versions": versions, "cards": []}
        # Ray may hide the cards from a task that reserves none, and reserving one would wait behind a sweep.
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        from torch import cuda

        cards = range(cuda.device_count() if cuda.is_available() else 0)
        return {"versions": versions, "cards": [cuda.get_device_name(card) for card in cards]}

    return probe


def node_faults(name: str, gpus: float, found: Mapping[str, Any], ours: Mapping[str, str]) -> Iterator[str]:
    for package, version in found["versions"].items():
        if version != ours[package]:
            yield f"{name} has {package} {version}, and this machine has {ours[package]}. Run `ray up` again."
    if len(found["cards"]) < gpus:
        yield (
            f"{name} has {gpus:g} GPU(s), and torch can use {len(found['cards'])}. "
            "Update its NVIDIA driver, or set train.gpus=0."
        )


def _cluster(address: str | None) -> Iterator[str]:
    """Yields the faults."""
    with connected(address):
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = sorted((node for node in ray.nodes() if node["Alive"]), key=lambda node: node["NodeManagerAddress"])
        task = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_probe())
        calls = [
            task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
                node["Resources"].get("GPU", 0)
            )
            for node in nodes
        ]
        ours, most = _probe()(0)["versions"], Capacity.of_cluster(embedded=not address)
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
            for line in (*found["cards"], ", ".join(map(" ".join, found["versions"].items()))):
                out.print(f"    {line}")
            yield from node_faults(name, gpus, found, ours)
        if address and (absent := absent_nodes()):
            yield absent


def _weights() -> None:
    """Only this machine needs them, since they travel to the workers. An absent file is no fault."""
    present = {("detector.weights", DEFAULT_WEIGHTS): (pooch.os_cache("fpsp_ray") / DEFAULT_WEIGHTS).is_file()}
    for key in ("features.model", "backbone.model", "salgan.encoder"):
        cached = try_to_load_from_cache(f"timm/{DEFAULTS[key]}", "model.safetensors")
        present[key, DEFAULTS[key]] = isinstance(cached, str)
    for (key, name), here in present.items():
        out.print(f"  {key}={name}: {'present' if here else 'absent; downloaded when first needed'}")


def _mlflow(workdir: Path) -> None:
    exists = is_embedded() and (workdir / "mlflow.db").exists()
    with tempfile.TemporaryDirectory() as aside:  # looking must not make a workdir
        open_client(workdir if exists else Path(aside))
    if is_embedded() and not exists:
        out.print(f"  answers from a trial database; the first sweep will create {workdir / 'mlflow.db'}")
    else:
        out.print(f"  answers at {shown_uri(workdir)}")
