"""The backend's logic, without a server."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkpoints.errors import ZooError
from serving.model import Refusal
from serving.options import read_options
from serving.repository import read_config, write_config
from tests.serving.models import (
    SAME_NET_OUTPUT,
    SHORTEST,
    copy_model,
    load,
    same_net_input,
    write_double,
    write_model,
    write_upsampling,
)
from tests.support import OLD_PADDLE, zoo_json

pytestmark = pytest.mark.oldest
M = Path("m")


def accelerator(side, name, **parameters):
    pairs = " ".join(f'parameters {{ key: "{key}" value: "{value}" }}' for key, value in parameters.items())
    return f'{side}_execution_accelerator {{ name: "{name}" {pairs} }}'


def optimization(*accelerators):
    return f"{SHORTEST}optimization {{ execution_accelerators {{ {' '.join(accelerators)} }} }}"


@pytest.mark.parametrize("version", ["1.8.5", "2.6.2", "3.0.0", "3.3.1"])
@pytest.mark.parametrize("name", ["save_infer_model/scale_0.tmp_0", "fetch_name_0"])
def test_an_outputs_name_survives_a_re_export(data, version, name):
    config = f'{SHORTEST}output {{ name: "{name}" }}'
    folder = copy_model(data / f"paddle-files/same-net/{version}/inference", M, config)
    if OLD_PADDLE and version.startswith("3"):
        with pytest.raises(ZooError, match=r"is a PIR program, which Paddle 2\.6\.2 cannot read"):
            load(folder)
        return
    model = load(folder)
    np.testing.assert_allclose(
        model.answer([{model.inputs[0].name: same_net_input()}])[0][name][0], SAME_NET_OUTPUT, 1e-5
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (SHORTEST + 'input { name: "y" }', "has no input 'y': it has x"),
        (SHORTEST + 'output { name: "logit" }', "has no output 'logit'"),
        (SHORTEST + 'input { name: "x" data_type: TYPE_INT32 }', "TYPE_INT32 in the configuration, and TYPE_FP32"),
        (SHORTEST + 'output { name: "fetch_name_0" data_type: TYPE_INT32 }', "TYPE_INT32 .* comes out TYPE_FP32"),
        (SHORTEST + 'parameters { key: "device" value { string_value: "npu:0" } }', "npu:0 (is missing|needs Paddle)"),
        (optimization(accelerator("cpu", "openvino")), "unknown CPU accelerator 'openvino'"),
        (optimization(accelerator("cpu", "mkldnn", cpu_threads="many")), "cpu_threads must be a whole number"),
        (
            optimization(accelerator("gpu", "tensorrt", precision="TRT_FP16")),
            "tensorrt accelerator needs an NVIDIA GPU",
        ),
        (optimization(accelerator("gpu", "tensorrt", precision="fluid")), "precision must be one of"),
        (optimization(accelerator("gpu", "tensorrt", speed="1")), "unknown tensorrt parameter 'speed'"),
        (optimization(accelerator("gpu", "config")), "unknown GPU accelerator 'config'"),
    ],
)
def test_what_cannot_be_honoured_is_named_at_load(config, message):
    with pytest.raises(ZooError, match=message):
        load(write_double(M, config))


def test_keys_that_the_official_backend_ignored_get_a_warning():
    model = load(write_double(M, optimization(accelerator("cpu", "mkldnn", cpu_threads=2, capacity=3, use_int8=1))))
    assert model.warnings == ["the CPU accelerator's parameter use_int8 has no effect"]


def test_requests_share_a_call_and_a_bad_one_fails_alone(paddle):
    def lookup(ids):
        return [paddle.gather(paddle.arange(10.0, 15.0), ids.reshape([-1])).reshape([-1, 1])]

    model = load(write_model(M, lookup, {"ids": ([-1, 1], "int64")}))
    first, second = model.answer([{"ids": np.array([[1], [2]])}, {"ids": np.array([[4]])}])
    assert (model.calls, model.rows) == (1, 3)
    assert [next(iter(answer.values())).tolist() for answer in (first, second)] == [[[11], [12]], [[14]]]
    good, bad = model.answer([{"ids": np.array([[3]])}, {"ids": np.array([[99]])}])
    assert next(iter(good.values())).tolist() == [[13]]
    assert isinstance(bad, Refusal)
    assert bad.invalid


def test_a_model_that_mixes_its_rows_never_sees_two_requests(paddle):
    model = load(write_model(M, lambda x: [paddle.cumsum(x, 0)], {"x": ([-1, 4], "float32")}))
    answers = model.answer([{"x": np.ones((1, 4), np.float32)}] * 2)
    assert [next(iter(answer.values())).max() for answer in answers] == [1, 1]
    assert "one by one" in model.warnings[0]


def test_a_fixed_batch_size_takes_any_number_of_rows():
    model = load(write_model(M, lambda x: [2 * x], {"x": ([4, 2], "float32")}, SHORTEST + "max_batch_size: 8"))
    rows = np.arange(12, dtype=np.float32).reshape(6, 2)
    np.testing.assert_array_equal(next(iter(model.answer([{"x": rows}])[0].values())), 2 * rows)


def test_cut_parameters_are_refused_before_paddle_sees_them(data):
    folder = copy_model(data / "paddle-files/same-net/2.6.2/inference", M)
    content = (file := folder / "1/model.pdiparams").read_bytes()
    file.unlink()
    file.write_bytes(content[:-9])
    with pytest.raises(ZooError, match="cut short"):
        load(folder)


def test_a_model_that_onednn_fails_on_loads_without_it_and_says_so(paddle):
    model = load(write_upsampling(M))
    assert next(iter(model.answer([{"x": np.ones((1, 3, 8, 8), np.float32)}])[0].values())).shape == (1, 4, 16, 16)
    assert ["oneDNN is off" in warning for warning in model.warnings] == [True] * paddle.__version__.startswith("3.3")


def test_check_finds_errors_and_warnings_offline():
    write_double(Path("r/good"), optimization(accelerator("cpu", "mkldnn", use_int8=1)))
    write_double(Path("r/trt"), optimization(accelerator("gpu", "tensorrt")))
    write_double(Path("r/typo"), "backnd: 1")
    good, trt, typo = zoo_json("serve", "--check", "--model-repository", "r", code=1)["models"]
    assert (good["errors"], len(good["warnings"])) == ([], 1)
    assert "tensorrt" in trt["errors"][0]
    assert "backnd" in typo["errors"][0]


@given(key=st.sampled_from(["threads", "onednn", "precision", "device", "x"]), text=st.text(max_size=30))
def test_any_text_stays_text_in_a_configuration(tmp_path_factory, key, text):
    folder, config = tmp_path_factory.mktemp("config"), {"parameters": {key: {"string_value": text + '"}'}}}
    write_config(folder, config)
    assert read_config(folder) == config
    if key in ("device", "x"):
        assert len(read_options(config)[1]) == (key == "x")
    else:
        with pytest.raises(ZooError, match=f"{key} must be"):
            read_options(config)
