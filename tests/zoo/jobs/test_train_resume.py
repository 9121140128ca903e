"""Only the same job resumes a training run, which scores itself on the way and keeps its best checkpoint."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import zoo
from tests.support import card_file, write_tiny_card, zoo_json

SHORT = {"steps": 2, "batch_size": 4}


def test_another_card_or_other_weights_are_refused(tiny, photos, tmp_path):
    zoo.train(tiny, photos, "run", settings=SHORT)
    Path("twin").mkdir()
    other = write_tiny_card(tmp_path, "other")
    twin = write_tiny_card(tmp_path / "twin", seed=1)
    for card, options, message in (
        (other, {}, "has another card"),
        (twin, {}, "has another set of first weights"),
        (tiny, {"weights": twin.source.path}, "has another set of first weights"),
        (tiny, {"weights": "absent.pdparams"}, "absent.pdparams does not exist"),
        (tiny, {"name": "birds"}, "has another name"),
    ):
        with pytest.raises(zoo.ZooError, match=message):
            zoo.train(card, photos, "run", resume=True, **options)
    assert zoo.train(tiny, photos, "run", weights=other.source.path, settings={"steps": 3}, resume=True).resumed == 2
    assert zoo.train("run", photos, "run", settings={"steps": 4}, resume=True).resumed == 3


def test_weights_that_are_not_named_again_are_the_runs_own(tiny, photos, tmp_path):
    zoo.train(tiny, photos, "run", weights=write_tiny_card(tmp_path, seed=1).source.path, settings=SHORT)
    assert "the --weights of its first command" in zoo.train(tiny, photos, "run", resume=True).notes[0]


def test_a_lengthened_run_that_is_interrupted_keeps_no_stale_result(tiny, photos):
    def interrupt(task, done, total):
        if done == 4:
            raise KeyboardInterrupt

    zoo.train(tiny, photos, "run", settings=SHORT)
    with pytest.raises(KeyboardInterrupt):
        zoo.train(tiny, photos, "run", settings={"steps": 5}, resume=True, checkpoint_every=1, progress=interrupt)
    assert not Path("run/result.json").exists()
    assert zoo.train(tiny, photos, "run", resume=True).resumed == 3


@pytest.mark.oldest
@pytest.mark.slow
@pytest.mark.parametrize("mode", ["eager", "legacy"])
def test_scores_on_the_way_change_no_loss_and_choose_the_best(tiny, photos, mode):
    command = ("train", card_file(tiny), "--data", photos, "--steps", 9, "--lr", 0.05, "--mode", mode)
    zoo_json(*command, "--out", "plain")
    result = zoo_json(*command, "--out", "run", "--val", photos, "--val-every", 2, "--name", "birds")
    assert list(pd.read_csv("run/metrics.csv").loss) == pytest.approx(
        list(pd.read_csv("plain/metrics.csv").loss), abs=1e-6
    )
    scores = {score["step"]: score["top1"] for score in result["scores"]}
    assert list(scores) == [0, 2, 4, 6, 8, 9]
    assert result["top1_best"] == scores[result["best_step"]] == max(scores.values()) > min(scores.values())
    assert zoo.load_card(result["best_card"]).name == zoo.load_card("run").name == "birds"
    assert zoo.validate(result["best_card"], photos).top1 == result["top1_best"]
    assert result["notes"] == ["26 of the 26 held-out files are trained on, which flatters top-1"]


def test_the_best_checkpoint_outlasts_worse_ones_and_a_resume(tiny, photos):
    """The held-out labels are the first model's own answers, so training can only do worse."""
    files = sorted(photos.glob("*/*.jpg"))[:8]
    for file, prediction in zip(files, zoo.predict(tiny, files), strict=True):
        Path("val", prediction.top[0].label).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, Path("val", prediction.top[0].label))
    zoo.train(tiny, photos, "run", validation="val", settings={"steps": 0, "learning_rate": 0.5})
    best = Path("run/best.pdparams").read_bytes()
    with pytest.raises(zoo.ZooError, match="has another held-out data"):
        zoo.train(tiny, photos, "run", validation=photos, resume=True)
    result = zoo.train(tiny, photos, "run", validation="val", validate_every=6, settings={"steps": 6}, resume=True)
    assert (result.best_step, result.top1_best) == (0, 1)
    assert result.top1_after < 1
    assert Path("run/best.pdparams").read_bytes() == best != Path("run/last.pdparams").read_bytes()


def test_a_users_own_best_checkpoint_stays(tiny, photos):
    zoo.train(tiny, photos, "run", settings=SHORT)
    shutil.copy("run/last.pdparams", "run/best.pdparams")
    with pytest.raises(zoo.ZooError, match=r"best\.pdparams would be replaced"):
        zoo.train(tiny, photos, "run", validation=photos, resume=True)


@pytest.mark.parametrize("edit", [('"unknown"', '"MIT"'), ("last.", "mine."), ("[source]", "# mine\n[source]")])
def test_a_card_that_was_edited_stays(tiny, photos, edit):
    card = zoo.train(tiny, photos, "run", settings=SHORT).card
    card.write_text(card.read_text().replace(*edit))
    with pytest.raises(zoo.ZooError, match=r"card\.toml would be replaced"):
        zoo.train(tiny, photos, "run", resume=True)


def test_an_edited_card_of_the_best_checkpoint_stays_without_val(tiny, photos):
    best = zoo.train(tiny, photos, "run", settings=SHORT, validation=photos).best_card
    best.write_text(best.read_text() + "# mine\n")
    with pytest.raises(zoo.ZooError, match=r"best\.toml would be replaced"):
        zoo.train(tiny, photos, "run", resume=True)


def test_a_name_that_no_card_can_have(tiny, photos):
    with pytest.raises(zoo.ZooError, match="--name takes up to 100 letters"):
        zoo.train(tiny, photos, "run", name="../birds")
