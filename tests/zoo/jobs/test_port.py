"""`zoo port`: scores, sources, backends and batches."""

import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import zoo
from checkpoints import formats
from serving.repository import read_config
from tests.serving.models import infer
from tests.support import card_file, python, refusal, touch, wait_for, write_photo, zoo_json
from tests.zoo.porting import architectures
from tests.zoo.porting.samples import in_process, write_sample
from zoo.porting.records import is_of_first_format, read_record, write_record
from zoo.porting.samples import SamplePlan, SampleResult
from zoo.porting.scores import Outcome, error_aware_score, score, strictest_level, tolerance
from zoo.porting.sources import PortSource, find_sources
from zoo.porting.table import OPERATORS

FACTORIES = architectures.__file__


def test_graphnets_worked_example():
    def outcome(error, speedup):
        return Outcome("mismatch", strictest_level([np.float32([1 + error])], [np.float32([1])]), speedup)

    samples = [
        outcome(0, 2),
        outcome(5e-6, 0.5),
        outcome(5e-3, 1.25),
        outcome(100, 3),
        Outcome("shape_mismatch"),
        Outcome("compile_fail"),
    ]
    expected = {
        **dict.fromkeys(range(-10, -5), (0.164755,) * 4),
        **dict.fromkeys(range(-5, -2), (0.215443, 0.215443, 0.191938, 0.215443)),
        **dict.fromkeys(range(-2, 1), (0.328210, 0.328210, 0.292402, 0.328210)),
        1: (0.328210, 0.481746, 0.429187, 0.481746),
        2: (0.578547, 0.481746, 0.429187, 0.707107),
        3: (0.578547, 1.037891, 0.924656, 0.707107),
        4: (0.578547, 1.037891, 0.924656, 1.037891),
    }
    for t, row in expected.items():
        found = (
            score(samples, t),
            error_aware_score(samples, t),
            error_aware_score(samples, t, 1),
            error_aware_score(samples, t, extended=True),
        )
        assert found == pytest.approx(row, abs=5e-7), t
    assert error_aware_score(samples, 5, extended=True) == pytest.approx(1.037891, abs=5e-7)
    types = ("float16", "bfloat16", "float32", "float64", "int64")
    assert [tolerance(dtype, -4) for dtype in types] == [
        (0.00398, 1e-4),
        (0.0366, 1e-4),
        (1.96e-5, 1e-4),
        (2.51e-6, 2.51e-6),
        (0, 0),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", architectures.NAMES)
def test_each_architecture(name):
    result = in_process(f"{FACTORIES}:{name}")
    print(name, result.level, result.dynamic_batch, result.detail)
    assert (result.status, result.dynamic_batch) == ("passed", True), result.detail
    assert result.reference_deviation >= 0.1


def test_a_planted_mistranslation_fails_at_its_node(monkeypatch):
    monkeypatch.setitem(
        OPERATORS,
        "avg_pool2d",
        lambda n, x, kernel, stride, padding, *rest: f"F.avg_pool2d({x}, {kernel}, {stride}, {padding})",
    )
    result = in_process(f"{FACTORIES}:inception")
    assert result.status == "mismatch"
    assert result.detail == "the first node that differs is avg_pool2d (aten.avg_pool2d.default in 1.parts.3.0)"


@pytest.mark.parametrize("backend", ["nope", "to_static", "inference"])
@pytest.mark.slow
def test_the_other_backends_on_a_card_and_on_a_port(tiny, backend):
    for source in (card_file(tiny), f"{FACTORIES}:squeezenet"):
        result = in_process(source, backend)
        assert (result.status, result.speedup > 0) == ("passed", True)


def write_graphnet_sample(folder, last="relu"):
    folder.mkdir(parents=True)
    arguments = {
        "L_x_": ([2, 3, 8, 8], 0, 5, None),
        "L_self_modules_conv_parameters_weight_": ([4, 3, 3, 3], 0, 1, None),
        "L_self_modules_bn_buffers_running_mean_": ([4], 0, 1, [0.1, 0.2, 0.3, 0.4]),
        "L_self_modules_bn_buffers_running_var_": ([4], -0.5, 1, None),
        "L_self_modules_bn_eps": ([], 0, 0, [0.001]),
    }
    x, weight, mean, variance, epsilon = arguments
    (folder / "model.py").write_text(
        f"""import torch
from torch import device
class GraphModule(torch.nn.Module):
    def forward(self, s1: torch.SymInt, {", ".join(arguments)}):
        y = torch.conv2d({x}, {weight}) + torch.ones(1, device=device(type="cuda", index=0))
        y = torch.nn.functional.batch_norm(y, {mean}, {variance}, eps={epsilon}.item())
        return (torch.{last}(y).view(-1, s1),)
"""
    )
    meta = (
        "class Program_weight_tensor_meta_{0}:\n"
        '    name, dtype, device = "{0}", "torch.{1}", "cuda:0"\n'
        "    shape, mean, std, data = {2}\n"
    )
    (folder / "weight_meta.py").write_text(
        "".join(meta.format(name, "float32", rest) for name, rest in arguments.items())
    )
    (folder / "input_meta.py").write_text(meta.format("s1", "int64", ([], 0, 0, [144])))
    (folder / "graph_net.json").write_text('{"framework": "torch"}')


@pytest.mark.slow
def test_a_mixed_batch_counts_its_failures_and_resumes(paddle):
    write_graphnet_sample(Path("tree/family/good"))
    write_graphnet_sample(Path("tree/odd"), "lgamma")
    module, example = architectures.densenet()
    torch.export.save(torch.export.export(module, (example,)), "saved.pt2")
    Path("mine.py").write_text(
        "import os, time, torch\n"
        "def crashes(): os.abort()\n"
        "def faint():\n"
        "    layer = torch.nn.Linear(4, 4, bias=False)\n"
        "    layer.weight.data *= 1e-6\n"
        "    return layer, torch.ones(2, 4)\n"
        "def hangs(): time.sleep(999)\n"
    )
    sources = ["tree", "saved.pt2", "mine:crashes", "mine.py:faint"]
    result = zoo_json("port", *sources, "--out", "out", code=1)
    statuses = {
        "family/good": "passed",
        "odd": "compile_fail",
        "saved": "passed",
        "crashes": "eager_fail",
        "faint": "too_small",
    }
    assert {sample["name"]: sample["status"] for sample in result["samples"]} == statuses
    assert [(group["cause"], group["samples"]) for group in result["causes"]] == [
        ("in PyTorch: the process died of SIGABRT", ["crashes"]),
        ("the reference is too small to judge", ["faint"]),
        ("unsupported: aten.lgamma", ["odd"]),
    ]
    assert result["notes"] == ["models/ also holds exports that failed, so remove them before you serve it: faint"]
    assert result["samples"][0]["specialised"] == 1
    assert result["reason"].startswith("2 of 5 pass at t = -4")
    assert {model.name for model in Path("out/models").iterdir()} == {"family_good", "saved", "faint"}
    assert zoo.port(sources, out="out").resumed == 5
    assert "no answer within 1 s" in zoo.port("mine:hangs", seconds=1).samples[0].detail
    assert formats.read("out/samples/saved/model.pdparams").tensors.keys() == module.state_dict().keys()
    assert set(formats.read("out/samples/family_good/model.pdparams").tensors) == {
        "conv.weight",
        "bn.running_mean",
        "bn.running_var",
    }

    sample = Path("out", Path("out/torch_to_paddle_samples_list.txt").read_text().strip())
    assert json.loads((sample / "graph_net.json").read_text())["framework"] == "paddle"
    metas = [
        meta
        for file in ("weight_meta.py", "input_meta.py")
        for meta in runpy.run_path(sample / file).values()
        if isinstance(meta, type)
    ]
    graph = runpy.run_path(sample / "model.py")["GraphModule"]()
    assert graph(**{meta.name: paddle.ones(meta.shape, meta.dtype) for meta in metas}).shape == [2, 144]
    with zoo.serve(repository="out/models") as server:
        np.testing.assert_allclose(
            infer(server.endpoints.url("http"), "saved", example.numpy())[0], module(example).detach(), atol=1e-4
        )


@pytest.mark.slow
def test_a_draw_from_a_corpus_runs_two_at_once_and_is_grouped():
    for number in range(3):
        write_sample(Path(f"corpus/samples/odd/{number}"), "return (L_x_.lgamma(),)", L_x_=([2, 4], 3, 1))
    write_sample(Path("corpus/samples/plain/small"), "return (L_x_.sin(),)", L_x_=([2, 4], 0, 5))
    write_sample(Path("corpus/samples/plain/large"), "return (L_x_.sin(),)", L_x_=([2, 400], 0, 5))
    options = ["--sample", "3", "--seed", "1", "--max-values", "1e2", "--jobs", "2", "--markdown", "port.md"]
    result = zoo_json("port", "corpus", *options, "--out", "out", code=1)

    assert [(group["source"], group["passed"], group["samples"]) for group in result["sources"]] == [
        ("odd", 0, 2),
        ("plain", 1, 1),
    ]
    assert [(group["cause"], group["sources"]) for group in result["causes"]] == [
        ("unsupported: aten.lgamma", {"odd": 2})
    ]
    assert result["notes"][0] == "3 samples under 100 values were drawn from 5, with the seed 1"
    assert "Failures by cause" in Path("out/report.html").read_text()
    assert "odd (2)" in Path("port.md").read_text().replace("\\", "")
    again = zoo.port("corpus", sample=3, seed=1, max_values=100, out="out")
    assert (again.resumed, again.causes[0].cause) == (3, "unsupported: aten.lgamma")


@pytest.mark.slow
def test_an_interruption_ends_every_job_and_records_no_failure():
    Path("slow.py").write_text(
        "import os, pathlib, time\n"
        "def first(): pathlib.Path(f'{os.getpid()}.pid').touch(); time.sleep(999)\n"
        "second = third = first\n"
    )
    script = "import zoo; zoo.port(['slow.py:first', 'slow.py:second', 'slow.py:third'], jobs=2, out='out')"
    restoring = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    with subprocess.Popen([sys.executable, "-c", restoring + script], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: len(list(Path().glob("*.pid"))) == 2)
        finally:
            process.send_signal(signal.SIGINT)
    assert not any(psutil.pid_exists(int(file.stem)) for file in Path().glob("*.pid"))
    assert list(Path("out").rglob("record.json")) == []


@pytest.mark.slow
def test_an_export_that_crashes_with_onednn_is_proved_without():
    Path("frail.py").write_text(
        "import os, torch\n"
        "from zoo.porting import backends\n"
        "def frail():\n"
        "    load = backends.predictor_engine\n"
        "    backends.predictor_engine = lambda *given: os.abort() if given[2].onednn else load(*given)\n"
        "    return torch.nn.Linear(4, 4), torch.randn(2, 4)\n"
    )
    (sample,) = zoo.port("frail.py:frail", out="out").samples
    assert (sample.status, sample.detail) == ("passed", "oneDNN is off, since with it the export crashes or hangs")
    assert read_config(Path("out/models/frail"))["parameters"]["onednn"]["string_value"] == "off"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"sample": 0}, "--sample must be at least 1"),
        ({"backend": "tostatic"}, "unknown backend 'tostatic'"),
        ({"level": -40}, "--level must be a whole number from -10 to 5"),
        ({"jobs": 0}, "--jobs must be at least 1"),
        ({"max_values": float("nan")}, "--max-values must be at least 1"),
        ({"max_values": 8}, "none of the 1 samples has under 8 values"),
    ],
)
def test_a_mistaken_option_is_refused(option, message):
    write_sample(Path("corpus/one"), "return (L_x_.sin(),)", L_x_=([2, 4], 0, 5))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.port("corpus", **option)


