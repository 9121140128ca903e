"""`zoo bisect`."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from checkpoints.progress import silent
from tests.indexes import write_wheel
from tests.own_models import save_export
from tests.serving.models import write_double
from tests.support import refusal, zoo_json
from zoo.jobs.bisect.candidates import list_candidates
from zoo.jobs.bisect.search import narrow
from zoo.jobs.bisect.trials import status_of
from zoo.jobs.upgrade.findings import Finding

NO_PREDICTOR = """
def create_predictor(config):
    raise RuntimeError("<b>planted</b>")

paddle.inference.create_predictor = create_predictor
"""


@given(st.integers(2, 300), st.data())
def test_the_search_brackets_the_fault_as_closely_as_can_be(count, data):
    fault = data.draw(st.integers(1, count - 1))
    broken = data.draw(st.sets(st.integers(fault - 4, fault + 4) | st.integers(0, count))) - {0, count - 1}
    tried = []

    def judge(place):
        tried.append(place)
        if place in broken:
            return "inconclusive"
        return "go" if place < fault else "no-go"

    sound = set(range(count)) - broken
    last_good = max(place for place in sound if place < fault)
    first_bad = min(place for place in sound if place >= fault)
    assert narrow(count, judge) == (last_good, first_bad)
    assert len(tried) == len(set(tried) - {0, count - 1})
    assert broken or len(tried) <= math.ceil(math.log2(count - 1))


def test_a_run_of_broken_nightlies_is_jumped_over():
    tried = []

    def judge(place):
        tried.append(place)
        if 80 < place < 120:
            return "inconclusive"
        return "go" if place < 170 else "no-go"

    assert narrow(200, judge) == (169, 170)
    assert len(tried) < 12


def test_only_the_failure_that_is_sought_makes_a_version_bad():
    findings = [Finding("speed", "go", ""), Finding("memory", "no-go", "")]
    assert status_of({"speed"}, findings) == "go"
    assert status_of({"speed", "memory"}, findings) == "no-go"
    assert status_of({"same logits"}, [Finding("loads and runs", "no-go", "")]) == "inconclusive"
    assert status_of({"loads and runs"}, [Finding("same logits", "go", "")]) == "go"


@pytest.fixture
def wheels(monkeypatch, tmp_path):
    """Releases and a nightly, with no other index."""
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("UV_DEFAULT_INDEX", (tmp_path / "empty").as_uri())
    for version in ("90.0.0", "90.1.0", "90.1.1", "90.2.0.dev1", "90.2.0.dev2", "90.2.0"):
        write_wheel(tmp_path / "wheels", version)
        write_wheel(tmp_path / "wheels", version, name="paddlepaddle-gpu")
    return "wheels"


def test_the_versions_that_are_searched(wheels):
    def listed(good, bad, prereleases=False, device="cpu"):
        ends = [zoo.Stack(end, index=wheels).on(device) for end in (good, bad)]
        return [candidate.stack.paddle for candidate in list_candidates(*ends, prereleases, silent)]

    assert listed("90.0.0", "90.2") == ["90.0.0", "90.1.0", "90.1.1", "90.2.0"]
    assert listed("90.1", "90.2.0", prereleases=True) == ["90.1.1", "90.2.0.dev1", "90.2.0.dev2", "90.2.0"]
    assert listed("90.1", "90.2.0.dev2") == ["90.1.1", "90.2.0.dev1", "90.2.0.dev2"]
    assert listed("90.0.0", "90.1.1", device="gpu")[1] == "paddlepaddle-gpu==90.1.0"
    assert listed("wheels/paddlepaddle-90.1.0-py3-none-any.whl", "90.2.0")[1:] == ["90.1.1", "90.2.0"]


@pytest.mark.parametrize(
    ("good", "bad", "only", "message"),
    [
        ("90.2.0", "90.1.0", None, "90.2.0 is not older than 90.1.0"),
        ("90.1", "90.1.1", None, "90.1.1 is not older than 90.1.1"),
        ("90.0.0", "90.7.0", None, "no index has a wheel of paddlepaddle==90.7.0"),
        ("90.0.0", "paddlepaddle-gpu==90.2.0", None, "two versions of one build"),
        ("90.0.0", "90.2.0", ["ops"], "never fails"),
        ("90.0.0", "90.2.0", ["models"], "models needs --model"),
        ("90.0.0", "90.2.0", ["colour"], "unknown part colour"),
    ],
)
def test_refusals(wheels, good, bad, only, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.bisect(zoo.Stack(good, index=wheels), zoo.Stack(bad, index=wheels), only=only)


def test_the_command_refuses_in_one_line(wheels):
    assert "GOOD must be older than BAD" in refusal("bisect", "90.0.0", "current", "--index", wheels)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A folder of wheels and a model. Some of the versions break the model, and some are of no use at all."""
    folder = tmp_path_factory.mktemp("history")
    wheels = folder / "wheels"
    write_wheel(wheels, "90.0.0")
    write_wheel(wheels, "90.1.0")
    write_wheel(wheels, "90.2.0", needs="numpy<0")
    write_wheel(wheels, "90.3.0", fault="raise ImportError('a library is missing')")
    write_wheel(wheels, "90.4.0", fault=NO_PREDICTOR)
    write_wheel(wheels, "90.5.0", fault=NO_PREDICTOR)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(folder / "cache"))
        yield wheels, write_double(folder / "double")


@pytest.mark.slow
def test_versions_that_are_stepped_over_leave_a_range(history):
    wheels, model = history
    result = zoo_json("bisect", "90.1.0", "90.4.0", "--index", wheels, "--model", model, code=3)
    assert (result["verdict"], result["first_bad"], result["last_good"]) == ("inconclusive", None, "90.1.0")
    assert result["suspects"] == ["90.2.0", "90.3.0", "90.4.0"]
    reasons = {step["version"]: step["reason"] for step in result["steps"]}
    assert reasons["90.2.0"].startswith("cannot install Paddle 90.2.0")
    assert "does not start" in reasons["90.3.0"]
    assert "&lt;b&gt;planted" in Path(result["folder"], "report.html").read_text()


@pytest.mark.slow
def test_no_version_is_blamed_where_bad_is_good_or_good_is_bad(history):
    wheels, model = history

    def bisect(good, bad):
        result = zoo.bisect(zoo.Stack(good, index=str(wheels)), zoo.Stack(bad, index=str(wheels)), models=[model])
        assert result.first_bad is None
        return result

    assert bisect("90.0.0", "90.1.0").verdict == "go"
    both_bad = bisect("90.4.0", "90.5.0")
    assert both_bad.verdict == "inconclusive"
    assert both_bad.reason.startswith("90.4.0 does not pass either")


@pytest.mark.slow
def test_the_first_bad_version_is_named_on_the_given_inputs(history, tmp_path, paddle):
    wheels, _ = history
    model = save_export(paddle.nn.Linear(5, 3), "linear", (-1, -1))  # generated inputs would be too wide for it
    np.save("given.npy", np.ones((2, 5)))
    for version in ("90.1.0", "90.4.0", "90.5.0"):
        (tmp_path / f"paddlepaddle-{version}-py3-none-any.whl").symlink_to(next(wheels.glob(f"*-{version}-*")))
    arguments = ["--index", tmp_path, "--model", model, "--inputs", "given.npy"]
    result = zoo_json("bisect", "90.1.0", "90.5.0", *arguments, code=1)
    assert (result["verdict"], result["first_bad"], result["last_good"]) == ("no-go", "90.4.0", "90.1.0")
    assert [step["version"] for step in result["steps"]] == ["90.5.0", "90.1.0", "90.4.0"]
