"""Each stored format, written by a release's own code and opened by today's."""

import runpy
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from serving.client import Client
from tests.released.invocations import FACTORY, ONE_BENCHMARK
from tests.released.results import assert_released_classes
from tests.support import zoo_json


@pytest.fixture(scope="module")
def inputs(release, tmp_path_factory):
    """A folder with the release's tiny.toml and photos/."""
    folder = tmp_path_factory.mktemp("inputs")
    release.write_tiny_card_and_photos(folder)
    return folder


@pytest.fixture
def card(inputs):
    return inputs / "tiny.toml"


@pytest.fixture
def images(inputs):
    return inputs / "photos"


def restricted(today, released):
    """`today` without the keys that were added since the release."""
    if not (isinstance(today, dict) and isinstance(released, dict)):
        return today
    return {key: restricted(value, released[key]) for key, value in today.items() if key in released}


def test_a_card(release):
    code = """
        import json
        from pathlib import Path
        from tests.support import write_tiny_card
        card = write_tiny_card(
            Path.cwd(),
            frames=4,
            description="Every table is filled in",
            license="Apache-2.0",
            scheme="fluid",
            accuracy={"top1": 0.5, "top5": 0.75, "split": "ucf101-test-1", "source": "a paper"},
            known_answer={"seed": 1, "indices": [0, 3], "logits": [0.5, -2.0], "source": "the original"},
        )
        print(json.dumps(card.model_dump(mode="json")))
    """
    written = release.python(code, folder=Path.cwd())
    assert restricted(zoo.load_card("tiny.toml").model_dump(mode="json"), written) == written


@pytest.fixture(scope="module")
def validations(release, inputs):
    """A folder with the run folders finished/ and unfinished/, whose process died after 12 samples."""
    code = """
        import os, zoo
        def die(task, done, total):
            if task == "Validating" and done >= 12:
                print(done, flush=True)
                os._exit(0)
        zoo.validate("tiny.toml", "photos", out="finished")
        zoo.validate("tiny.toml", "photos", batch_size=4, out="unfinished", progress=die)
    """
    assert release.python(code, folder=inputs) == 12
    return inputs


def test_a_run_folder_as_a_baseline_and_in_compare(release, validations, card, images):
    baseline = validations / "finished"
    result = zoo.validate(card, images, baseline=baseline, diagnose=True, margin=0.2, out="today")
    assert (result.verdict, result.comparison.samples, result.diagnosis) == ("pass", 26, None)
    assert_released_classes(release.commit, "validate", result)
    for runs in ((baseline, "today"), ("today", baseline)):
        comparison = zoo.compare(*runs, margin=0.2)
        assert (comparison.verdict, comparison.changed, comparison.differences) == ("pass", [], {})
        assert comparison.largest_logit_difference < 1e-5
        assert_released_classes(release.commit, "compare", comparison)


def test_an_unfinished_validation_resumes(validations, card, images):
    result = zoo.validate(card, images, out=validations / "unfinished")
    assert (result.resumed, result.samples) == (12, 26)
    np.testing.assert_allclose(
        np.load(validations / "unfinished/logits.npy"), np.load(validations / "finished/logits.npy"), atol=1e-5
    )


@pytest.fixture(scope="module")
def trainings(release, inputs):
    """A folder with recipe.toml, and two runs of it: unbroken/, and killed/, whose last checkpoint is of step 3."""
    code = """
        import os, pathlib, tomli_w, zoo
        def die(task, done, total):
            if task.startswith("Training") and done == 5:
                print(done, flush=True)
                os._exit(0)
        recipe = zoo.TrainingRecipe(steps=8, batch_size=6, dropout=0.3, schedule="steps", clip_global_norm=5)
        pathlib.Path("recipe.toml").write_text(tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True)))
        zoo.train("tiny.toml", "photos", "unbroken", recipe="recipe.toml")
        zoo.train("tiny.toml", "photos", "killed", recipe="recipe.toml", checkpoint_every=3, progress=die)
    """
    assert release.python(code, folder=inputs) == 5
    return inputs


def losses(folder):
    return pd.read_csv(folder / "metrics.csv").set_index("step").loss.to_dict()


@pytest.mark.slow
def test_a_training_state_resumes_to_the_losses_of_an_unbroken_run(release, trainings, card, images):
    result = zoo.train(card, images, trainings / "killed", resume=True)
    assert (result.resumed, result.steps) == (3, 8)
    assert losses(trainings / "killed") == pytest.approx(losses(trainings / "unbroken"), abs=1e-6)
    assert_released_classes(release.commit, "train", result)


