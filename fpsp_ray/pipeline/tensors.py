"""Tensors in a file, with a checksum."""

import errno
import zlib
from pathlib import Path

import torch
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
