"""The check of a training step fails for a step that moves the loss in a wrong way."""

import pytest

from checkpoints.card import DEFAULT_CARD, load_card
from checkpoints.loading import load_weights
from serving.devices import CPU
from zoo.training import eager_step
from zoo.training.descent import measure_descent


@pytest.mark.oldest
def test_a_right_step_passes(tiny, tiny_tsm):
    for card in (tiny, tiny_tsm):
        descent = measure_descent(card, load_weights(card), CPU)
        assert descent.passed
        assert descent.actual == pytest.approx(descent.expected, rel=0.1)


@pytest.mark.slow
def test_a_right_step_of_the_real_weights_passes():
    card = load_card(DEFAULT_CARD)
    assert measure_descent(card, load_weights(card), CPU).passed


@pytest.mark.parametrize("factor", [-1, 0, 0.5, 2])
def test_a_wrong_gradient_fails(tiny, monkeypatch, factor):
    right_loss = eager_step.smoothed_loss

    def with_a_wrong_gradient(logits, labels, smoothing):
        logits.register_hook(lambda gradient: gradient * factor)
        return right_loss(logits, labels, smoothing)

    monkeypatch.setattr(eager_step, "smoothed_loss", with_a_wrong_gradient)
    assert not measure_descent(tiny, load_weights(tiny), CPU).passed