@pytest.mark.slow
def test_a_crash_after_the_export_ran_still_leaves_its_triton_model():
    Path("late.py").write_text(
        "import os, pathlib, torch\n"
        "class Late(torch.nn.Linear):\n"
        "    calls = 0\n"
        "    def __call__(self, x):\n"
        "        self.calls += pathlib.Path('out/samples/late/export').exists()\n"
        "        if self.calls > 1:  # the first is for the second batch size, and the next is timed\n"
        "            os.abort()\n"
        "        return super().__call__(x)\n"
        "def late(): return Late(4, 4), torch.randn(2, 4)\n"
    )
    (sample,) = zoo.port("late.py:late", out="out").samples
    assert (sample.status, sample.converted, sample.detail) == ("runtime_fail", True, "the process died of SIGABRT")
    assert {path.name for path in Path("out/models/late").iterdir()} == {"1", "config.pbtxt"}


def test_a_record_of_the_first_format_holds_until_its_source_changes():
    Path("saved.pt2").touch()
    os.utime("saved.pt2", ns=(10**18, 10**18))
    plan = SamplePlan(PortSource("program", "saved.pt2", "saved"), "torch_to_paddle", "cpu", -4, Path("out"))
    record = {
        "format_version": 1,
        "job": "e340dd78a13ab02f9f806632eead7c76b96ee5eb8550922b064a0d53c6d72f3a",
        "result": {"status": "passed", "level": -5, "name": "saved"},
    }
    plan.folder.mkdir(parents=True)
    (plan.folder / "record.json").write_text(json.dumps(record))
    assert read_record(plan) == SampleResult("passed", -5, name="saved")
    assert is_of_first_format(plan)
    os.utime("saved.pt2", ns=(0, 0))
    assert read_record(plan) is None


