from dataclasses import replace

from fpsp_ray.report.findings import headline
from tests.report import made_up


def test_the_headline_is_plain_text_that_names_its_data():
    outcome = made_up.outcome(made_up.fpsp(0.02))
    assert headline(outcome).startswith("fpsp beats usm: +0.0200 CC")
    assert "toy (simulated data)" in headline(outcome)
    assert headline(replace(outcome, results=outcome.results[:0])).startswith("No run finished")