@pytest.mark.slow
def test_a_training_recipe_gives_the_same_losses(trainings, card, images):
    zoo.train(card, images, "today", recipe=trainings / "recipe.toml")
    assert losses(Path("today")) == pytest.approx(losses(trainings / "unbroken"), abs=1e-6)


@pytest.mark.slow
def test_a_trained_folder_loads_as_a_card(release, trainings):
    model = zoo.load(trainings / "unbroken")
    assert_released_classes(release.commit, "load", model)
    zoo.save(model, "saved.pdparams")
    assert zoo.inspect("saved.pdparams").tensors == zoo.inspect(trainings / "unbroken/last.pdparams").tensors


def probabilities(prediction):
    return [guess.probability for guess in sorted(prediction.top, key=lambda guess: guess.index)]


def file_contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
def test_an_exported_repository_serves_and_takes_a_re_export(release, card, images):
    photo = images / "ant/00.jpg"
    code = """
        import json, sys, zoo
        zoo.export(sys.argv[1], "models")
        (prediction,) = zoo.predict(sys.argv[1], [sys.argv[2]], top=8)
        print(json.dumps([guess.probability for guess in sorted(prediction.top, key=lambda guess: guess.index)]))
    """
    expected = release.python(code, card, photo, folder=Path.cwd())
    written = file_contents("models")

    with zoo.serve(repository="models") as server:
        url = server.endpoints.url("http")
        predictions = zoo.predict(card, [photo], top=8, runner=url)
        with closing(Client(url, "tiny_ensemble")) as client:
            answer = client.infer({"file": np.array([[photo.read_bytes()]], object)})
        assert (server.repository, server.restarts, server.failure) == (Path("models"), 0, None)
    np.testing.assert_allclose(probabilities(predictions[0]), expected, atol=1e-5)
    np.testing.assert_allclose(answer["probabilities"][0], expected, atol=1e-5)

    export = zoo.export(card, "models")
    assert (export.version, export.ensemble) == (2, "tiny_ensemble")
    assert written.items() <= file_contents("models").items()
    audit = zoo.check_repository("models")
    assert audit.verdict == "pass"

    results = {"serve": server, "predict": predictions, "export": export, "check_repository": audit}
    for function, result in results.items():
        assert_released_classes(release.commit, function, result)


def measured(report):
    return {cell.name: cell.value for cell in report.cells if cell.state == "measured"}


@pytest.mark.slow
def test_a_benchmark_history_takes_another_run_and_keeps_its_old_point(release):
    options = ["--quick", "--paddle", "current", "--select", ONE_BENCHMARK, "--out", "history"]
    cells = zoo_json("bench", "run", *options, env=release.environment)["cells"]
    old_point = {cell["name"]: cell["value"] for cell in cells if cell["state"] == "measured"}
    assert list(old_point) == ["files load"]
    old_files = set(Path("history/results").glob("*/*-*.json"))

    run = zoo.bench_run(["current"], quick=True, select=ONE_BENCHMARK, out="history", threshold=1)
    report = zoo.bench_report("history", threshold=1)
    assert run.verdict == "measured"
    assert measured(report).keys() == old_point.keys()
    assert measured(report) != old_point
    assert_released_classes(release.commit, "bench_run", run)
    assert_released_classes(release.commit, "bench_report", report)

    # A report shows the latest point only, and drops one whose benchmark has another name or version today.
    (new_file,) = set(Path("history/results").glob("*/*-*.json")) - old_files
    new_file.unlink()
    assert measured(zoo.bench_report("history")) == old_point


@pytest.mark.slow
def test_a_ported_sample_is_resumed_and_its_model_loads_and_serves(release, paddle):
    Path("factory.py").write_text(FACTORY)
    zoo_json("port", "factory.py:doubling", "--out", "ported", env=release.environment)
    written = file_contents("ported/samples")

    result = zoo.port("factory.py:doubling", out="ported")
    assert (result.resumed, result.verdict, result.samples[0].status) == (1, "pass", "passed")
    assert file_contents("ported/samples") == written
    assert_released_classes(release.commit, "port", result)

    batch = np.arange(12, dtype=np.float32).reshape(3, 4)
    model = runpy.run_path("ported/samples/doubling/model.py")["Model"]()
    model.set_state_dict(paddle.load("ported/samples/doubling/model.pdparams"))
    np.testing.assert_array_equal(model(paddle.to_tensor(batch)).numpy(), 2 * batch)
    with zoo.serve(repository="ported/models") as server:
        client = Client(server.endpoints.url("http"), "doubling")
        with closing(client):
            (served,) = client.infer({"input": batch}).values()
    np.testing.assert_array_equal(served, 2 * batch)
