import os
import socket
import subprocess
import sys

import pytest

from serving.errors import ServingError
from serving.installation import find_installation
from tests.support import card_file, file_server, refusal, zoo, zoo_json


def run_main(preamble, *arguments):
    code = f"import sys; {preamble}; from zoo.cli import main; main()"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("command", ["--help", "list"])
def test_light_commands_import_nothing_heavy(command):
    result = run_main("sys.modules.update(paddle=None, nvidia=None, pandas=None)", command)
    assert result.returncode == 0, result.stderr
    assert "resnet50.a1_in1k" in result.stdout or "Usage: zoo" in result.stdout


@pytest.mark.parametrize("package", ["paddle", "pandas"])
def test_without_an_extra_the_command_says_which_to_install(tiny, package):
    result = run_main(f"sys.modules['{package}'] = None", "check", card_file(tiny))
    assert result.returncode == 2
    assert "is not installed: install paddle-zoo with its `cpu` or `gpu` extra" in result.stderr


def test_unknown_card():
    assert "unknown card 'resnet50.a1': did you mean resnet50.a1_in1k?" in refusal("fetch", "resnet50.a1")


def test_missing_data_folder():
    assert "nowhere does not exist" in refusal("check", "--data", "nowhere")


def test_a_cut_download_and_no_network(tmp_path):
    with file_server(bytes(200_000)) as hub:
        environment = os.environ | {"HF_ENDPOINT": hub.url, "ZOO_CACHE": str(tmp_path)}
        hub.cut_after = 100_000
        assert "was cut after" in refusal("fetch", "resnet50.a1_in1k", env=environment)
    assert f"cannot reach {hub.url}" in refusal("fetch", "resnet50.a1_in1k", env=environment)


@pytest.mark.parametrize("command", ["serve", "check"])
def test_a_port_in_use(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = refusal(command, "--grpc-port", port, "--http-port", 0, "--metrics-port", 0)
    assert line == f"error: port {port} on 127.0.0.1 is in use: choose another with --grpc-port"


def test_a_python_without_a_shared_library(monkeypatch, tmp_path):
    monkeypatch.setattr("sysconfig.get_config_var", lambda name: str(tmp_path))
    monkeypatch.setattr("sys.base_prefix", str(tmp_path))
    with pytest.raises(ServingError, match="Triton needs a Python with a shared library"):
        find_installation()


def test_a_missing_gpu_is_an_error(tiny, photos):
    assert "gpu:7" in refusal("predict", card_file(tiny), photos / "ant/00.jpg", "--device", "gpu:7")


def test_predict_goes_on_past_a_damaged_file(tiny, photos, tmp_path):
    (tmp_path / "bad.jpg").write_text("not a photo")
    bad, good = zoo_json("predict", card_file(tiny), "bad.jpg", photos / "ant/00.jpg", "--top", 99, code=2)
    assert bad == {"file": "bad.jpg", "top": [], "error": "not an image in a known format"}
    probabilities = [guess["probability"] for guess in good["top"]]
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) == pytest.approx(1)
    assert {guess["index"]: guess["label"] for guess in good["top"]} == dict(enumerate(tiny.classes))


def test_fetch_prints_the_path(tiny):
    assert zoo("fetch", card_file(tiny)).stdout == f"{tiny.source.path}\n"
