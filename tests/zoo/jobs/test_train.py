"""`zoo train` from end to end."""

import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import zoo
from checkpoints import formats
from checkpoints.architectures.resnet.schemes import PADDLECLAS
from tests.support import (
    ZOO,
    card_file,
    launch,
    lively_weights,
    python,
    refusal,
    write_photo,
    write_tiny_card,
    zoo_json,
)
from zoo.core.cluster import Cluster
from zoo.data.dataset import read_dataset
from zoo.data.feed import Feed
from zoo.data.synthetic import photo_like
from zoo.training.recipe import TrainingRecipe, read_recipe

SHORT = {"steps": 8, "batch_size": 6, "dropout": 0.3}


def losses(folder):
    return pd.read_csv(f"{folder}/metrics.csv").set_index("step").loss.to_dict()


@pytest.mark.oldest
@pytest.mark.slow
def test_a_killed_run_resumes_to_the_losses_of_an_unbroken_one(tiny, photos):
    zoo.train(tiny, photos, "whole", settings=SHORT)
    code = f"""
        import os, sys, zoo
        def die(task, done, total):
            if task.startswith("Training") and done == 5:
                print(done, flush=True)
                os._exit(0)
        zoo.train(sys.argv[1], sys.argv[2], "run", settings={SHORT}, checkpoint_every=3, progress=die)
    """
    python(code, card_file(tiny), photos)
    with pytest.raises(zoo.ZooError, match="pass --resume"):
        zoo.train(tiny, photos, "run")
    with pytest.raises(zoo.ZooError, match="has another batch_size"):
        zoo.train(tiny, photos, "run", settings={"batch_size": 2}, resume=True)
    assert zoo_json("train", card_file(tiny), "--data", photos, "--out", "run", "--resume")["resumed"] == 3
    assert losses("run") == pytest.approx(losses("whole"), abs=1e-6)
    assert list(losses("run")) == list(range(1, 9))


def test_new_classes_keep_the_published_names_and_go_straight_into_validate(tiny):
    for seed in range(9):
        write_photo(Path(f"d/{(1, 2, 10)[seed % 3]}/{seed}.jpg"), seed)
    Path("d/2/bad.jpg").write_text("not a photo")
    published = lively_weights(tiny.topology).renamed(tiny.topology, PADDLECLAS)
    formats.write(published, "clas.pdparams")
    result = zoo.train(tiny, "d", "run", weights="clas.pdparams", settings=SHORT | {"size": 16})
    assert list(result.skipped) == ["2/bad.jpg"]
    assert formats.read("run/last.pdparams").parameter_names == published.parameter_names
    assert (zoo.load_card("run").classes, zoo.load_card("run").recipe.crop) == (("1", "2", "10"), 16)
    assert zoo.validate("run", "d").samples == 9
    assert zoo.export("run", "models").model == "tiny.trained"
    assert "data:image/png" in Path("run/report.html").read_text()


@pytest.mark.slow
def test_a_diverging_run_and_a_full_disk_leave_the_last_checkpoint(tiny, photos):
    result = zoo.train(tiny, photos, "wild", settings=SHORT | {"learning_rate": 1e30}, checkpoint_every=1)
    assert result.verdict == "fail"
    assert f"the checkpoint of step {result.steps} is intact" in result.reason
    assert zoo.load("wild").topology.classes == 8
    zoo.train(tiny, photos, "run", settings=SHORT)
    before = {path.name: path.read_bytes() for path in Path("run").iterdir()}
    command = ("train", card_file(tiny), "--data", photos, "--out", "run", "--resume", "--steps", 9)
    assert "File too large" in refusal(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000,) * 2)
    )
    assert {path.name: path.read_bytes() for path in Path("run").iterdir()} == before


def test_held_out_top1_is_that_of_validate_and_leaves_out_a_damaged_file(tiny, photos):
    shutil.copytree(photos, "val")
    Path("val/bee/cut.jpg").write_bytes(Path("val/bee/01.jpg").read_bytes()[:700])
    result = zoo.train(tiny, photos, "run", validation="val", settings=SHORT)
    before = zoo.validate(tiny, "val")
    after = zoo.validate("run", "val")
    assert [skipped.file for skipped in after.skipped] == ["bee/cut.jpg"]
    assert min(before.top1, after.top1) > 0  # or the count of files would not show
    assert (result.top1_before, result.top1_after) == (before.top1, after.top1)
    assert result.notes == ["unreadable, and left out of the held-out top-1: bee/cut.jpg"]
    assert result.skipped == {}


def write_unreadable_data():
    Path("val/ant").mkdir(parents=True)
    Path("val/ant/bad.jpg").write_text("not a photo")


