"""Every setting of a run: one frozen model per stage. It imports nothing heavy, so a typo is refused at once."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from fpsp_ray.errors import UserError, unknown

METHODS = {
    "usm": "fpsp_ray.core.universal:usm",
    "uniform": "fpsp_ray.core.blend:uniform",
    "fpsp": "fpsp_ray.core.blend:fpsp",
    "bayes": "fpsp_ray.core.bayes:bayes",
    "center": "fpsp_ray.core.universal:center",
    "itti": "fpsp_ray.vision.classic:itti",
    "gbvs": "fpsp_ray.vision.classic:gbvs",
    "signature": "fpsp_ray.vision.classic:signature",
    "salgan": "fpsp_ray.vision.salgan:salgan",
    "folder": "fpsp_ray.core.universal:folder",
    "baseline1": "fpsp_ray.core.transfer:baseline1",
    "baseline2": "fpsp_ray.core.transfer:baseline2",
}
STRATEGIES = {
    "ais": "fpsp_ray.core.selection:ais",
    "isvf": "fpsp_ray.core.selection:isvf",
    "ispsm": "fpsp_ray.core.selection:ispsm",
    "random": "fpsp_ray.core.selection:random",
    "informative": "fpsp_ray.core.informative:informative",
}
FOLDS = 5

Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Maps(Section):
    sigma: Positive | None = None  # image pixels; None is the dataset's own
    floor: float = Field(default=0.01, ge=0, lt=1)


class Network(Section):
    width: int = Field(default=16, ge=1, le=512)
    decoder_width: int = Field(default=8, ge=1, le=128)
    deep_supervision: bool = True
    residual: bool = True
    image: bool = True


class Train(Section):
    recipe: Literal["adam", "paper"] = "adam"
    steps: int = Field(default=400, ge=1, le=10_000_000)
    batch: int = Field(default=9, ge=1, le=4096)
    rate: Positive = 0.005
    stop: float = Field(
        default=1, gt=0, le=1
    )  # the share of the steps after which to stop; a search looks at this early
    workers: Count = 1
    gpus: Annotated[float, Field(ge=0)] | None = None  # per worker; None takes a share of a GPU if there is one

    @model_validator(mode="before")
    @classmethod
    def _fill_in_the_recipe(cls, given: Any) -> Any:
        paper = isinstance(given, dict) and given.get("recipe") == "paper"
        return {"steps": 1000, "rate": 3e-5} | given if paper else given


class Blend(Section):
    maps: Literal["predicted", "recorded"] = "predicted"
    weights: Literal["beta", "equal"] = "beta"
    nearest: Count | None = None  # blend at most this many of the most similar viewers; not in the paper


class Bayes(Section):
    """Which groups of terms describe a viewer."""

    shape: bool = True
    offset: bool = True
    space: bool = True
    pool: bool = True
    meaning: bool = True


class Detector(Section):
    weights: str | None = None  # None is the dataset's own boxes, or else yolo26n.pt
    confidence: float = Field(default=0.25, gt=0, lt=1)


class Features(Section):
    model: str = "densenet201.tv_in1k"  # a timm name, or `colour`, which needs no weights


class Backbone(Section):
    model: str = "vit_small_patch14_dinov2.lvd142m"  # a timm name, or `colour`, which needs no weights


class Readout(Section):
    steps: Count = 600


class Salgan(Section):
    encoder: str = "vgg16.tv_in1k"  # a timm name, or `random`
    weights: str | None = None
    steps: Count = 300


class Usm(Section):
    folder: str | None = None


class Settings(Section):
    """One run: a configuration at one seed."""

    method: str = "fpsp"
    selection: str = "ais"
    shots: int = Field(default=10, ge=0)
    tau: float = Field(default=0.7, ge=0, le=1)
    protocol: Literal["seen", "unseen"] = "seen"
    seed: int = Field(default=0, ge=0, lt=2**32)
    fold: Annotated[int, Field(ge=0, lt=FOLDS)] | None = None  # a validation fold in place of the test split
    draw: int = Field(default=0, ge=0, lt=2**32)  # which draw of `selection=random`
    fit: Literal["own", "other"] = "own"  # `other` scores each viewer with another viewer's fit
    metrics: Literal["maps", "all"] = "maps"  # `all` adds NSS, AUC and IG, on fixations
    folder: str | None = None  # the maps that `method=folder` scores
    maps: Maps = Maps()
    network: Network = Network()
    train: Train = Train()
    blend: Blend = Blend()
    bayes: Bayes = Bayes()
    detector: Detector = Detector()
    features: Features = Features()
    backbone: Backbone = Backbone()
    readout: Readout = Readout()
    salgan: Salgan = Salgan()
    usm: Usm = Usm()

    @field_validator("method", "selection")
    @classmethod
    def _ours_or_a_function(cls, name: str, info: Any) -> str:
        ours = METHODS if info.field_name == "method" else STRATEGIES
        if ":" in name:
            return name
        if name.lower() not in ours:
            raise ValueError(unknown(info.field_name, name, [*ours, "module:function"]))
        return name.lower()


def flatten(settings: Settings) -> dict[str, Any]:
    """Settings by dotted key."""
    flat: dict[str, Any] = {}
    for name, value in settings:
        flat |= {f"{name}.{key}": inner for key, inner in value} if isinstance(value, Section) else {name: value}
    return flat


def validate(flat: Mapping[str, Any]) -> Settings:
    """The inverse of `flatten`. Values may be text, and missing keys take their defaults."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        if key not in DEFAULTS:
            raise UserError(unknown("setting", key, DEFAULTS))
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        raise refusal(error) from None


def refusal(error: ValidationError, prefix: str = "") -> UserError:
    problem = error.errors()[0]
    key, cause = prefix + ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ").rstrip(".")
    hint = " A comma separates values, and decimals take a point." if "number" in cause or "than" in cause else ""
    return UserError(f"{key}={problem['input']} is refused. {cause}.{hint}")


DEFAULTS = flatten(Settings())
