"""How our loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(*freedoms: str) -> Callable[[Callable[..., Any]], Any]:
    """`freedoms` are LLVM's. Only `nnan` lets it assume that no number is NaN."""

    def decorate(function: Callable[..., Any]) -> Any:
        options: dict[str, Any] = {"fastmath": set(freedoms), "error_model": "numpy", "nogil": True}
        try:
            return numba.njit(function, cache=True, **options)
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            return numba.njit(function, **options)

    return decorate
