import socket
import subprocess
import sys
from pathlib import Path

import pytest

from checkpoints.progress import Task
from serving.errors import ServingError
from serving.installation import find_installation
from tests.support import card_file, refusal, zoo, zoo_json
from zoo.cli.terminal import working


def run_main(preamble, *arguments):
    code = f"import sys; {preamble}; from zoo.cli import main; main()"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("command", ["--help", "list"])
def test_light_commands_import_nothing_heavy(command):
    result = run_main("sys.modules.update(paddle=None, nvidia=None, pandas=None, scipy=None)", command)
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


def test_the_debug_switch_shows_where_a_refusal_was_made():
    assert "Traceback" not in run_main("pass", "fetch", "nothing").stderr
    for result in (
        run_main("pass", "--debug", "fetch", "nothing"),
        run_main("import os; os.environ['ZOO_DEBUG'] = '1'", "fetch", "nothing"),
    ):
        assert (result.returncode, result.stdout) == (2, "")
        assert "in load_card" in result.stderr
        assert result.stderr.splitlines()[-1].startswith("error: unknown card")


def test_the_debug_switch_shows_a_workers_failure_that_became_a_finding():
    Path("r/m/1").mkdir(parents=True)
    Path("r/m/config.pbtxt").write_text('backend: "paddle"')
    command = ("serve", "--check", "--model-repository", "r")
    plain, debugged = run_main("pass", *command), run_main("pass", "--debug", *command)
    assert (plain.returncode, plain.stdout) == (debugged.returncode, debugged.stdout)
    assert "has no Paddle program" in plain.stdout
    assert "Traceback" not in plain.stderr
    assert "in find_program" in debugged.stderr


def test_a_task_whose_detail_changes_is_one_task_in_a_log(capsys):
    with working() as progress:
        for step in range(1, 4):
            progress(Task("Training", f"loss {step}"), step, 3)
        progress("Installing https://a.example/1.whl", 0, None)
        progress("Installing https://a.example/2.whl", 0, None)
    assert capsys.readouterr().err.splitlines() == [
        "Training: loss 1 1/3",
        "Training: loss 3 3/3",
        "Installing https://a.example/1.whl",
        "Installing https://a.example/2.whl",
    ]
