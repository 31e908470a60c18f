"""The one exception that users are meant to read."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A user's mistake. The message names the cause and the remedy; commands print it and exit 2."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """The message for a name that is not among `valid`."""
    names = list(valid)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}."
