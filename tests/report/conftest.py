import sys

import pytest

from fpsp_ray import cli
from fpsp_ray.cli.report import report
from fpsp_ray.report.single import publish
from tests.report.reading import Page


@pytest.fixture
def published(tmp_path):
    return lambda outcome: Page(publish(outcome, tmp_path))


@pytest.fixture
def fpsp_report(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "become_command", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fpsp", *arguments])
        with pytest.raises(SystemExit) as stopped:
            cli.run(report, name="fpsp")
        return stopped.value.code, "".join(capsys.readouterr())

    return run
