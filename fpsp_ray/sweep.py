"""`python -m fpsp_ray.sweep NAME`, the same as `fpsp sweep NAME`."""

from fpsp_ray.cli import run
from fpsp_ray.cli.sweeping import sweep

if __name__ == "__main__":
    run(sweep, name="python -m fpsp_ray.sweep")
