"""The quantiser's arithmetic and its choice, without Paddle."""

import math

import numpy as np
import pytest

from zoo.deployment.int8.choice import TOLERANCE, choose
from zoo.deployment.int8.errors import relative_error
from zoo.deployment.int8.layers import Layer
from zoo.deployment.int8.ranges import METHODS, Magnitudes, largest, least_squares, percentile, seven_bits
from zoo.deployment.int8.rounding import rounded_filters, rounded_matrix


def seen(*batches):
    magnitudes = Magnitudes()
    for batch in batches:
        magnitudes.add(np.asarray(batch, np.float32))
    return magnitudes


def error_in_8_bits(values, limit):
    step = limit / 255
    return np.mean((np.minimum(np.rint(values / step), 255) * step - values) ** 2)


def test_the_largest_magnitude_is_of_all_batches_and_of_either_sign():
    assert largest(seen([1e-3, 2e-3], [-3e4, 5], [np.inf, np.nan])) == pytest.approx(3e4, rel=0.005)
    assert seen([1], [-1]).is_signed
    assert not seen([1, -0.0]).is_signed


def test_a_percentile_clips_a_lone_outlier():
    assert percentile(seen(np.linspace(0, 1, 1_000_000), [500])) == pytest.approx(1, rel=0.01)


def test_least_squares_is_as_good_as_the_best_range_found_by_trying():
    values = np.random.default_rng(0).exponential(size=400_000) ** 1.5
    best = min(error_in_8_bits(values, limit) for limit in np.linspace(5, values.max(), 30))
    assert error_in_8_bits(values, least_squares(seen(values))) < 1.05 * best


def test_only_an_unsigned_tensor_has_a_bit_to_give_up():
    assert seven_bits(seen([0, 3])) == 2 * least_squares(seen([0, 3]))
    assert seven_bits(seen([-1, 3])) == least_squares(seen([-1, 3]))


@pytest.mark.parametrize("method", METHODS.values())
def test_a_tensor_of_zeros_gets_a_usable_range(method):
    assert 0 < method(seen(np.zeros(9))) < math.inf


@pytest.mark.parametrize("groups", [1, 2])
def test_rounded_filters_lie_on_the_grid_and_keep_each_outputs_mean(groups):
    random = np.random.default_rng(0)
    filters = random.standard_normal((16, 32, 3, 3)).astype(np.float32)
    filters[0] = 0
    means = random.uniform(0, 2, 32 * groups)
    rounded = rounded_filters(filters, means)

    assert not rounded[0].any()
    step = np.abs(filters[1:]).max(axis=(1, 2, 3), keepdims=True) / 127
    levels = rounded[1:] / step
    np.testing.assert_allclose(levels, np.rint(levels), atol=1e-3)
    np.testing.assert_allclose(np.abs(levels).max(axis=(1, 2, 3)), 127, atol=1e-3)
    assert np.abs(levels - filters[1:] / step).max() <= 0.75

    def shift(levels):
        of_each_output = np.repeat(means.reshape(groups, 32), 16 // groups, axis=0)[1:]
        return np.abs(((levels - filters[1:] / step).sum(axis=(2, 3)) * of_each_output).sum(axis=1)).mean()

    assert shift(levels) < shift(np.rint(filters[1:] / step)) / 5


def test_a_matrix_is_rounded_by_its_columns():
    matrix = np.random.default_rng(0).standard_normal((40, 3)).astype(np.float32) * [1, 100, 0.01]
    as_filters = rounded_filters(matrix.T.reshape(3, 40, 1, 1), np.ones(40))
    np.testing.assert_array_equal(rounded_matrix(matrix, np.ones(40)), as_filters.reshape(3, 40).T)


def test_the_error_is_that_of_the_worst_output():
    expected = [[np.array([-1.0, 1.0]), np.array([-100.0, 100.0])]]
    assert relative_error([[np.array([-0.8, 1.2]), np.array([-99.0, 101.0])]], expected) == pytest.approx(0.2)
    assert relative_error(expected, expected) == 0
    assert relative_error([[np.array([np.nan, 1]), expected[0][1]]], expected) == math.inf
    assert relative_error([[np.array([1.0]), expected[0][1]]], expected) == math.inf


@pytest.mark.parametrize(
    ("ours", "theirs", "error"),
    [
        ([0] * 49 + [1] + [1] * 50, [0] * 50 + [1] * 50, 1 / 50),
        ([0] * 49 + [18] + [1] * 50, [0] * 50 + [1] * 50, 1 / 50),
        ([0] * 100, [0] * 97 + [1] * 3, 1),
        ([0] * 50 + [12] * 50, [0] * 50 + [12] * 25 + [13] * 25, 1 / 2),
    ],
    ids=["a label", "a label with a far number", "a small foreground that is lost", "a class lost to its neighbour"],
)
def test_the_error_of_labels(ours, theirs, error):
    assert relative_error([[np.array(ours)]], [[np.array(theirs)]], has_labels=True) == pytest.approx(error)


def test_grey_levels_are_quantities():
    assert relative_error([[np.array([1, 201])]], [[np.array([0, 200])]]) == pytest.approx(1 / 100)


def choose_among(errors_and_work):
    layers = {name: Layer(0, True, name, "", "", None) for name in errors_and_work}

    def trial(in_int8, method, share=1):
        factor = {"coarse": 2, "fine": 1}[method]
        return factor * math.hypot(*(errors_and_work[layer.weights][0] for layer in in_int8))

    choice = choose({layers[name]: work for name, (_, work) in errors_and_work.items()}, ["coarse", "fine"], trial)
    return [layer.weights for layer in choice.in_float], choice


def test_nothing_stays_in_float_within_the_tolerance():
    in_float, choice = choose_among({"a": (0.06, 1), "b": (0.06, 1)})
    assert (in_float, choice.method) == ([], "fine")


def test_what_stays_in_float_is_what_mends_most_for_its_work():
    in_float, choice = choose_among({"dear": (0.09, 100), "cheap": (0.08, 1), "wild": (5, 50), "calm": (0, 1)})
    assert in_float == ["wild", "cheap"]
    assert choice.error <= TOLERANCE


def test_a_layer_on_which_onednn_fails_stays_in_float():
    in_float, choice = choose_among({"a": (0.01, 1), "fails": (math.inf, 50), "b": (0.01, 1)})
    assert (in_float, choice.method) == (["fails"], "fine")


def test_every_layer_may_have_to_stay():
    assert choose_among({"a": (0.5, 1), "b": (0.2, 1)})[1].in_int8 == []
