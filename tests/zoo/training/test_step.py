"""The arithmetic of a step, in every graph mode, against NumPy and PyTorch."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax

from checkpoints.errors import ZooError
from checkpoints.loading import load_weights
from serving.devices import CPU
from tests.support import OLD_PADDLE, ROOT, card_file, launch, refusal
from zoo.core.cluster import Cluster
from zoo.data.iterator import to_paddle
from zoo.runtime.known_answer import noise
from zoo.runtime.workers import Worker
from zoo.training.modes import open_step
from zoo.training.recipe import TrainingRecipe
from zoo.training.step import Snapshot

pytestmark = pytest.mark.oldest
MODES = ["eager", "legacy", *([] if OLD_PADDLE else ["pir"])]
LABELS = np.array([0, 3, 5, 7])
BASE = {"batch_size": 4, "steps": 5, "learning_rate": 0.02, "warmup": 0, "head_rate": 1}


def run_steps(mode, card, settings, count=1, rank=0, cluster=None, start=None, first=0):
    recipe = TrainingRecipe(**BASE | settings).settled(0, 1, card.recipe.frames, True, False)
    step = open_step(mode, card, start or Snapshot(load_weights(card)), recipe, CPU, cluster or Cluster())
    found = [step(n, to_paddle(noise(card, n + 10 * rank, 4)), LABELS) for n in range(first, first + count)]
    return [loss for loss, _ in found], found[0][1], step.snapshot()


def without(names, *arguments):
    from serving.paddle_import import import_paddle

    for name in names:
        vars(import_paddle().static).pop(name, None)
    return run_steps(*arguments)


@pytest.fixture(scope="module", params=MODES)
def steps(request):
    """`run_steps` in a process of that mode."""
    with Worker(mode=request.param, variables={"PYTHONPATH": str(ROOT)}) as worker:
        yield lambda *arguments: worker.call(run_steps, request.param, *arguments)


def gradients(run, card, **settings):
    """With no decay, the velocity after one step is the gradient as the optimizer saw it."""
    return run(card, {"weight_decay": 0} | settings)[2].velocities


def test_the_smoothed_loss(steps, tiny):
    (loss,), logits, _ = steps(tiny, {"label_smoothing": 0.2})
    assert loss == pytest.approx(
        -((0.8 * np.eye(8)[LABELS] + 0.2 / 8) * log_softmax(logits, 1)).sum(1).mean(), abs=1e-6
    )


def test_clipping_and_need_clip(steps, tiny):
    raw = gradients(steps, tiny)
    clipped = {name: g for name, g in raw.items() if not name.startswith("fc_0")}
    whole = np.sqrt(sum((g**2).sum() for g in clipped.values()))
    assert min(whole, np.linalg.norm(raw["fc_0.w_0"])) > 0.05 > min(map(np.linalg.norm, clipped.values()))
    expected = {
        "clip_norm": raw | {name: g * min(1, 0.05 / np.linalg.norm(g)) for name, g in clipped.items()},
        "clip_global_norm": raw | {name: g * 0.05 / whole for name, g in clipped.items()},
    }
    for key, wanted in expected.items():
        found = gradients(steps, tiny, **{key: 0.05, "unclipped": ["fc_0.*"]})
        for name in raw:
            np.testing.assert_allclose(found[name], wanted[name], rtol=1e-4, atol=1e-7, err_msg=f"{key} {name}")


def test_decay_spares_batch_norm_and_the_head_has_its_own_rate(steps, tiny):
    raw, before = gradients(steps, tiny), load_weights(tiny).tensors
    after = steps(tiny, {"weight_decay": 0.5, "head_rate": 3})[2].weights.tensors
    for name, decay, rate in (
        ("conv1_weights", 0.5, 1),
        ("bn_conv1_scale", 0, 1),
        ("fc_0.w_0", 0.5, 3),
        ("fc_0.b_0", 0, 3),
    ):
        expected = before[name] - 0.02 * rate * (raw[name] + decay * before[name])
        np.testing.assert_allclose(after[name], expected, atol=1e-6, err_msg=name)


# From Paddle 3.3.1 in eager mode. Modes and versions only reorder float32 sums, which moves a loss by about 1e-6
# at each step; a wrong rate, decay or mask moves it by over 1e-3.
KNOWN_LOSSES = [1.985368, 1.934468, 1.824383, 1.760895, 1.691002]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_five_losses_agree_across_modes_layouts_and_versions(steps, tiny_tsm, layout):
    losses = steps(tiny_tsm, {"layout": layout, "clip_global_norm": 1, "head_rate": 5}, 5)[0]
    assert losses == pytest.approx(KNOWN_LOSSES, abs=1e-4)


def test_a_snapshot_resumes_in_any_mode(steps, tiny_tsm):
    whole, half = run_steps("eager", tiny_tsm, {}, 5)[0], run_steps("eager", tiny_tsm, {}, 2)[2]
    assert steps(tiny_tsm, {}, 3, 0, None, half, 2)[0] == pytest.approx(whole[2:], abs=1e-5)


@pytest.mark.parametrize("mode", MODES[1:])
def test_static_steps_need_no_strategies_and_carry_the_loss_scale(tiny, mode):
    """The classes that later Paddles drop are taken away. The CPU runs the loss scaling of mixed precision."""
    with Worker(mode=mode, variables={"PYTHONPATH": str(ROOT)}) as worker:
        losses = worker.call(without, ["BuildStrategy", "ExecutionStrategy", "CompiledProgram"], mode, tiny, {}, 2)[0]
        assert losses == pytest.approx(run_steps("eager", tiny, {}, 2)[0], abs=1e-5)
        mixed = (mode, tiny, {"amp": True}, 2, 0, None, Snapshot(load_weights(tiny), loss_scale=512.0, good_steps=7))
        if mode == "pir":
            with pytest.raises(ZooError, match="mixed precision needs --mode eager"):
                worker.call(run_steps, *mixed)
            return
        scaled, _, after = worker.call(run_steps, *mixed)
    assert scaled == pytest.approx(losses, abs=1e-2)
    assert (after.loss_scale, after.good_steps) == (512, 9)


def test_a_mode_that_cannot_train_is_refused(tiny, photos):
    mode, reason = ("pir", "cannot train in pir mode") if OLD_PADDLE else ("static", "unknown mode")
    assert reason in refusal("train", card_file(tiny), "--data", photos, "--out", "run", "--mode", mode)


def test_the_schedules():
    cosine = TrainingRecipe(steps=110, warmup=1 / 11, learning_rate=1)
    assert [cosine.rate(step) for step in (0, 9, 10, 60)] == pytest.approx([1 / 11, 10 / 11, 1, 0.5])
    stepped = TrainingRecipe(steps=90, warmup=0, learning_rate=1, schedule="steps")
    assert [stepped.rate(step) for step in (29, 30, 60, 80)] == pytest.approx([1, 0.1, 0.01, 0.001])


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_two_gloo_processes_average_their_gradients(tiny, mode):
    Path("rank.py").write_text(
        f"""
