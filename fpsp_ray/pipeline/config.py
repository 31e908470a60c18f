"""Every key, with its type and default. Nothing heavy is imported, so a typo is refused at once."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError, create_model, field_validator

from fpsp_ray.core.settings import Count, Positive, Section, Settings
from fpsp_ray.errors import UserError, unknown
from fpsp_ray.methods import DEFAULT_METHOD, DEFAULT_STRATEGY, METHODS, SECTIONS, STRATEGIES

PARAMS = "params."
SPLIT = "split", "seed", "fold", "test.viewers", "test.images", "test.subject"
# What decides the split and the scoring, whatever the method. A run's `usm` control shares these.
SETUP = "protocol", *SPLIT, "metrics", "maps.sigma", "maps.floor", "usm.folder", "scoring.device"
IMAGE_GROUPS = 32  # scores are kept for this many groups of test images
GIVEN: dict[str, Callable[..., Any]] = {}  # functions that were given from Python, by their names as settings
Share = Annotated[float, Field(gt=0, lt=1)]


class Test(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    viewers: Share = 1 / 3
    images: Share = 5 / 16
    subject: str | None = None  # under split=leave-one-out, whose turn it is


class Maps(Section):
    sigma: Positive | None = None  # image pixels; None is the dataset's own
    floor: float = Field(default=0.01, ge=0, lt=1)


class Scoring(Section):
    device: Literal["cpu", "cuda"] = "cpu"  # every core can score, and a card serves only a few workers


class Detector(Section):
    weights: str | None = None  # None is the dataset's own boxes, or else yolo26n.pt
    confidence: float = Field(default=0.25, gt=0, lt=1)


class Features(Section):
    model: str = "densenet201.tv_in1k"  # a timm name, or `colour`, which needs no weights


class Backbone(Section):
    model: str = "vit_small_patch14_dinov2.lvd142m"  # a timm name, or `colour`, which needs no weights


class Readout(Section):
    steps: Count = 600


class Usm(Section):
    folder: str | None = None


class General(Section):
    method: str = DEFAULT_METHOD
    selection: str = DEFAULT_STRATEGY
    shots: int = Field(default=10, ge=0)
    tau: float = Field(default=0.7, ge=0, le=1)
    protocol: Literal["seen", "unseen"] = "seen"
    split: str = "random"  # or `leave-one-out`, or a file
    seed: int = Field(default=0, ge=0, lt=2**32)
    fold: Annotated[int, Field(ge=0)] | None = None  # a validation fold in place of the test split
    draw: int = Field(default=0, ge=0, lt=2**32)  # which draw of `selection=random`
    fit: Literal["own", "other"] = "own"  # `other` scores each viewer with another viewer's fit
    # `all` adds NSS, AUC and IG, on fixations. `scanpath` adds bits, ScanMatch, MultiMatch and SED.
    metrics: Literal["maps", "all", "scanpath"] = "maps"
    folder: str | None = None  # the maps that `method=folder` scores
    # Rounding differs with these two, so they are in keys. Null is what the machine does best.
    device: Literal["cpu", "cuda"] | None = None
    precision: Literal["float32", "bfloat16"] | None = None  # of the frozen networks
    test: Test = Test()
    maps: Maps = Maps()
    scoring: Scoring = Scoring()
    detector: Detector = Detector()
    features: Features = Features()
    backbone: Backbone = Backbone()
    readout: Readout = Readout()
    usm: Usm = Usm()

    @field_validator("method", "selection")
    @classmethod
    def _ours_or_a_function(cls, name: str, info: Any) -> str:
        ours = METHODS if info.field_name == "method" else STRATEGIES
        if ":" in name or name in GIVEN:
            return name
        if name.lower() not in ours:
            raise ValueError(unknown(info.field_name, name, [*ours, "module:function"]))
        return name.lower()

    @field_validator("split")
    @classmethod
    def _a_kind_or_a_file(cls, name: str) -> str:
        kind = name.lower().replace("_", "-").replace(" ", "-")
        return kind if kind in ("random", "leave-one-out") else name


_sections: dict[str, Any] = {name: (section, section()) for name, section in SECTIONS.items()}
Schema = create_model("Schema", __base__=General, **_sections)


def _dotted(checked: Section) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in vars(checked).items():
        if isinstance(value, Section):
            values |= {f"{name}.{key}": inner for key, inner in vars(value).items()}
        else:
            values[name] = value
    return values


def validate(given: Mapping[str, Any]) -> Settings:
    """Every setting: as given, which may be as text, or else its default.

    `params.NAME` passes as it is, to be checked against the function that declares it.
    """
    params = {key: value for key, value in given.items() if key.startswith(PARAMS)}
    nested: dict[str, Any] = {}
    for key, value in given.items():
        if key in DEFAULTS:
            section, _, name = key.rpartition(".")
            (nested.setdefault(section, {}) if section else nested)[name] = (
                str(value) if isinstance(value, Path) else value
            )
        elif key not in params:
            raise UserError(unknown("setting", key, [*DEFAULTS, f"{PARAMS}NAME"]))
    try:
        return Settings(_dotted(Schema.model_validate(nested)) | params)
    except ValidationError as error:
        raise refusal(error) from None


def refusal(error: ValidationError, prefix: str = "") -> UserError:
    problem = error.errors()[0]
    key, cause = prefix + ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ").rstrip(".")
    hint = " A comma separates values, and decimals take a point." if "number" in cause or "than" in cause else ""
    return UserError(f"{key}={problem['input']} is refused. {cause}.{hint}")


DEFAULTS = Settings(_dotted(Schema()))
