"""Which precision stands for an engine in a tuned row, and on which samples. No test here judges a speed."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import zoo
from serving.devices import CPU
from zoo.bench.peers import choice
from zoo.bench.peers.choice import Contest, is_within
from zoo.bench.peers.programs import Programs
from zoo.bench.peers.samples import Sample, divide, labelled_samples, unlabelled_samples, write_prepared
from zoo.bench.peers.tuned import resnet_target, tsm_target, tsm_weights, tuned_resnet_rows
from zoo.models.sources import source_of
from zoo.runtime.engines import reference_engine


def contents(samples):
    return {sample.media.read_bytes() for sample in samples}


@pytest.mark.parametrize(
    ("flags", "resnet", "tsm"),
    [(["avx2"], 1.4, 1.3), (["avx512f", "avx512_bf16"], 1.4, 2), (["avx_vnni"], 2.7, 2), (["avx512_vnni"], 2.7, 2)],
)
def test_the_targets_follow_the_processor(flags, resnet, tsm):
    assert (resnet_target(flags), tsm_target(flags)) == (resnet, tsm)


def test_a_point_of_752_photos_is_seven_answers():
    assert [is_within(1, right, 657, 752) for right in (670, 650, 649)] == [True, True, False]
    assert [is_within(0, right, 8, 8) for right in (8, 7)] == [True, False]


def test_held_out_samples_do_not_judge_even_if_listed_twice(tiny, photos):
    given = labelled_samples(tiny, [photos, shutil.copytree(photos, "copy")])
    samples = divide(tiny.recipe, given, None)
    assert len(samples.judges) == len(samples.calibration) == 13
    assert contents(samples.judges) == contents(given) - contents(samples.calibration)
    assert "held out" in samples.note


def test_a_copy_of_a_judge_does_not_calibrate(tiny, photos):
    given = labelled_samples(tiny, [photos])
    copies = unlabelled_samples(tiny, shutil.copytree(photos, Path("copy")))
    samples = divide(tiny.recipe, given[:20], copies)
    assert contents(samples.judges) == contents(given[:20])
    assert contents(samples.calibration) == contents(given[20:])
    with pytest.raises(zoo.ZooError, match="all photos in --calibration are among those that judge"):
        divide(tiny.recipe, given, copies)


def test_unusable_samples_are_named(tiny, tiny_tsm, photos):
    [one, *_] = labelled_samples(tiny, [photos])
    with pytest.raises(zoo.ZooError, match="two different photos"):
        divide(tiny.recipe, [one, one], None)
    with pytest.raises(zoo.ZooError, match="holds no clips"):
        unlabelled_samples(tiny_tsm, photos)
    Path("bad.txt").write_text("nope.jpg 3")
    with pytest.raises(zoo.ZooError, match=r"bad\.txt must be class folders, or a list whose paths start at"):
        labelled_samples(tiny, [Path("bad.txt")])
    Path("a.jpg").write_text("no picture")
    with pytest.raises(zoo.ZooError, match=r"a\.jpg cannot be used"):
        write_prepared([one, Sample(Path("a.jpg"))], tiny.recipe, Path("prepared.npy"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"select": "ResNet50 tuned"}, "is left out: pass labelled ImageNet photos, as in --labelled"),
        ({"select": "TSM tuned"}, "is left out: pass real clips"),
        ({"select": "TSM|nothing"}, "no row's name holds 'nothing'"),
        ({"calibration": "."}, "--calibration needs --labelled"),
        ({"labelled": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_the_job_says_what_to_pass(arguments, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.bench_peers(**arguments)


@pytest.mark.slow
def test_each_precision_is_scored_and_both_rows_share_ours(tiny, photos):
    weights = source_of(tiny).load_weights()
    judges = divide(tiny.recipe, labelled_samples(tiny, [photos]), None).judges
    [logits, *_] = reference_engine(tiny, weights, CPU)(write_prepared(judges, tiny.recipe, Path("judges.npy")))
    right = int(np.sum(logits.argmax(1) == [sample.label for sample in judges]))
    with ExitStack() as resources:
        planned = tuned_resnet_rows(Programs(tiny, lambda: weights, resources), 4, [photos], None)
        against_default, against_openvino = (row.prepare(row.name) for row in planned)
    scored = {(each.engine, each.precision): each for each in against_openvino.precisions}
    assert {("ours", "int8"), ("OpenVINO", "int8")} <= set(scored), against_openvino.notes
    for exact in (("ours", "float32"), ("ours", "ort"), ("OpenVINO", "float32")):
        assert (scored[exact].right, scored[exact].samples, scored[exact].accurate) == (right, 13, True)
    [peer] = against_openvino.peers.values()
    chosen = [(*key, each.accurate) for key, each in scored.items() if each.chosen]
    assert chosen == [("ours", against_default.ours.precision, True), ("OpenVINO", peer.precision, True)]
    assert against_default.ours is against_openvino.ours


@pytest.mark.slow
def test_a_precision_with_other_answers_is_not_chosen(tiny, photos, monkeypatch):
    weights = source_of(tiny).load_weights()
    head = {name: -weights.tensors[name] for name in tiny.topology.head}  # the top class becomes the last
    samples = divide(tiny.recipe, unlabelled_samples(tiny, photos), None)
    monkeypatch.setattr(choice, "OUR_PRECISIONS", ("float32", "ort", "float16"))
    with ExitStack() as resources:
        programs = Programs(tiny, lambda: weights, resources)
        spoilt = Programs(tiny, lambda: replace(weights, tensors=weights.tensors | head), resources).ours("float32")
        sound = programs.ours("float32")
        monkeypatch.setattr(programs, "ours", lambda precision, _: spoilt if precision == "ort" else sound)
        found = Contest(programs, 4, samples, points=0).ours
    assert [(each.precision, each.right, each.accurate, each.chosen) for each in found.precisions] == [
        ("float32", 13, True, True),
        ("ort", 0, False, False),
    ]
    assert "float16 (ours) is left out" in found.notes[-2]
    assert "only 2 of its classes" in found.notes[-1]


@pytest.mark.slow
def test_labels_that_float32_cannot_match_judge_nothing(tiny, photos):
    card = tiny.model_copy(update={"accuracy": zoo.load_card("resnet50.a1_in1k").accuracy})
    samples = divide(tiny.recipe, labelled_samples(tiny, [photos]), None)
    with ExitStack() as resources, pytest.raises(zoo.ZooError, match="so the labels cannot judge"):
        _ = Contest(Programs(card, source_of(tiny).load_weights, resources), 4, samples, points=1).ours


def test_the_tuned_tsm_has_the_backbone_of_the_resnet(tiny, tiny_tsm):
    backbone, tensors = source_of(tiny).load_weights().tensors, tsm_weights(tiny_tsm, tiny).tensors
    assert {name for name in tensors if not np.array_equal(tensors[name], backbone[name])} == set(tiny.topology.head)