import numpy, zoo
from zoo.core.modes import start_paddle
start_paddle({mode!r})
from tests.zoo.training.test_step import CPU, Cluster, run_steps
cluster, card = Cluster.from_environment(), zoo.load_card({json.dumps(str(card_file(tiny)))})
cluster.connect(CPU)
first = run_steps({mode!r}, card, {{"weight_decay": 0}}, 1, cluster.rank, cluster)[2]
numpy.savez(f"one{{cluster.rank}}", **first.velocities)
numpy.savez(f"three{{cluster.rank}}", **run_steps({mode!r}, card, {{}}, 3, cluster.rank, cluster)[2].weights.tensors)
"""
    )
    launch(2, "rank.py")
    alone = [run_steps("eager", tiny, {"weight_decay": 0}, 1, rank)[2].velocities for rank in (0, 1)]
    for name in alone[0]:
        np.testing.assert_allclose(np.load("one1.npz")[name], (alone[0][name] + alone[1][name]) / 2, atol=1e-6)
        np.testing.assert_array_equal(np.load("three0.npz")[name], np.load("three1.npz")[name])


def test_frozen_batch_norm_keeps_its_statistics_and_still_learns(steps, tiny):
    before, after = load_weights(tiny).tensors, steps(tiny, {"freeze_norm": True})[2]
    assert np.array_equal(after.weights.tensors["bn_conv1_mean"], before["bn_conv1_mean"])
    assert not np.array_equal(steps(tiny, {})[2].weights.tensors["bn_conv1_mean"], before["bn_conv1_mean"])
    expected = run_steps("eager", tiny, {"freeze_norm": True})[2].velocities["conv1_weights"]
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(after.velocities["conv1_weights"], expected, atol=1e-6)