@pytest.mark.slow
def test_held_out_data_that_cannot_be_read_is_refused_before_training(tiny, photos):
    write_unreadable_data()
    error = refusal("train", card_file(tiny), "--data", photos, "--val", "val", "--out", "run")
    assert "none of the 1 files could be read, such as ant/bad.jpg" in error
    assert not Path("run").exists()


@pytest.mark.slow
def test_every_process_refuses_held_out_data_that_cannot_be_read(tiny, photos):
    """Each process ends well, so the launcher stops none of them: one that waited would time out."""
    write_unreadable_data()
    Path("rank.py").write_text(
        """
import os, pathlib, sys, zoo
try:
    zoo.train(sys.argv[1], sys.argv[2], "run", validation="val")
except zoo.ZooError as error:
    pathlib.Path(f"error{os.environ['PADDLE_TRAINER_ID']}").write_text(str(error))
"""
    )
    launch(2, "rank.py", card_file(tiny), photos)
    assert "could be read, such as ant/bad.jpg" in Path("error0").read_text()
    assert Path("error1").read_text() == Path("error0").read_text()
    assert not Path("run").exists()


def test_shards_do_not_overlap(tiny, photos):
    dataset = read_dataset(photos, tiny.class_table)
    feeds = [Feed(dataset, tiny.recipe, 1, 0, Cluster(rank, 2)) for rank in (0, 1)]
    epochs = [
        [feed.index(p) for step in steps for feed in feeds for p in feed.positions(step)]
        for steps in (range(13), range(13, 26))
    ]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(26))
    assert epochs[0] != epochs[1]


@pytest.mark.slow
def test_two_processes_through_the_launcher(tiny, photos):
    for options in (["--steps", 4], ["--resume", "--steps", 6]):
        launch(2, ZOO, "train", card_file(tiny), "--data", photos, "--out", "run", "--batch-size", 3, *options)
    result = json.loads(Path("run/result.json").read_text())
    assert (result["steps"], result["resumed"], result["setup"]["processes"]) == (6, 4, 2)
    assert result["setup"].keys() == {"card", "weights", "mode", "device", "processes", "training"}
    assert (pd.read_csv("run/metrics.csv").top1 * 6).round(4).mod(1).eq(0).all()


@given(
    st.dictionaries(
        st.sampled_from([*TrainingRecipe.model_fields, "lr"]),
        st.sampled_from(["", "1", "-1", "0.5", "nan", "x", "true"]),
        max_size=3,
    )
)
def test_any_setting_is_read_or_refused_by_name(settings):
    try:
        assert read_recipe(None, settings).keys() == settings.keys()
    except zoo.ZooError as error:
        assert any(key in str(error) for key in settings)


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "least", "most"), [(True, 0.95, 1), (False, 0.35, 0.65)])
def test_only_the_shift_sees_the_direction_of_motion(tmp_path, shift, least, most):
    random = np.random.default_rng(0)
    for split, count in (("train", 48), ("val", 30)):
        for number in range(count):
            frames, (top, left) = [photo_like(random, 36, 36) // 3] * 4, random.integers((6, 4), (22, 10))
            frames = np.stack(frames)
            for step in range(4):
                frames[step, top : top + 8, left + 5 * step : left + 5 * step + 8] = 255
            for name, ordered in (("right", frames), ("left", frames[::-1])):
                Path(folder := f"{split}/{name}/{number}").mkdir(parents=True)
                for step, frame in enumerate(ordered):
                    Image.fromarray(frame).save(f"{folder}/{step}.bmp")
    card = write_tiny_card(
        tmp_path, frames=4, network={"architecture": "tsm", "stages": [2, 1], "width": 16, "shift": shift}
    )
    card = card.model_copy(update={"recipe": card.recipe.model_copy(update={"sampling": "fluid"})})
    settings = {
        "from_scratch": True,
        "steps": 200,
        "batch_size": 8,
        "learning_rate": 0.05,
        "flip": False,
        "dropout": 0.1,
    }
    result = zoo.train(card, "train", "run", validation="val", settings=settings)
    print(result)
    assert least <= result.top1_after <= most


def write_digits():
    from sklearn.datasets import load_digits

    digits = load_digits()
    for place, number in enumerate(np.random.default_rng(0).permutation(len(digits.target))):
        (folder := Path("val" if place < 200 else "train", str(digits.target[number]))).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray((digits.images[number] * 255 / 16).astype(np.uint8)).save(folder / f"{number}.png")


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_fine_tuning_the_real_weights_on_digits():
    write_digits()
    settings = {"size": 48, "steps": 120, "batch_size": 16, "clip_global_norm": 5, "flip": False, "min_area": 0.9}
    result = zoo.train("resnet18.a1_in1k", "train", "run", validation="val", settings=settings)
    print(result)
    assert result.top1_before < 0.25
    assert result.top1_after >= 0.9
