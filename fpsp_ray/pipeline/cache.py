"""Stages on disk. Anything here can be rebuilt, so an entry that fails its checksum simply counts as absent."""

import errno
import zlib
from pathlib import Path

import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from fpsp_ray.core.scenes import Tensors
from fpsp_ray.files import new_file


def _checksum(tensors: Tensors) -> str:
    total = 0
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode(), total)
        total = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, total)
    return str(total)


def write_tensors(path: Path, tensors: Tensors) -> None:
    # safetensors refuses views that share memory.
    own = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    own = {name: tensor if len(own) == 1 else tensor.clone() for name, tensor in own.items()}
    with new_file(path) as aside:
        try:
            save_file(own, aside, {"crc32": _checksum(own)})
        except SafetensorError as error:
            raise OSError(errno.ENOSPC if "os error 28" in str(error) else errno.EIO, str(error), str(path)) from error


def read_tensors(path: Path, verify: bool = True) -> Tensors | None:
    """None if the file is missing or damaged."""
    try:
        with safe_open(path, "pt") as file:
            tensors, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
    except (OSError, SafetensorError):
        return None
    return tensors if not verify or (metadata or {}).get("crc32") == _checksum(tensors) else None


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._sound: set[Path] = set()

    def path(self, name: str, key: str) -> Path:
        return self.folder / name / f"{key}.safetensors"

    def read(self, name: str, key: str) -> Tensors | None:
        path = self.path(name, key)
        tensors = read_tensors(path, verify=path not in self._sound)
        (self._sound.discard if tensors is None else self._sound.add)(path)
        return tensors

    def has(self, name: str, key: str) -> bool:
        return self.path(name, key) in self._sound or self.read(name, key) is not None

    def write(self, name: str, key: str, tensors: Tensors) -> None:
        write_tensors(self.path(name, key), tensors)
        self._sound.add(self.path(name, key))

    def lock(self, key: str) -> FileLock:
        """Held by whoever is building `key`, and released by the system if they die."""
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "locks" / key)
