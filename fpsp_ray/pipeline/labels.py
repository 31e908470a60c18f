"""Settings in words."""

from collections.abc import Mapping
from typing import Any


def spelt(value: Any) -> str:
    """As it is typed on the command line."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def label_of(settings: Mapping[str, Any]) -> str:
    """Such as `fpsp ais shots=10 tau=0.7`."""
    bare = "method", "selection"
    return " ".join(spelt(value) if key in bare else f"{key}={spelt(value)}" for key, value in settings.items())


def split_name(settings: Mapping[str, Any]) -> str:
    """Such as `seed 0`, or under leave-one-out `seed 0 without viewer 3`."""
    name = f"seed {settings.get('seed')}"
    return f"{name} without viewer {settings['test.subject']}" if settings.get("test.subject") else name


def plain(value: Any) -> Any:
    """As JSON and a table can hold it. A hyperparameter may be anything."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    return getattr(value, "__name__", None) or str(getattr(value, "value", value))
