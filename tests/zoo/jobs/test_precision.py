"""`export --precision` and `validate --precision`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import zoo
from checkpoints.card import load_card
from checkpoints.errors import ZooError
from serving.devices import CPU, Device
from serving.options import Options, read_options
from serving.programs import find_program
from serving.repository import read_config, served_versions, versions, write_config
from tests.own_models import save_export, small_layer, write_classifier_export, write_detector_export, write_own_factory
from tests.precisions import has_bfloat16, write_labelled_photos
from tests.serving.models import load
from tests.support import card_file, write_tiny_card, zoo_json
from tests.support import zoo as run_zoo
from zoo.data.dataset import read_data
from zoo.data.loaders import open_loader
from zoo.data.options import DataOptions
from zoo.data.synthetic import panning, photo_like, write_clip
from zoo.deployment import installing
from zoo.deployment.availability import check_precision
from zoo.deployment.precision_settings import is_quantised, precision_in
from zoo.deployment.precisions import calibration_size
from zoo.deployment.repository import model_config
from zoo.jobs.tune import testbed
from zoo.models.sources import source_of
from zoo.reports.runs import read_run
from zoo.runtime.engines import predictor_engine

MODEL = Path("models/tiny")


@pytest.fixture
def _bfloat16():
    if not has_bfloat16():
        pytest.skip("needs AVX-512")


@pytest.fixture(scope="module")
def labelled(tiny, tmp_path_factory):
    return write_labelled_photos(tmp_path_factory.mktemp("labelled"), 2 * calibration_size(tiny.recipe) + 3)


@pytest.fixture(scope="module")
def exported_int8(tiny, labelled, tmp_path_factory):
    repository = tmp_path_factory.mktemp("int8") / "models"
    result = zoo_json("export", card_file(tiny), repository, "--precision", "int8", "--data", labelled)
    assert (result["version"], result["precision"], result["classify"]) == (1, "int8", "tiny_classify")
    return repository


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"precision": "int4"}, "unknown precision 'int4'"),
        ({"precision": "float16", "device": "cpu"}, "float16 is not to be had on cpu"),
        ({"precision": "int8", "runner": "eager"}, "needs --runner inference"),
        ({"precision": "int8", "runner": "http://127.0.0.1:1"}, "the server runs the precision that it has"),
        ({"precision": "int8", "diagnose": True}, "run it without --precision"),
        ({"precision": "int8"}, "leaves too few to judge INT8"),
        ({"precision": "tensorrt-fp16"}, "runs only in Triton"),
        ({"calibration": "."}, "--calibration is for --precision int8"),
    ],
)
def test_validate_refuses(tiny, photos, arguments, fault):
    with pytest.raises(ZooError, match=fault):
        zoo.validate(tiny, photos, **arguments)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"precision": "fp8"}, "unknown precision 'fp8'"),
        ({"precision": "tensorrt-fp16", "device": "cpu"}, "not to be had on cpu"),
        ({"precision": "int8"}, "give --calibration or --data"),
        ({"precision": "int8", "calibration": ".", "split": "train"}, "say how to read --data"),
        ({"data": "."}, "are for --precision int8"),
    ],
)
def test_export_refuses_and_writes_nothing(tiny, arguments, fault):
    with pytest.raises(ZooError, match=fault):
        zoo.export(tiny, "models", **arguments)
    assert not Path("models").exists()


def test_a_precision_needs_its_device_and_onednn(tiny):
    with pytest.raises(ZooError, match="int8 is not to be had on gpu:0, which has float32, float16, tensorrt-fp16"):
        check_precision(tiny, "int8", Device("gpu"))
    without = tiny.model_copy(update={"network": tiny.network.model_copy(update={"onednn": False})})
    with pytest.raises(ZooError, match="int8 needs oneDNN"):
        check_precision(without, "int8", CPU)


@pytest.mark.slow
@pytest.mark.usefixtures("_bfloat16")
def test_the_terminal_and_the_summary_name_the_precision(tiny, photos):
    options = ["--precision", "bfloat16", "--device", "cpu", "--loader", "reference", "--markdown", "run.md"]
    printed = run_zoo("validate", card_file(tiny), "--data", photos, *options)
    assert "it ran in bfloat16" in printed.stdout
    assert "it ran in bfloat16" in Path("run.md").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("_bfloat16")
def test_a_run_records_its_precision_and_resumes_in_no_other(tiny, photos):
    def interrupt(task, done, total):
        if task == "Validating" and done:
            raise KeyboardInterrupt

    options = {"device": "cpu", "loader": "reference"}
    with pytest.raises(KeyboardInterrupt):
        zoo.validate(tiny, photos, precision="bfloat16", out="lower", progress=interrupt, **options)
    with pytest.raises(ZooError, match="differs in its precision"):
        zoo.validate(tiny, photos, out="lower", **options)
    zoo.validate(tiny, photos, out="float", **options)
    result = zoo.validate(tiny, photos, precision="bfloat16", out="lower", baseline="float", **options)
    assert result.resumed == 8
    assert 1e-4 < result.comparison.largest_logit_difference < 0.5
    assert zoo.compare("float", "lower").differences == {"precision": ("float32", "bfloat16")}
    formats = [json.loads(Path(run, "result.json").read_text())["format_version"] for run in ("float", "lower")]
    assert formats == [1, 2]
    table = zoo.table(["float", "lower"])
    assert {row[0] for row in table.rows()[1:]} == {"tiny", "tiny in bfloat16"}
    assert {row["precision"] for row in table.figures()} == {"float32", "bfloat16"}


@pytest.mark.slow
@pytest.mark.usefixtures("_bfloat16")
def test_bfloat16_takes_the_place_of_ort_and_a_plain_export_keeps_it(tiny):
    zoo.export(tiny, "models", device="cpu", ensemble=False)
    by_ort = {"execution_accelerators": {"cpu_execution_accelerator": [{"name": "ort"}]}}
    write_config(MODEL, read_config(MODEL) | {"optimization": by_ort})
    zoo.export(tiny, "models", precision="bfloat16", ensemble=False)
    result = zoo.export(tiny, "models", ensemble=False)
    options, _ = read_options(read_config(MODEL))
    assert (result.version, options.precision, options.ort) == (3, "bfloat16", False)
    assert "no accuracy check" in result.notes[0]
    assert find_program(MODEL / "3").program.kind == "legacy"


@pytest.mark.slow
@pytest.mark.usefixtures("_bfloat16")
def test_a_program_that_does_not_load_in_bfloat16_is_never_served_in_it(paddle):
    """oneDNN fails on an Upsample behind a convolution."""
    shape = (-1, 3, 8, 8)
    save_export(paddle.nn.Sequential(paddle.nn.Conv2D(3, 4, 1), paddle.nn.Upsample(scale_factor=2)), "wide", shape)
    zoo.export("wide", "models", device="cpu")
    before = contents("models")
    with pytest.raises(ZooError, match="does not load in bfloat16, so nothing was exported"):
        zoo.export("wide", "models", precision="bfloat16")
    assert contents("models") == before

    served = Path("models/wide")
    write_config(served, read_config(served) | {"parameters": {"precision": {"string_value": "bfloat16"}}})
    again = zoo.export("wide", "models")
    assert again.precision == "float32"
    assert "does not load in it (oneDNN is on" in again.notes[0]


@pytest.mark.slow
@pytest.mark.usefixtures("_bfloat16")
def test_a_fault_that_is_not_bfloat16s_does_not_take_it_away(tiny):
    zoo.export(tiny, "models", device="cpu", ensemble=False)
    parameters = {"precision": {"string_value": "bfloat16"}, "threads": {"string_value": "many"}}
    write_config(MODEL, read_config(MODEL) | {"parameters": parameters})
    assert zoo.export(tiny, "models", ensemble=False).precision == "bfloat16"
    with pytest.raises(ZooError, match=r"nothing was exported: .*threads"):
        zoo.export(tiny, "models", precision="bfloat16", ensemble=False)


def test_a_configuration_that_has_the_precision_keeps_its_comments(tiny):
    zoo.export(tiny, "models", device="cpu", ensemble=False)
    written = (MODEL / "config.pbtxt").read_text() + "# mine\n"
    (MODEL / "config.pbtxt").write_text(written)
    zoo.export(tiny, "models", precision="float32", ensemble=False)
    assert (MODEL / "config.pbtxt").read_text() == written


@pytest.mark.usefixtures("_bfloat16")
def test_an_older_version_is_not_taken_along_to_bfloat16(tiny):
    zoo.export(tiny, "models", device="cpu", ensemble=False)
    write_config(MODEL, read_config(MODEL) | {"version_policy": {"all": {}}})
    with pytest.raises(ZooError, match="keeps serving version 1"):
        zoo.export(tiny, "models", precision="bfloat16")


def test_a_folder_without_labels_is_no_data_for_a_model_that_is_no_classifier(photos):
    write_detector_export("det")
    with pytest.raises(ZooError, match="classifier"):
        zoo.tune("det", data=next(photos.iterdir()))


@pytest.mark.slow
def test_export_writes_the_program_that_tune_tries_and_validate_runs(tiny, labelled, exported_int8, tmp_path):
    weights = source_of(tiny).load_weights()
    dataset = read_data(DataOptions(labelled), tiny)
    config = model_config(tiny, weights)
    bed = testbed.Testbed(
        card=tiny, weights=weights, device=CPU, config=config, concurrency=1, dataset=dataset, scratch=tmp_path
    )
    assert contents(bed.program("int8")) == contents(exported_int8 / "tiny/1")

    options = {"device": "cpu", "loader": "reference", "limit": len(dataset) - 1}
    zoo.validate(tiny, labelled, out="float32", **options)
    result = zoo.validate(tiny, labelled, precision="int8", out="int8", baseline="float32", **options)
    run = read_run("int8")
    assert result.comparison.samples == len(run.table) < len(dataset) - 1
    assert 1e-3 < result.comparison.largest_logit_difference < 0.5 * np.abs(run.logits).max()
    assert set(run.setup.calibration) == set(bed.calibration.fingerprints)  # whatever the limit
    files = [labelled / file for file in run.table.file[:8]]
    samples = open_loader("reference", tiny.recipe, 8, 1)(files).inputs
    engine = predictor_engine(exported_int8 / "tiny/1", CPU, Options(precision="int8"))
    np.testing.assert_array_equal(engine(samples)[0], run.logits[:8])
    assert zoo.compare("float32", "int8").samples == len(run.table)
    assert "held out to calibrate INT8" in zoo.table(["float32", "int8"]).notes[0]
    assert zoo.validate(tiny, labelled, baseline="int8", **options).comparison.samples == len(run.table)


@pytest.mark.slow
def test_a_plain_export_over_int8_is_never_served_as_int8(tiny, exported_int8, monkeypatch):
    shutil.copytree(exported_int8, "models")
    states = []

    def note_what_is_served(folder, config):
        for _ in range(2):  # before and after
            now = read_config(folder)
            (version,) = served_versions(folder, now)
            states.append((precision_in(now), is_quantised(find_program(folder / str(version)))))
            write_config(folder, config)

    monkeypatch.setattr(installing, "write_config", note_what_is_served)
    result = zoo.export(tiny, "models")
    assert (result.version, result.precision) == (2, "float32")
    assert "no longer in int8" in result.notes[0]
    assert states == [("int8", True)] * 3 + [("float32", False)]
    assert "version_policy" not in read_config(MODEL)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [{"all": {}}, {"latest": {"num_versions": 2}}, {"specific": {"versions": [1]}}])
@pytest.mark.parametrize("to_int8", [False, True])
def test_a_precision_does_not_change_under_an_older_version_that_stays_served(
    tiny, photos, exported_int8, policy, to_int8
):
    if to_int8:
        zoo.export(tiny, "models", device="cpu", ensemble=False)
    else:
        shutil.copytree(exported_int8, "models")
    write_config(MODEL, read_config(MODEL) | {"version_policy": policy})
    before = contents(MODEL)
    with pytest.raises(ZooError, match="keeps serving version 1"):
        zoo.export(tiny, "models", **({"precision": "int8", "calibration": photos} if to_int8 else {}))
    assert (contents(MODEL), versions(MODEL)) == (before, [1])


@pytest.mark.slow
@pytest.mark.parametrize("source", ["clips", "factory", "export"])
def test_a_classifier_of_any_source_is_exported_in_int8(source, photos, tmp_path):
    calibration = photos
    if source == "clips":
        card, calibration = write_tiny_card(tmp_path, "moving", frames=4), tmp_path / "clips"
        calibration.mkdir()
        for seed in range(2):
            picture = photo_like(np.random.default_rng(seed), 96, 72).clip(0, 255).astype(np.uint8)
            write_clip(calibration / f"{seed}.mp4", panning(picture, count=8, width=64, height=48))
    elif source == "factory":
        card = load_card(write_own_factory("own", "to_quantise")[0], trust_code=True)
    else:
        card = write_classifier_export("theirs")
    result = zoo.export(card, "models", device="cpu", precision="int8", calibration=calibration, ensemble=False)
    program = Path("models", result.model, "1")
    assert is_quantised(find_program(program))
    sample = np.zeros((1, *load_card(card).recipe.shape), np.float32)
    (answer,) = load(program.parent).answer([{"input": sample}])  # as the backend does, by the configuration's names
    assert answer.keys() == {"logits", "probabilities"}
    assert np.isfinite(answer["logits"]).all()


@pytest.mark.slow
def test_a_model_that_is_no_classifier_is_calibrated_on_its_one_input():
    random = np.random.default_rng(0)
    samples = random.standard_normal((8, 3, 32, 32), np.float32)
    np.savez("one.npz", x=samples)
    np.savez("two.npz", x=samples, y=samples[:, 0, 0, :2])
    save_export(small_layer(), "single", (2, 3, 32, 32))
    write_detector_export("det")
    for name, inputs, fault in (("single", None, "needs --inputs"), ("det", "two.npz", "with one input")):
        with pytest.raises(ZooError, match=fault):
            zoo.export(name, "models", device="cpu", precision="int8", inputs=inputs)
    zoo.export("single", "models", device="cpu")
    assert zoo.export("single", "models", precision="int8", inputs="one.npz").version == 2
    (expected,) = predictor_engine(Path("models/single/1"))(samples[:2])
    (lower,) = predictor_engine(Path("models/single/2"), CPU, Options(precision="int8"))(samples[:2])
    assert 0 < np.abs(lower - expected).max() < 0.1 * np.abs(expected).max()
