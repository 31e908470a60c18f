"""What both launcher files must hold."""

import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.cluster.lab import CHECKOUT


@pytest.fixture(params=["cluster.yaml", "lab.yaml"])
def config(request):
    """With Ray's defaults filled in, since those would install a nightly wheel and open the dashboard."""
    return prepare_config(yaml.safe_load((CHECKOUT / request.param).read_bytes()))


def commands(config):
    return "\n".join(command for key, listed in config.items() if key.endswith("_commands") for command in listed)


def test_ray_accepts_it(config):
    validate_config(config)


def test_it_keeps_none_of_rays_default_commands_and_requires_a_token(config):
    assert not re.search(r"pip install|ray start|0\.0\.0\.0", commands(config))
    assert config["auth_mode"] == "token"


def test_it_sends_all_that_an_install_reads_and_not_the_rest_of_the_checkout(config):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", "nodes", project["project"]["readme"], *wheel["packages"], *wheel["force-include"]}
    assert config["file_mounts"] == {f"~/fpsp-node/{name}": name for name in needed}
    scripts = re.findall(r"~/fpsp-node/(\S+)", commands(config))
    assert [name for name in (*needed, *scripts) if not (CHECKOUT / name).exists()] == []


def test_every_dependency_is_pinned_to_a_version_that_the_project_allows():
    lines = (CHECKOUT / "nodes/constraints.txt").read_text().splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): version for name, version in pairs}
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["aws"]):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier, wanted
