"""A remote runner holds a server's labels against the card's classes."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from checkpoints.classes import Classes, table
from checkpoints.errors import ZooError
from serving.client import Client
from serving.repository import read_config, write_config
from tests.serving.repositories import write_files
from tests.support import CLASSES, write_photo
from zoo.runtime.served_classes import compare_classes

IMAGENET = table("imagenet-1k")
SHORT_NAMES = [IMAGENET.label(index) for index in range(1000)]
IMAGENET_FILES = {
    "as exported": SHORT_NAMES,
    "with synonyms": IMAGENET.names,
    "lower case": [name.lower() for name in IMAGENET.names],
    "short and lower case": [name.lower() for name in SHORT_NAMES],
    "underscores": [name.replace(" ", "_") for name in SHORT_NAMES],
    "synsets": IMAGENET.synsets,
    "synsets and names": [f"{synset} {name}" for synset, name in zip(IMAGENET.synsets, IMAGENET.names, strict=True)],
    "numbered": [f"{index} {name}" for index, name in enumerate(IMAGENET.names)],
    "told apart": [*SHORT_NAMES[:517], "crane machine", *SHORT_NAMES[518:639], "maillot tank suit", *SHORT_NAMES[640:]],
}
SWAPPED = ("bee", "ant", *CLASSES[2:])
LABEL_FILES = {
    "same": "\ufeff" + "".join(f"{name.upper()}\r\n" for name in CLASSES),
    "swapped": "\n".join(SWAPPED),
    "renamed": "\n".join((*CLASSES[:7], "owl: barn")),
    "short": "\n".join(CLASSES[:5]),
    "chinese": "\n".join(["苹果", "香蕉", "橙子", "葡萄", "西瓜", "草莓", "桃子", "梨"]).encode("gbk"),
    "bare": None,
}
SCORER = """
import numpy as np
import triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        rows = [len(request.inputs()[0].as_numpy()) for request in requests]
        scores = [np.tile(np.arange(8, dtype=np.float32) / 28, (count, 1)) for count in rows]
        tensors = [[triton.Tensor(name, each) for name in ("logits", "probabilities")] for each in scores]
        return [triton.InferenceResponse(each) for each in tensors]
