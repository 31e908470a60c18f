import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpsp_ray.errors import UserError
from fpsp_ray.experiment.sweepfile import Uniform, read_sweep

CLEAN = "method: fpsp\ntau: [0.6, 0.7]\ntrain:\n  rate: 3e-5\nshots: 10\n"
AXES = {"method": ["fpsp"], "tau": [0.6, 0.7], "train.rate": [3e-5], "shots": [10]}


def axes(tmp_path, content, *overrides):
    (path := tmp_path / "mine.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sweep(str(path), overrides).cases[0].axes


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.upper(),
        "# A title\n---\n" + CLEAN,
        CLEAN.replace("train:\n  rate", "train.rate").replace("3e-5", "'0.00003'"),
        CLEAN.replace("10", "010").replace("0.7]", ".70, 0.7]"),
        CLEAN.replace("10", "10.0"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert axes(tmp_path, content) == AXES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("tua: 0.5", "Did you mean 'tau'"),
        ("train: {step: 5}", "Did you mean 'train.steps'"),
        ("method: fsps", "Unknown method"),
        ("tau: 1.5", "tau=1.5 is refused"),
        ("tau: .nan", "refused"),
        ("tau: 0,7", "decimals take a point"),
        ("tau: [0,6, 0,7]", "decimals take a point"),
        ("tau: [0.6; 0.7]", "A comma separates values"),
        ("shots: 2.5", "shots=2.5"),
        ("tau:", "empty value"),
        ("tau: []", "no value"),
        ("tau: 0.5\nTAU: 0.6", "given twice .*line 2"),
        ("My sweep\ntau: 0.5", "not valid YAML"),
        ("", "expected lines"),
        ("tau: [[0.5]]", "takes a value"),
        ("tau: !!python/object/apply:os.getpid []", "no value"),
        ("tau: uniform(0.9, 0.1)", "lower end first"),
        ("params.rate: loguniform(0, 1)", "above 0"),
        ("tau: uniform(0, 2)", "tau=2.0 is refused"),
        ("tau: [0.5, uniform(0, 1)]", "beside other values"),
        ("a: &a {b: *a}", "not valid YAML"),
        ("search: {trails: 3}", "Did you mean 'search.trials'"),
        ("seed: range(0, 1000)\ndraw: range(0, 1000)", "the limit is 100,000"),
        ("seed: range(0, 1000000000)", "more than 100,000"),
        ("description: é".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        axes(tmp_path, content)


def test_the_command_line_replaces_the_files_values_in_every_case():
    sweep = read_sweep("ablation", ["tau=0.1,0.2", "SEED=[0, 1]", 'detector.weights="a,b.pt"'])
    assert all(case.axes["tau"] == [0.1, 0.2] and case.axes["seed"] == [0, 1] for case in sweep.cases)
    assert sweep.cases[0].axes["detector.weights"] == ["a,b.pt"]
    names = [case.name for case in read_sweep("ablation", ["method=bayes", "bayes.offset=true"]).cases]
    assert names[0] == "bayes" and not {"fpsp", "bayes with no offset"} & set(names)
    assert read_sweep("search", ["search.trials=7"]).search.trials == 7


def test_ranges_and_hyperparameters_read_alike_from_a_file_the_command_line_and_python(tmp_path):
    expected = {"params.Rate": [Uniform(1e-4, 0.1, log=True)], "shots": [1, 10, 20], "params.kind": ["none", None]}
    file = "Params: {Rate: 'LogUniform(1e-4, .1)', kind: [none, null]}\nshots: [1, range(10, 21, 10)]"
    typed = "params.Rate=loguniform(1e-4,0.1)", "shots=1,range(10, 21, 10)", "params.kind=none,null"
    python = expected | {"params.Rate": Uniform(1e-4, 0.1, log=True), "shots": np.array([1, 10, 20])}
    assert axes(tmp_path, file) == read_sweep(None, typed).axes == read_sweep(None, python).axes == expected


@given(st.integers(0, 50), st.integers(1, 50), st.integers(1, 9))
def test_a_range_has_exact_decimals(start, length, step):
    values = read_sweep("tau", [f"tau=range({start / 100},{(start + length) / 100},{step / 100})"]).cases[0].axes["tau"]
    assert values == [hundredths / 100 for hundredths in range(start, start + length, step)]
