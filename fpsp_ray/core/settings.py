"""Settings as every function sees them. Nothing heavy is imported, so a typo is refused at once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from fpsp_ray.errors import UserError

Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]


class Section(BaseModel):
    """The types and defaults of some keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Settings(Mapping[str, Any]):
    """Values by dotted key: `settings["train.rate"]`, or `settings.train.rate`.

    A function gets only the settings that it declares, because only those are in the key of its results.
    """

    def __init__(self, values: Mapping[str, Any], section: str = "") -> None:
        self._values, self._section = dict(values), section

    def __getitem__(self, key: str) -> Any:
        if key not in self._values:
            raise Undeclared(self._section + key)
        return self._values[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        prefix = f"{name}."
        inner = {key.removeprefix(prefix): value for key, value in self._values.items() if key.startswith(prefix)}
        found = Settings(inner, self._section + prefix) if inner else self[name]
        vars(self)[name] = found
        return found

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(tuple(self._values.items()))

    def __or__(self, changes: Mapping[str, Any]) -> "Settings":
        return Settings({**self._values, **changes})

    def __repr__(self) -> str:
        return f"Settings({', '.join(f'{self._section}{key}={value!r}' for key, value in self._values.items())})"

    def only(self, keys: Iterable[str]) -> "Settings":
        return Settings({key: self._values[key] for key in keys})


class Undeclared(UserError):
    def __str__(self) -> str:
        (key,) = self.args
        if key.partition(".")[0] == "params":
            return "A hyperparameter is not read from `settings`. Make it a keyword-only argument: `*, name: int = 1`."
        return f'This function reads the setting {key}, and does not declare it. Add reads=("{key}",) to its decorator.'
