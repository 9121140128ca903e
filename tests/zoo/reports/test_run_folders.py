"""A run folder has one owner, loses no file of anybody else, and gets a result whole or not at all."""

import json
import shutil
from pathlib import Path

import pytest

import zoo
from tests.support import card_file, python, refusal, touch, write_tiny_card
from zoo.reports.runs import read_run

SHORT = {"steps": 2, "batch_size": 2}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tiny, photos, tmp_path_factory):
    return zoo.validate(tiny, photos, out=tmp_path_factory.mktemp("finished")).folder


@pytest.fixture
def run(finished):
    return Path(shutil.copytree(finished, "run"))


def interrupt(task, done, total):
    if task == "Validating" and done:
        raise KeyboardInterrupt


def test_a_second_job_is_refused_while_the_first_runs(tiny, photos):
    errors = []

    def start_others(task, done, total):
        if task == "Validating" and not errors:
            errors.append(refusal("validate", card_file(tiny), "--data", photos, "--out", "run", "--restart"))
            with pytest.raises(zoo.ZooError, match="another job is writing to run"):
                zoo.train(tiny, photos, "run")

    zoo.validate(tiny, photos, out="run", progress=start_others)
    assert errors == ["error: another job is writing to run: wait for it, or name another --out"]
    assert {path.name for path in Path("run").iterdir()} == {"result.json", "samples.csv", "logits.npy", "report.html"}


def test_a_second_training_is_refused_while_the_first_runs(tiny, photos):
    refusals = []

    def start_another(task, done, total):
        with pytest.raises(zoo.ZooError, match="another job is writing") as error:
            zoo.train(tiny, photos, "run", resume=True)
        refusals.append(error)

    assert zoo.train(tiny, photos, "run", settings=SHORT, progress=start_another).steps == len(refusals) == 2


def test_the_same_job_repeats_into_its_folder_beside_the_users_files(tiny, photos, run):
    (run / "notes.txt").write_text("mine")
    assert zoo.validate(tiny, photos, limit=9, out=run).samples == len(read_run(run).table) == 9
    assert (run / "notes.txt").read_text() == "mine"


def test_another_jobs_result_stays(tiny, photos, finished, run, tmp_path):
    other = write_tiny_card(tmp_path, "other", seed=1)
    before = contents(run)
    for job, message in (
        (lambda: zoo.compare(finished, finished, out=run), "holds a run of `zoo validate`"),
        (lambda: zoo.train(tiny, photos, run), "holds a run of `zoo validate`"),
        (lambda: zoo.check(tiny, out=run), "holds a run of `zoo validate`"),
        (lambda: zoo.validate(other, photos, out=run), "holds a run of tiny, not of other.*--restart"),
        (lambda: zoo.validate(tiny, photos, weights=other.source.path, out=run), "not of .*other.safetensors"),
    ):
        with pytest.raises(zoo.ZooError, match=message):
            job()
    assert contents(run) == before
    zoo.validate(other, photos, out=run, resume=False)
    assert read_run(run).setup.card.name == "other"


def test_an_unfinished_run_is_not_taken_over(tiny, photos, finished):
    with pytest.raises(KeyboardInterrupt):
        zoo.validate(tiny, photos, out="run", progress=interrupt)
    with pytest.raises(zoo.ZooError, match="unfinished `zoo validate`"):
        zoo.compare(finished, finished, out="run")
    Path("run/journal/notes.txt").write_text("mine")
    assert zoo.validate(tiny, photos, out="run").resumed == 8
    assert [path.name for path in Path("run/journal").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    "name", ["samples.csv", "logits.npy", "report.html", "result.json", "journal/diary.txt", "journal/job.json"]
)
@pytest.mark.parametrize("resume", [True, False])
def test_a_users_own_file_stays(tiny, photos, name, resume):
    touch(f"mine/{name}")
    Path("mine", name).write_text('{"mine": 1}')
    with pytest.raises(zoo.ZooError, match=name.split("/")[0]):
        zoo.validate(tiny, photos, out="mine", resume=resume)
    assert contents("mine") == {Path("mine", name): b'{"mine": 1}'}


def test_a_file_that_the_user_has_edited_stays(tiny, photos, run):
    with (run / "samples.csv").open("a") as file:
        file.write("my remarks\n")
    with pytest.raises(zoo.ZooError, match=r"samples\.csv would be replaced"):
        zoo.validate(tiny, photos, out=run)


def test_a_file_that_appears_during_the_run_stays_and_no_work_is_lost(tiny, photos):
    with pytest.raises(zoo.ZooError, match=r"report\.html would be replaced"):
        zoo.validate(tiny, photos, out="run", progress=lambda *_: Path("run/report.html").write_text("mine"))
    Path("run/report.html").rename("mine.html")
    assert zoo.validate(tiny, photos, out="run").resumed == 26


def test_a_cards_own_weights_stay(tiny, photos):
    zoo.train(tiny, photos, "model", settings=SHORT)
    Path("model/last.state").unlink()
    before = contents("model")
    for resume in (False, True):
        with pytest.raises(zoo.ZooError, match=r"last\.pdparams would be replaced"):
            zoo.train("model", photos, "model", settings=SHORT, resume=resume)
    assert contents("model") == before


def test_a_users_own_model_stays_where_a_port_would_go(tiny):
    touch("out/models/tiny/1/model.pdmodel")
    with pytest.raises(zoo.ZooError, match="models/tiny would be replaced"):
        zoo.port(card_file(tiny), out="out")
    assert list(contents("out")) == [Path("out/models/tiny/1/model.pdmodel")]


def test_a_refused_run_leaves_the_finished_one(tiny, run):
    touch("empty/ant/a.jpg")
    before = contents(run)
    with pytest.raises(zoo.ZooError, match="none of the 1 files could be read"):
        zoo.validate(tiny, "empty", out=run)
    assert contents(run) == before
    with pytest.raises(zoo.ZooError):
        zoo.validate(tiny, "empty", out="new/run")
    assert not Path("new").exists()


@pytest.mark.slow
def test_a_job_that_is_killed_as_it_publishes_leaves_no_mixture(tiny, photos, run):
    code = """
        import os, sys, zoo
        def die_before_the_table_moves(event, arguments):
            if event == "os.rename" and str(arguments[1]) == "run/samples.csv":
                print(0, flush=True)
                os._exit(0)
        sys.addaudithook(die_before_the_table_moves)
        zoo.validate(sys.argv[1], sys.argv[2], limit=9, out="run")
    """
    python(code, card_file(tiny), photos)
    with pytest.raises(zoo.ZooError, match="unfinished"):
        read_run(run)
    assert zoo.validate(tiny, photos, limit=9, out=run).resumed == 9
    assert json.loads((run / "result.json").read_text())["samples"] == len(read_run(run).logits) == 9
