"""The backend inside a real Triton, as its clients see it."""

import asyncio
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import requests
import tritonclient.grpc as grpc
import tritonclient.grpc.aio
import tritonclient.http as http
import tritonclient.http.aio
from tritonclient.utils import InferenceServerException

import zoo
from serving.client import Client, RequestError
from serving.paddle_import import import_paddle
from serving.predictor import Predictor
from tests.serving import models
from tests.serving.models import SAME_NET_OUTPUT, SHORTEST, copy_model, infer, write_model
from tests.support import OLD_PADDLE, wait_for

pytestmark = pytest.mark.oldest
TYPES = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")
TYPES += () if OLD_PADDLE else ("int8", "int16", "bfloat16")
OFFICIAL = """
name: "ResNet50-v1.5"
backend: "paddle"
max_batch_size: 128
input [ { name: "x0" data_type: TYPE_FP32 dims: [ 3, 224, 224 ] } ]
output [ { name: "save_infer_model/scale_0.tmp_1" data_type: TYPE_FP32 dims: [ 1000 ] } ]
instance_group [ { count: 1 kind: KIND_CPU } ]
dynamic_batching { preferred_batch_size: [ 64, 128 ] max_queue_delay_microseconds: 0 }
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root, paddle = tmp_path_factory.mktemp("models"), import_paddle()
    models.write_double(root / "double")
    models.write_slow(
        root / "slow", SHORTEST + "max_batch_size: 8 dynamic_batching { default_queue_policy { max_queue_size: 4 } }"
    )
    inputs = {name: ([-1, 2], name) for name in TYPES}
    write_model(
        root / "types", lambda *tensors: [paddle.cast(paddle.cast(t, "float32") + 0, t.dtype) for t in tensors], inputs
    )
    several = SHORTEST + "version_policy { all {} } instance_group { count: 2 kind: KIND_CPU }"
    for version in (1, 2):
        write_model(
            root / "versions", lambda x, n=version: [paddle.tanh(x) + n], {"x": ([-1, 1], "float32")}, several, version
        )
    with zoo.serve(repository=root) as running:
        yield running


def address(server, protocol):
    return server.endpoints.url(protocol).partition("//")[2]


def metric(server, name, model):
    text = requests.get(server.endpoints.url("metrics") + "/metrics", timeout=10).text
    return float(re.search(rf'^{name}{{model="{model}".*}} (\S+)', text, re.MULTILINE)[1])


def tensor(api, array):
    return [api.InferInput("x", list(array.shape), "FP32").set_data_from_numpy(array)]


def test_the_shortest_configuration_completes_itself(server):
    with closing(Client(server.endpoints.url("http"), "double")) as client:
        config = client.config()
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (32, [4])
    assert "default_queue_policy" not in config["dynamic_batching"]


def test_every_numeric_type(server):
    with closing(http.InferenceServerClient(address(server, "http"))) as client:
        described = client.get_model_metadata("types")
        inputs, sent = [], {}
        for spec in described["inputs"]:
            dtype = tritonclient.utils.triton_to_np_dtype(spec["datatype"])
            sent[spec["datatype"]] = np.array([[0, 100]]).astype(dtype)
            inputs.append(
                http.InferInput(spec["name"], [1, 2], spec["datatype"]).set_data_from_numpy(sent[spec["datatype"]])
            )
        result = client.infer("types", inputs)
    assert len(sent) == len(TYPES)
    assert {spec["datatype"]: result.as_numpy(spec["name"]).tolist() for spec in described["outputs"]} == {
        name: array.tolist() for name, array in sent.items()
    }


def test_versions_and_instances(server):
    zero = np.zeros((1, 1), np.float32)
    assert [infer(server.endpoints.url("grpc") + f"/versions/{n}", "", zero)[0].item() for n in (1, 2)] == [1, 2]


def test_async_clients_and_curl(server):
    row = np.ones((1, 4), np.float32)
    name = requests.get(server.endpoints.url("http") + "/v2/models/double", timeout=10).json()["outputs"][0]["name"]

    async def ask(api, protocol):
        async with api.InferenceServerClient(address(server, protocol)) as client:
            results = await asyncio.gather(*(client.infer("double", tensor(api, n * row)) for n in range(9)))
        return [result.as_numpy(name)[0, 0] for result in results]

    for api, protocol in ((tritonclient.http.aio, "http"), (tritonclient.grpc.aio, "grpc")):
        assert asyncio.run(ask(api, protocol)) == list(range(0, 18, 2))
    body = json.dumps({"inputs": [{"name": "x", "shape": [1, 4], "datatype": "FP32", "data": [1, 2, 3, 4]}]})
    curl = ["curl", "-sf", "--noproxy", "*", "-d", body, server.endpoints.url("http") + "/v2/models/double/infer"]
    assert json.loads(subprocess.check_output(curl))["outputs"][0]["data"] == [2, 4, 6, 8]


def test_waiting_requests_are_joined_and_counted(server):
    names = (
        "paddle_predictor_calls_total",
        "paddle_predictor_rows_total",
        "nv_inference_exec_count",
        "nv_inference_count",
    )
    before = [metric(server, name, "slow") for name in names]
    with closing(grpc.InferenceServerClient(address(server, "grpc"))) as client:
        answers = []
        client.async_infer(
            "slow", tensor(grpc, np.ones((1, 1000), np.float32)), lambda result, error: answers.append(error)
        )
        time.sleep(0.05)
        for rows in (1, 2, 3):
            client.async_infer(
                "slow", tensor(grpc, np.ones((rows, 9), np.float32)), lambda result, error: answers.append(error)
            )
        wait_for(lambda: len(answers) == 4)
        wait_for(lambda: metric(server, "nv_inference_count", "slow") == before[3] + 7)
        sizes = client.get_inference_statistics("slow", as_json=True)["model_stats"][0]["batch_stats"]
    calls, rows, executions, _ = (metric(server, name, "slow") - was for name, was in zip(names, before, strict=True))
    assert answers == [None] * 4
    assert (rows, executions) == (7, calls)
    assert calls < 4
    assert max(int(entry["batch_size"]) for entry in sizes) >= 3


def test_a_cancelled_request_is_dropped_and_a_full_queue_refuses(server):
    before, errors = metric(server, "paddle_predictor_rows_total", "slow"), []
    with closing(grpc.InferenceServerClient(address(server, "grpc"))) as client:

        def send(rows, size):
            inputs = tensor(grpc, np.ones((rows, size), np.float32))
            return client.async_infer("slow", inputs, lambda result, error: errors.append(error and error.status()))

        send(4, 1000)
        time.sleep(0.1)
        doomed = send(8, 9)
        time.sleep(0.1)
        doomed.cancel()
        for _ in range(9):
            send(8, 9)
        wait_for(lambda: len(errors) == 11)
    assert errors.index("StatusCode.UNAVAILABLE") < errors.index(None)
    assert errors.count("StatusCode.CANCELLED") == 1
    assert metric(server, "paddle_predictor_rows_total", "slow") - before == 4 + 8 * (errors.count(None) - 1)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_bad_request_fails_alone_with_the_right_status(server, protocol):
    def ask(size):
        try:
            return infer(server.endpoints.url(protocol), "slow", np.zeros((1, size), np.float32))[0].shape
        except RequestError as error:
            return error.invalid, error.reason

    errors = metric(server, "paddle_request_errors_total", "slow")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(ask, (3, 0, 5))) == [(1, 3), (True, "the input x is empty"), (1, 5)]
    assert metric(server, "paddle_request_errors_total", "slow") == errors + 1


def test_the_dangerous_apis_are_locked(server):
    for api, protocol in ((http, "http"), (grpc, "grpc")):
        with closing(api.InferenceServerClient(address(server, protocol))) as client:
            calls = (client.get_system_shared_memory_status, client.get_trace_settings, client.get_log_settings)
            for call in (*calls, lambda client=client: client.unload_model("double")):
                with pytest.raises(InferenceServerException, match="restricted"):
                    call()


@pytest.mark.slow
def test_real_paddle_files_and_the_official_configuration(data, tmp_path, paddle):
    files, root = data / "paddle-files", tmp_path / "models"
    versions = ["1.8.5", "2.6.2", *([] if OLD_PADDLE else ["3.0.0", "3.3.1"])]
    for version in versions:
        copy_model(files / f"same-net/{version}/inference", root / version)
    for name in ("v1_gesture_rec_combined", "uci_housing_dir", "v2_conv_bn_relu"):
        copy_model(files / name, root / name)
    resnet = zoo.load()
    paddle.jit.save(
        resnet, str(root / "ResNet50-v1.5/1/model"), [paddle.static.InputSpec([None, 3, 224, 224], name="x0")]
    )
    (root / "ResNet50-v1.5/config.pbtxt").write_text(OFFICIAL)
    with zoo.serve(repository=root) as server:
        url, picture = server.endpoints.url("http"), np.ones((1, 3, 224, 224), np.float32)
        for version in versions:
            np.testing.assert_allclose(infer(url, version, models.same_net_input())[0][0], SAME_NET_OUTPUT, 1e-5)
        np.testing.assert_allclose(
            infer(url, "v1_gesture_rec_combined", picture)[0].ravel()[:2], [0.321116, 0.014758], atol=1e-5
        )
        assert infer(url, "uci_housing_dir", np.ones((1, 13), np.float32))[0].item() == pytest.approx(9.476165)
        shape = zoo.inspect(files / "v2_conv_bn_relu").inputs[0].shape
        batch = np.random.default_rng(0).standard_normal(shape, np.float32)
        np.testing.assert_allclose(
            infer(url, "v2_conv_bn_relu", batch)[0], Predictor(files / "v2_conv_bn_relu")([batch])[0], atol=1e-5
        )
        np.testing.assert_allclose(
            infer(url, "ResNet50-v1.5", picture)[0], zoo.load()(paddle.to_tensor(picture)).numpy(), atol=1e-4
        )
