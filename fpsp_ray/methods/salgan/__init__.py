"""SalGAN. Here are its settings."""

from fpsp_ray.core.settings import Count, Section


class Salgan(Section):
    encoder: str = "vgg16.tv_in1k"  # a timm name, or `random`
    weights: str | None = None
    steps: Count = 300
