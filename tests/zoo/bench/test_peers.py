"""Peers do the same work as we do. No test here judges a speed."""

import importlib.util
import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from checkpoints.recipe import Recipe
from serving.cpu import SWITCH
from serving.devices import CPU
from tests.support import write_tiny_card
from tests.zoo.bench.probes import Constant, KeepsFreedMemory
from zoo.bench.peers.comparison import PeerComparison, against_target, compare_row
from zoo.bench.peers.engines import OnnxRuntime, OpenVino, TemporalShift
from zoo.bench.peers.programs import Programs
from zoo.bench.peers.pytorch import PyTorch
from zoo.bench.peers.reference import ReferenceBatch
from zoo.bench.peers.row import OURS, PeerRow, ScoredPrecision
from zoo.bench.peers.sides import start_peer
from zoo.bench.peers.table import Inputs, against_host_loaders, every_row, stand_ins, tiny_rows
from zoo.bench.steady import CannotRunError
from zoo.bench.workloads import Burst, Inference, Loading, TrainingStep
from zoo.core.timing import Workload
from zoo.jobs.bench_peers import Peers
from zoo.jobs.timed_validation import validation_row
from zoo.models.sources import source_of
from zoo.runtime.session import usual_batch_size
from zoo.runtime.workers import PACKAGES_ROOT, WorkerError

ROWS_OF_RELEASES = [
    "image evaluation, against DALI",
    "image evaluation, against host loaders",
    "image training, against DALI",
    "image training",
    "8 frames of a clip, against decoding all",
    "8 frames of a clip, against decord",
    "TSM inference, batch 1",
    "TSM inference, batch 4",
    "ResNet50 inference, against PyTorch",
    "ResNet50 inference, against engines",
    "ResNet50 through Triton, JPEG in",
    "ResNet50 training, against Paddle",
    "ResNet50 training, against PyTorch",
    "ResNet50 inference, against the matrix-product rate",
    "tiny JPEGs for evaluation, against DALI",
    "tiny JPEGs for training, against DALI",
]


def output(case):
    with ExitStack() as resources:
        return np.array(case.open(resources).step())


@pytest.mark.parametrize("channels_last", [False, True])
def test_frozen_pytorch_gives_our_logits(tiny, channels_last):
    theirs = PyTorch(tiny, 2, real_weights=True, channels_last=channels_last)
    np.testing.assert_allclose(output(theirs), output(Inference(tiny, 2, real_weights=True)), atol=1e-5)


@pytest.mark.slow
def test_the_engines_give_our_logits_from_our_export(tiny):
    ours = output(Inference(tiny, 2, real_weights=True))
    with ExitStack() as resources:
        file = Programs(tiny, source_of(tiny).load_weights, resources).onnx
        for peer in (OnnxRuntime(tiny, 2, file), OpenVino(tiny, 2, file)):
            np.testing.assert_allclose(output(peer), ours, atol=1e-5)
            with pytest.raises(Exception, match=r"(?i)shape|dimensions"):  # the batch size is fixed
                peer.engine()(np.zeros((3, *tiny.recipe.shape), np.float32))
    assert sys.modules["openvino_telemetry"] is None


@pytest.mark.oldest
@pytest.mark.parametrize("frames", [2, 3, 8])
def test_the_shift_by_parts_keeps_clips_apart(frames, tmp_path):
    tsm = write_tiny_card(tmp_path, "tsm", frames=frames)
    cases = (kind(tsm, 3, real_weights=True) for kind in (TemporalShift, Inference))
    np.testing.assert_allclose(*map(output, cases), atol=1e-5)


def test_pytorch_trains_to_our_loss(tiny):
    assert output(PyTorch(tiny, 4, training=True)) == pytest.approx(output(TrainingStep(tiny, 4)), abs=1e-5)


@pytest.mark.parametrize("training", [False, True])
def test_the_host_loaders_follow_the_recipe_and_one_without_antialiasing_would_not_pass(training):
    ours = Loading(zoo.load_card("resnet50.a1_in1k"), training, batch_size=4)
    row = against_host_loaders("x", ours)
    assert len(row.peers) == 4
    for name, case in {OURS: ours, **row.peers}.items():
        assert np.abs(output(case) - output(row.references[name])).mean() < row.tolerance, name
    expected = output(ReferenceBatch(ours, whole_pixels=True))
    assert row.tolerance < np.abs(output(replace(ours, loader="opencv")) - expected).mean() < 0.15


def test_the_plain_pipeline_gives_our_pictures():
    ours = Loading(zoo.load_card("resnet50.a1_in1k"), batch_size=4)
    assert np.abs(output(replace(ours, loader="plain")) - output(ours)).mean() < 0.15  # another picture: over 0.5


def test_the_loader_with_pytorchs_resize_says_when_it_is_not_installed(tiny, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *rest: name != "torch" and find_spec(name, *rest))
    with pytest.raises(CannotRunError, match="needs PyTorch"):
        output(Loading(tiny, loader="opencv-torch"))


@pytest.mark.parametrize(
    ("low", "high", "target", "status"),
    [
        (1.01, 1.3, 1.0, "met"),
        (0.99, 1.3, 1.0, "undecided"),
        (1.0, 1.3, 1.0, "undecided"),
        (0.7, 1.01, 1.0, "undecided"),
        (0.7, 0.99, 1.0, "missed"),
        (0.7, 0.99, None, ""),
    ],
)
def test_a_target_is_judged_by_the_whole_interval(low, high, target, status):
    assert against_target(low, high, target) == status


@pytest.fixture
def probes_in_workers(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES_ROOT), prepend=os.pathsep)


