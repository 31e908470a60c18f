import os
from functools import partial

import pytest

from fpsp_ray.errors import UserError
from fpsp_ray.experiment.process import in_own_process


def test_a_call_gives_its_result_and_its_output_from_another_process(capsys):
    assert in_own_process(lambda: print("τ") or os.getppid()) == os.getpid()
    assert capsys.readouterr().out == "τ\n"


def test_a_script_that_starts_itself_again_is_refused():
    with pytest.raises(UserError, match="__main__"):
        in_own_process(partial(in_own_process, os.getpid))
