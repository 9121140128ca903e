"""Each sample counts once, through any loader, runner, batch size and interruption."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pillow_heif
import pytest
from PIL import ExifTags, Image

import zoo
from checkpoints import formats
from checkpoints.card import DEFAULT_CARD
from checkpoints.loading import load_weights
from serving.endpoints import Endpoints
from tests.support import ZOO, card_file, launch, python, refusal, write_photo, write_tiny_card, zoo_json
from zoo.data.pictures import decode_image


@pytest.fixture(scope="module")
def plain(tiny, photos, tmp_path_factory):
    return zoo.validate(tiny, photos, out=tmp_path_factory.mktemp("plain"))


def assert_same_run(folder, plain):
    columns = ["file", "label", "prediction"]
    tables = [pd.read_csv(Path(run) / "samples.csv")[columns] for run in (folder, plain.folder)]
    pd.testing.assert_frame_equal(*tables)
    np.testing.assert_allclose(*(np.load(Path(run) / "logits.npy") for run in (folder, plain.folder)), atol=1e-5)


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_any_batch_size(tiny, photos, plain, batch_size):
    result = zoo.validate(tiny, photos, batch_size=batch_size)
    assert (result.samples, result.verdict) == (26, "measured")
    assert type(result.verdict) is str  # YAML writers, for one, refuse a subclass
    assert_same_run(result.folder, plain)


@pytest.mark.oldest
@pytest.mark.parametrize("runner", ["eager", "legacy", "pir"])
@pytest.mark.slow
def test_each_local_runner(tiny, photos, plain, runner):
    inherited = os.environ | {"FLAGS_enable_pir_api": str(int(runner != "pir"))}
    result = zoo_json("validate", card_file(tiny), "--data", photos, "--runner", runner, env=inherited)
    assert_same_run(result["folder"], plain)


@pytest.mark.slow
def test_a_live_triton(tiny, photos, plain):
    with zoo.serve([tiny]) as server:
        for protocol in ("http", "grpc"):
            assert_same_run(
                zoo.validate(tiny, photos, runner=server.endpoints.url(protocol), out=protocol).folder, plain
            )


@pytest.mark.slow
def test_a_remote_run_resumes_only_on_the_model_that_began_it(tiny, photos, plain, tmp_path):
    def interrupt(task, done, total):
        if task == "Validating" and done:
            raise KeyboardInterrupt

    port = Endpoints().claimed().http
    url = f"http://127.0.0.1:{port}"
    zoo.export(tiny, "models", ensemble=False)
    with zoo.serve(repository="models", http_port=port):
        for out in ("run", "same"):
            with pytest.raises(KeyboardInterrupt):
                zoo.validate(tiny, photos, runner=url, out=out, progress=interrupt)
        assert zoo.validate(tiny, photos, runner=url, out="same").resumed == 8
    assert json.loads(Path("same/result.json").read_text())["setup"]["served_version"] == "1"

    zoo.export(tiny, "models", weights=write_tiny_card(tmp_path, seed=1).source.path, ensemble=False)
    with zoo.serve(repository="models", http_port=port), pytest.raises(zoo.ZooError, match="in its served version"):
        zoo.validate(tiny, photos, runner=url, out="run")
    shutil.rmtree("models/tiny/1")
    Path("models/tiny/2").rename("models/tiny/1")
    with zoo.serve(repository="models", http_port=port), pytest.raises(zoo.ZooError, match="got other answers from"):
        zoo.validate(tiny, photos, runner=url, out="run")


def test_a_confident_model_at_chance_gets_a_pointer(tiny, photos, plain):
    weights = load_weights(tiny)
    weights.tensors["fc_0.b_0"] = np.float32([30, 0, 0, 0, 0, 0, 0, 0])
    formats.write(weights.checkpoint(), "sure.pdparams")
    assert "--diagnose" in zoo.validate(tiny, photos, weights="sure.pdparams").notes[-1]
    weights.tensors["fc_0.w_0"] = 0 * weights.tensors["fc_0.w_0"]
    weights.tensors["fc_0.b_0"] /= 100
    formats.write(weights.checkpoint(), "unsure.pdparams")
    assert zoo.validate(tiny, photos, weights="unsure.pdparams").notes == []


@pytest.mark.parametrize("loader", ["dali", "reference"])
def test_heic_and_avif_photos(tiny, loader):
    photo = Image.open(write_photo(Path("d/ant/a.png"), size=(128, 96)))
    photo.save("d/ant/b.avif", quality=100, subsampling="4:4:4")
    pillow_heif.from_pillow(photo).save("d/ant/c.HEIC", quality=100, chroma=444)
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    pillow_heif.from_pillow(photo.rotate(90, expand=True)).save(
        "d/ant/d.heic", quality=100, chroma=444, exif=turned.tobytes()
    )
    Path("d/ant/e.heic").write_bytes(Path("d/ant/c.HEIC").read_bytes()[:900])
    for name in ("b.avif", "c.HEIC", "d.heic"):
        assert np.abs(decode_image(Path("d/ant", name)) - np.asarray(photo, int)).mean() < 2
    result = zoo.validate(tiny, "d", loader=loader)
    assert (result.samples, [skipped.file for skipped in result.skipped]) == (4, ["ant/e.heic"])


@pytest.mark.oldest
@pytest.mark.slow
def test_three_processes(tiny, photos, plain):
    launch(3, ZOO, "validate", card_file(tiny), "--data", photos, "--out", "run")
    assert json.loads(Path("run/result.json").read_text())["setup"]["processes"] == 3
    assert_same_run("run", plain)


@pytest.mark.slow
def test_a_killed_run_resumes(tiny, photos, plain):
    code = """
        import os, sys, zoo
        def die(task, done, total):
            if task == "Validating" and done >= 12:
                print(done, flush=True)
                os._exit(0)
        zoo.validate(sys.argv[1], sys.argv[2], batch_size=4, out="run", progress=die)
    """
    assert python(code, card_file(tiny), photos) == 12
    with next(Path("run/journal").glob("*.records")).open("ab") as file:
        file.write(b"half a record")
    with pytest.raises(zoo.ZooError, match="unfinished run that differs in its loader"):
        zoo.validate(tiny, photos, loader="reference", out="run")
    assert zoo.validate(tiny, photos, batch_size=5, out="run").resumed == 12
    assert_same_run("run", plain)


def test_a_run_resumes_after_its_card_has_gained_a_field(tiny, photos):
    def interrupt(task, done, total):
        if task == "Validating" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        zoo.validate(tiny, photos, batch_size=4, out="run", progress=interrupt)
    description = Path("run/journal/job.json")
    job = json.loads(description.read_text())
    _, network, recipe, _ = job["card"]
    del network["feature_scale"], recipe["channels"]  # as if written before they existed
    description.write_text(json.dumps(job))
    swapped = tiny.model_copy(update={"recipe": tiny.recipe.model_copy(update={"channels": "bgr"})})
    with pytest.raises(zoo.ZooError, match="differs in its card:"):
        zoo.validate(swapped, photos, out="run")
    assert zoo.validate(tiny, photos, out="run").resumed == 4


@pytest.mark.parametrize("loader", ["dali", "reference"])
def test_damaged_files_are_named_and_counted(tiny, photos, loader):
    shutil.copytree(photos, "d")
    Path("d/ant/00.jpg").write_bytes(b"")
    Path("d/bee/01.jpg").write_bytes(Path("d/bee/01.jpg").read_bytes()[:900])
    files = [path.relative_to("d") for path in Path("d").glob("*/*.jpg")] + [Path("cat/<b>=gone.jpg")]
    Path("d/list.txt").write_text("".join(f"{file} {file.parent}\n" for file in files))
    result = zoo.validate(tiny, "d/list.txt", loader=loader, out="run")
    assert (result.samples, result.verdict) == (24, "fail")
    reasons = {skipped.file: skipped.reason.split(":")[0] for skipped in result.skipped}
    assert reasons == {
        "ant/00.jpg": "the file is empty",
        "bee/01.jpg": "damaged image",
        "cat/<b>=gone.jpg": "no such file",
    }
    assert "&lt;b&gt;=gone.jpg" in Path("run/report.html").read_text()
    assert zoo.validate(tiny, "d/list.txt", loader=loader, max_skipped=0.2).verdict == "measured"


@pytest.mark.slow
def test_compare_pairs_by_content_and_refuses_other_data(tiny, photos, plain):
    shutil.copytree(photos, "d")
    Path("d/ant/00.jpg").rename("d/ant/zz.jpg")
    zoo.validate(tiny, "d", out="moved")
    result = zoo_json("compare", plain.folder, "moved", code=3)
    assert (result["verdict"], result["changed"]) == ("inconclusive", [])
    assert result["largest_logit_difference"] < 1e-5
    assert zoo.compare(plain.folder, "moved", margin=0.2).verdict == "pass"
    write_photo(Path("d/ant/zz.jpg"), 99)
    zoo.validate(tiny, "d", out="other")
    assert "different data" in refusal("compare", plain.folder, "other")
    assert "does not exist" in refusal("compare", plain.folder, "nowhere")
    with pytest.raises(zoo.ZooError, match="would overwrite"):
        zoo.validate(tiny, photos, baseline=plain.folder, out=plain.folder)


@pytest.mark.slow
def test_the_real_weights_on_500_validation_images(data):
    result = zoo.validate(DEFAULT_CARD, data / "imagenet/val-227px", loader="reference", expect=0.8, diagnose=True)
    assert (result.top1_correct, result.top5_correct, result.verdict, result.diagnosis) == (418, 485, "pass", None)