"""


@pytest.mark.parametrize("form", IMAGENET_FILES)
def test_imagenets_label_files_agree_until_two_lines_change_places(form):
    labels = list(IMAGENET_FILES[form])
    same = compare_classes(labels, IMAGENET)
    assert (same.differing, same.unknown) == ([], [])
    labels[3], labels[4] = labels[4], labels[3]
    if form == "numbered":
        labels[3:5] = "3" + labels[3][1:], "4" + labels[4][1:]
    swapped = compare_classes(labels, IMAGENET)
    assert (swapped.differing, swapped.reordered) == ([3, 4], True)


@pytest.mark.parametrize(
    ("labels", "names", "differing", "unknown"),
    [
        (["Arm_Wrestling", "ApplyLipstick"], ["arm wrestling", "apply lipstick"], [], []),
        (["crane", "crane", "owl"], ["crane", "crane", "owl"], [], []),
        (["crane", "owl", "crane"], ["crane", "crane", "owl"], [1, 2], []),
        (["a", "A"], ["A", "a"], [0, 1], []),
        (["C", "C"], ["C", "C++"], [1], []),
        (["hot dog", "cat"], ["hot", "cat"], [0], []),
        (["Paris, Texas", "Rome"], ["Paris, France", "Rome"], [0], []),
        (["0", "1"], ["cat", "dog"], [], [0, 1]),
        (["cat", "dog"], ["class_0", "class_1"], [], [0, 1]),
        (["0", "1", "10", "2"], ["0", "1", "2", "10"], [2, 3], []),
        (["1", "0"], ["0", "1"], [0, 1], []),
        (["0 cat", "1 dog"], ["cat", "dog"], [], []),
        (["cat", ""], ["cat", "dog"], [], [1]),
        (["n01440764", "n01443537"], ["tench", "goldfish"], [], []),
        (["n01443537", "n01440764"], ["tench", "goldfish"], [0, 1], []),
        (["goldfish", "tench"], ["n01440764", "n01443537"], [0, 1], []),
        (["n01440764", "n01443537"], ["my fish", "your fish"], [], [0, 1]),
        (["n09999991", "n09999992"], ["n09999991", "n09999993"], [1], []),
    ],
)
def test_what_differs_and_what_cannot_be_told(labels, names, differing, unknown):
    comparison = compare_classes(labels, Classes(tuple(names)))
    assert (comparison.differing, comparison.unknown) == (differing, unknown)


@given(st.lists(st.text(min_size=1, max_size=8).filter(str.strip), min_size=2, max_size=5))
def test_any_classes_agree_with_the_labels_that_an_export_writes(names):
    assert compare_classes([" ".join(name.split()) for name in names], Classes(tuple(names))).differing == []


@pytest.fixture(scope="module")
def server(tiny, tmp_path_factory):
    """The exported card, and under each label file a Python model with its tensors, and ensembles over them."""
    root = tmp_path_factory.mktemp("models")
    zoo.export(tiny, root, device="cpu")
    for name, labels in LABEL_FILES.items():
        config = read_config(root / "tiny") | {"name": name, "backend": "python"}
        write_files(root / name, {"1/model.py": SCORER} | ({"labels.txt": labels} if labels else {}))
        for output in config["output"] if labels is None else []:
            del output["label_filename"]
        write_config(root / name, config)
    for name, step, labels in (
        ("relabelled", "tiny", SWAPPED),
        ("replaced", "swapped", CLASSES),
        ("plain", "bare", ()),
    ):
        shutil.copytree(root / "tiny_ensemble", root / name)
        config = read_config(root / name) | {"name": name}
        config["ensemble_scheduling"]["step"][-1]["model_name"] = step
        write_config(root / name, config)
        (root / name / "labels.txt").write_text("\n".join(labels))
    with zoo.serve(repository=root) as running:
        yield running


@pytest.fixture(params=["http", "grpc"])
def url(request, server):
    return server.endpoints.url(request.param)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("swapped", r"another order \(2 of 8 differ\): class 0 is 'bee' there and 'ant' here, class 1 is 'ant'"),
        ("renamed", r"other classes than tiny \(1 of 8 differ\): class 7 is 'owl: barn' there and 'hen' here"),
        ("chinese", "class 0 is '苹果' there"),
        ("relabelled", "relabelled at .* another order"),
        ("replaced", "swapped at .* another order"),
        ("tiny_classify", "name the model tiny_ensemble"),
    ],
)
def test_other_classes_are_refused(tiny, url, model, message):
    with pytest.raises(ZooError, match=message):
        zoo.predict(tiny, write_photo(Path("a.jpg")), runner=f"{url}/{model}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "note"),
    [("", None), ("same", None), ("bare", "has no labels"), ("plain", "has no labels"), ("short", "3 of the 8 labels")],
)
def test_the_same_classes_pass_and_missing_labels_get_a_note(tiny, url, model, note, caplog):
    (prediction,) = zoo.predict(tiny, write_photo(Path("a.jpg")), runner=f"{url}/{model}")
    assert prediction.error is None
    notes = [record.getMessage() for record in caplog.records if record.name == "zoo.jobs.predict"]
    assert [note in text for text in notes] == ([True] if note else [])


@pytest.mark.slow
def test_each_configuration_is_fetched_once(tiny, url, monkeypatch):
    asked = []
    fetch = Client.config
    monkeypatch.setattr(Client, "config", lambda client: asked.append(client.model) or fetch(client))
    zoo.predict(tiny, write_photo(Path("a.jpg")), runner=url)
    assert sorted(asked) == ["tiny", "tiny_ensemble", "tiny_preprocess"]


@pytest.mark.slow
def test_a_validation_is_refused_or_keeps_the_note(tiny, photos, server):
    url = server.endpoints.url("grpc")
    with pytest.raises(ZooError, match="another order"):
        zoo.validate(tiny, photos, runner=f"{url}/swapped", loader="reference")
    assert any("has no labels" in note for note in zoo.validate(tiny, photos, runner=f"{url}/bare").notes)


@pytest.mark.slow
def test_a_card_with_another_recipe_is_not_prepared_by_the_servers(tiny, url):
    card = tiny.model_copy(update={"recipe": tiny.recipe.model_copy(update={"channels": "bgr"})})
    photo = write_photo(Path("a.jpg"))
    assert zoo.predict(card, photo, runner=url) == zoo.predict(card, photo, runner=f"{url}/tiny")
    assert zoo.predict(card, photo, runner=url) != zoo.predict(tiny, photo, runner=f"{url}/tiny")
    with pytest.raises(ZooError, match="by another recipe"):
        zoo.predict(card, photo, runner=f"{url}/tiny_ensemble")
    with pytest.raises(ZooError, match=r"unknown model: 'other'.*/MODEL"):
        zoo.predict(card.model_copy(update={"name": "other"}), photo, runner=url)