@pytest.mark.slow
def test_a_record_holds_only_while_all_that_was_read_and_written_stays():
    Path("net.py").write_text("import torch\nlayer = torch.nn.Linear(4, 8)\n")
    Path("mine.py").write_text("import net, torch\ndef build(): return net.layer, torch.randn(2, 4)\n")
    sample = write_sample(Path("one"), "return (L_x_.sin(),)", L_x_=([2, 4], 0, 5))
    assert zoo.port(["mine.py:build", sample], jobs=2, out="out").verdict == "pass"

    plans = [
        SamplePlan(each, "torch_to_paddle", "cpu", -4, Path("out")) for each in find_sources(["mine.py:build", sample])
    ]
    for plan, file in zip(plans, [Path("net.py"), Path("one/weight_meta.py")], strict=True):
        assert read_record(plan)
        plan.triton_model.rename("aside")
        assert read_record(plan) is None
        Path("aside").rename(plan.triton_model)
        assert read_record(plan)
        os.utime(file, ns=(0, 0))
        assert read_record(plan) is None


def test_a_record_of_a_transformers_folder_holds_until_its_weights_change():
    touch("net/config.json", "net/model.safetensors")
    plan = SamplePlan(find_sources(["net"])[0], "torch_to_paddle", "cpu", -4, Path("out"))
    write_record(plan, SampleResult("passed", -5))
    assert read_record(plan)
    os.utime("net/model.safetensors", ns=(0, 0))
    assert read_record(plan) is None
    write_record(plan, SampleResult("passed", -5))
    touch("net/preprocessor_config.json")
    assert read_record(plan) is None


