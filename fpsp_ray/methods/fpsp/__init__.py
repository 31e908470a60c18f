"""FPSP: a multi-task CNN, and a blend of similar viewers. Here are its settings."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from fpsp_ray.core.settings import Count, Positive, Section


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
    stop: float = Field(default=1.0, gt=0, le=1)  # the share of the steps after which to stop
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
