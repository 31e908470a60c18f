"""What this machine can compute on, and how to get the same numbers from it twice."""

import ctypes
import platform
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import threadpool_limits


@cache
def usable_gpus() -> int:
    """The cards on which torch can compute, as `cuda`.

    Ray counts more: Apple Silicon, AMD cards without torch's ROCm build, and NVIDIA cards or drivers that are too old.
    """
    with warnings.catch_warnings(action="ignore"):
        cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
        return sum(_computes(torch.device("cuda", card)) for card in range(cards))


def _computes(device: torch.device) -> bool:
    """Tries torch's own kernels, its matrix library and its convolution library, which drop old cards separately."""
    try:
        ones = torch.ones(1, 1, 2, 2, device=device)
        return torch.nn.functional.conv2d(ones @ ones, ones).item() == 8
    except Exception:  # the driver, the libraries and torch share no base class
        return False


def best_precision(device: str) -> str:
    """For the frozen networks: bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device == "cpu":
        features = torch.cpu.get_capabilities()
        native = features.get("avx512_bf16") or features.get("amx_bf16")
    else:
        native = usable_gpus() and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if native else "float32"


def release_memory() -> None:
    """glibc keeps the holes that large tensors leave between small ones, and they add up to gigabytes."""
    if platform.system() == "Linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """One thread, and on CUDA deterministic algorithms in full float32. Everything is put back on exit.

    An operation with no deterministic version still runs, and torch warns of it.
    """
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        if device.type == "cuda":
            cudnn: Any = torch.backends.cudnn
            stack.enter_context(_deterministic())
            stack.enter_context(_changed(cudnn, "benchmark", False))
            stack.enter_context(_changed(torch.utils.deterministic, "fill_uninitialized_memory", False))
            stack.enter_context(_without_tf32(torch.backends.cuda.matmul, torch.backends.cuda.matmul))
            stack.enter_context(_without_tf32(cudnn, cudnn.conv))
        yield


@contextmanager
def _deterministic() -> Iterator[None]:
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(before or "warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


@contextmanager
def _changed(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def _without_tf32(library: Any, operation: Any) -> Iterator[None]:
    """Torch has two switches. Only `fp32_precision` can always be read, and only `allow_tf32` sets both."""
    before = operation.fp32_precision
    library.allow_tf32 = False
    operation.fp32_precision = "ieee"
    try:
        yield
    finally:
        library.allow_tf32 = before == "tf32"
        operation.fp32_precision = before