@pytest.mark.slow
def test_a_crash_in_an_imported_module_is_forgotten_once_that_changes():
    Path("net.py").write_text("import os, torch\nclass Net(torch.nn.Module):\n    def forward(self, x): os._exit(1)\n")
    Path("mine.py").write_text("import net, torch\ndef build(): return net.Net(), torch.randn(2, 4)\n")
    zoo.port("mine.py:build", out="out")
    plan = SamplePlan(find_sources(["mine.py:build"])[0], "torch_to_paddle", "cpu", -4, Path("out"))
    assert read_record(plan).status == "eager_fail"
    os.utime("net.py", ns=(0, 0))
    assert read_record(plan) is None


def test_importing_the_job_imports_no_framework():
    code = "import json, sys, zoo.jobs.port; print(json.dumps(list(sys.modules)))"
    assert not {"torch", "paddle"} & set(python(code))


@pytest.mark.slow
def test_real_weights_from_hugging_face():
    result = in_process("sentence-transformers/all-MiniLM-L6-v2")
    assert (result.status, result.dynamic_batch) == ("passed", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("channels", "preprocessing", "crop"),
    [
        (3, {"size": {"shortest_edge": 48}}, (48, 48)),
        (3, {"do_resize": False}, None),
        (1, {"size": {"shortest_edge": 32}, "image_mean": [0.5], "image_std": [0.5]}, None),
    ],
    ids=["another size than the configuration's", "no resize", "grey"],
)
def test_a_port_gets_a_card_that_fits_it_or_none(channels, preprocessing, crop):
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(num_channels=channels, embedding_size=8, hidden_sizes=[8], depths=[1], num_labels=3)
    config.image_size = 32
    ResNetForImageClassification(config).save_pretrained("net")
    settings = {"image_processor_type": "ConvNextImageProcessor", **preprocessing}
    Path("net/preprocessor_config.json").write_text(json.dumps(settings))
    assert in_process("net").status == "passed"
    cards = list(Path("out").rglob("card.toml"))
    assert [zoo.load_card(card).recipe.crop for card in cards] == ([crop] if crop else [])
    for card in cards:
        assert zoo.predict(card, [write_photo(Path("a.jpg"), 0)])


@pytest.mark.slow
def test_refusals(tiny):
    assert "is not a Hugging Face name" in refusal("port", "nothing.pt2")
    assert "holds no GraphNet sample" in refusal("port", ".")
    assert "built with CINN" in refusal("port", card_file(tiny), "--backend", "cinn")
