"""One pass of a Ray Dataset over the images, for all the models that have yet to read them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
import ray.data
from safetensors.torch import load, save

from fpsp_ray.cluster.sharing import ship
from fpsp_ray.cluster.workers import RETRIES, worker_device
from fpsp_ray.console import progress
from fpsp_ray.core.declarations import Reader
from fpsp_ray.core.devices import repeatable
from fpsp_ray.data.images import read_image
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.stages import ImagePass

BLOCK_IMAGES = 16


class ImageWorker:
    """From blocks of (path, file, keys), with a key or None for each reader, to rows of (name, key, result)."""

    def __init__(self, names: list[str], readers: list[ray.ObjectRef], blocks: list[ray.ObjectRef]) -> None:
        self.device, self.blocks = worker_device(), blocks
        self.readers: list[tuple[str, Reader]] = list(zip(names, ray.get(readers), strict=True))

    def __call__(self, numbers: pa.Table) -> pa.Table:
        rows = [row for number in numbers["item"].to_pylist() for row in ray.get(self.blocks[number])]
        try:
            with repeatable(self.device):
                return pa.Table.from_pylist(list(self._read(rows)))
        except UserError as error:  # as a row, since Ray Data would bury it in tracebacks
            return pa.Table.from_pylist([{"name": "", "key": str(error), "result": b""}])

    def _read(self, rows: list[dict]) -> Iterator[dict]:
        for row in rows:
            try:
                row["image"] = read_image(row["file"])
            except UserError as error:
                raise UserError(f"{row['path']}: {error}") from error
        for i, (name, reader) in enumerate(self.readers):
            if wanted := [row for row in rows if row["keys"][i]]:
                for row, result in zip(wanted, reader([row["image"] for row in wanted], self.device), strict=True):
                    yield {"name": name, "key": row["keys"][i], "result": save({name: result.cpu().contiguous()})}


def read_images(
    stages: Sequence[ImagePass], cache: Cache, workers: int, gpus: float, meanwhile: Callable[[], None]
) -> None:
    with ExitStack() as locks:
        for name in sorted({stage.name for stage in stages}):
            locks.enter_context(cache.lock(name))
        models = {(stage.name, stage.settings): stage for stage in stages}
        wanted: dict[Path, dict[tuple, str]] = {}
        for stage in stages:
            for key, path in stage.files.items():
                if not cache.holds(stage.name, key):
                    wanted.setdefault(path, {})[stage.name, stage.settings] = key
        if not wanted:
            return
        paths = list(wanted)
        rows = ({"path": str(p), "file": p.read_bytes(), "keys": [wanted[p].get(m) for m in models]} for p in paths)
        # The files wait in the object store, which can spill to disk, and the dataset holds their blocks' numbers.
        blocks = [ray.put(list(islice(rows, BLOCK_IMAGES))) for _ in paths[::BLOCK_IMAGES]]
        for stage in stages:
            ship(stage.function)
        names = [name for name, _ in models]
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        # The actors decode the files themselves: a reading stage of its own would starve behind them.
        numbers = ray.data.from_items(list(range(len(blocks))), override_num_blocks=len(blocks))
        results: Any = numbers.map_batches(
            ImageWorker,
            fn_constructor_args=(names, [ray.put(cache.reader(stage)) for stage in models.values()], blocks),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=min(workers, len(blocks)), max_size=workers),
            num_cpus=1,
            num_gpus=gpus,
            max_task_retries=RETRIES,  # by default, an image that kills its worker is tried for ever
        )
        title = f"Reading {len(paths):,} images ({', '.join(dict.fromkeys(names))})"
        with progress(title, sum(map(len, wanted.values()))) as advance:
            for block in results.iter_batches(batch_size=None, batch_format="pyarrow"):
                meanwhile()
                for row in block.to_pylist():
                    if not row["name"]:
                        raise UserError(row["key"])
                    cache.write(row["name"], row["key"], load(row["result"]))
                    advance(1)