@pytest.mark.slow
def test_a_peer_that_disagrees_is_called_wrong_and_one_that_cannot_run_is_left_out(probes_in_workers):
    peers = {"absent": Constant(None), "other": Constant(0.5)}
    row = PeerRow(name="x", target=1e-9, ours=Constant(1), peers=peers, tolerance=1e-4)
    found = compare_row(row, 0)
    assert (found.status, found.peer) == ("wrong", "other")
    assert found.notes == ("absent is left out: it has no value", "x: other is off by 0.5, and the tolerance is 0.0001")
    with pytest.raises(zoo.ZooError, match="it has no value"):
        compare_row(replace(row, peers={"absent": Constant(None), "too": Constant(None)}), 0)


@pytest.mark.slow
@pytest.mark.parametrize(("reference", "status"), [(1, "met"), (0.5, "wrong")])
def test_with_a_reference_it_is_not_enough_that_the_sides_agree(probes_in_workers, reference, status):
    row = PeerRow(name="x", target=1e-30, ours=Constant(1), peers={"same": Constant(1)}, tolerance=1e-4)
    references = dict.fromkeys((OURS, "same"), Constant(reference))
    assert compare_row(replace(row, references=references), 0).status == status


@pytest.mark.slow
def test_without_a_compiler_compiled_pytorch_is_refused(tiny):
    with ExitStack() as resources, pytest.raises(WorkerError, match=r"torch\.compile fails here") as caught:
        start_peer(PyTorch(tiny, fusion="compiled"), resources, {"CXX": str(Path("no-compiler").absolute())})
    assert caught.value.kind == "refused"


@pytest.mark.slow
@pytest.mark.parametrize(("switch", "is_kept"), [("1", True), ("0", False)])
def test_a_peer_keeps_freed_memory_as_we_do(probes_in_workers, monkeypatch, switch, is_kept):
    for name in [name for name in os.environ if name.startswith("MALLOC_")]:
        monkeypatch.delenv(name)
    with ExitStack() as resources:
        assert start_peer(KeepsFreedMemory(), resources, {SWITCH: switch}).output == is_kept


@pytest.mark.slow
def test_the_rows_of_releases_keep_their_names_and_those_against_ourselves_stand_apart():
    with ExitStack() as resources:
        rows = {row.name: row for row in every_row(Inputs(), resources)}
    assert set(ROWS_OF_RELEASES) <= set(rows)
    for name in ("TSM inference, batch 1", "TSM inference, batch 4", "ResNet50 training, our process settings"):
        assert (rows[name].table, rows[name].target) == ("optimisations", None)
    assert not any(row.peer_variables for row in rows.values() if isinstance(row, PeerRow) and row.table == "peers")


def test_each_comparison_is_shown_in_its_own_table():
    scored = (
        ScoredPrecision(OURS, "float32", 657, 752, accurate=True, chosen=False),
        ScoredPrecision(OURS, "bfloat16", 655, 752, accurate=True, chosen=True),
        ScoredPrecision(OURS, "int8", 640, 752, accurate=False, chosen=False),
    )
    tuned = PeerComparison("net tuned, against a", "a", 2, 1, 3, 1.5, 4, 2, None, "undecided", precisions=scored)
    gain = PeerComparison("net", "without", 2, 1, 3, None, 4, 2, 0, "", table="optimisations")
    tables = Peers("measured", "", [tuned, gain, replace(tuned, name="net tuned, against b")], [], Path()).tables()
    peers, gains, precisions = (rows[1:] for rows in tables.values())
    assert [(row[0], row[-1]) for row in peers] == [(f"net tuned, against {each}", "undecided") for each in "ab"]
    assert gains == [["net", "without", "4", "2", "2.00x [1.00, 3.00]", ""]]
    assert [row[2:] for row in precisions] == [
        ["float32", "657 of 752", "slower"],
        ["bfloat16", "655 of 752", "chosen"],
        ["int8", "640 of 752", "loses too much"],
    ]


@pytest.mark.parametrize(("side", "pictures"), [(32, 64), (112, 32), (224, 8), (384, 8)])
def test_small_pictures_come_in_larger_batches(side, pictures):
    assert usual_batch_size(Recipe(resize=side, crop=side), CPU, 1000) == pictures
    assert usual_batch_size(Recipe(resize=side, crop=side), CPU, 999) == 8


@pytest.mark.slow
def test_the_tiny_rows_do_the_same_work():
    evaluation, _ = tiny_rows()
    [plain] = evaluation.peers.values()
    assert plain.batch_size == usual_batch_size(plain.card.recipe, CPU, len(plain.files))
    ours, theirs = (output(replace(case, batches=2)) for case in (evaluation.ours, plain))
    assert np.abs(ours - theirs).mean() < evaluation.tolerance < np.abs(ours - theirs[::-1]).mean()
    assert 0.05 < output(validation_row().ours) < 0.15  # chance, among ten classes


def test_a_burst_counts_the_items_of_its_timed_steps():
    steps = []
    case = SimpleNamespace(open=lambda resources: Workload(lambda: steps.append(1), 8))
    workload = Burst(case, 6).open(None)
    workload.time()
    assert (workload.items, len(steps)) == (48, 7)


@pytest.mark.parametrize(
    ("text", "generated"),
    [
        ("image", ["photos"]),
        ("Triton", ["photos"]),
        ("of a clip", ["clips"]),
        ("inference", []),
        ("", ["photos", "clips"]),
    ],
)
def test_generated_files_are_noted_only_if_a_row_reads_them(text, generated):
    with ExitStack() as resources:
        rows = [row for row in every_row(Inputs(), resources) if text in row.name]
    assert stand_ins(rows, Inputs()) == [f"generated {kind} stood in for real ones" for kind in generated]
