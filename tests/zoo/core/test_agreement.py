"""The one comparison of outputs."""

import numpy as np
import pytest

from zoo.core.agreement import agreement


def test_one_wrong_logit_among_thousands_is_seen():
    expected = np.zeros((8, 1000), np.float32)
    actual = expected.copy()
    actual[3, 7] = 0.5
    compared = agreement("x", actual, expected)
    assert (compared.difference, compared.tolerance, compared.passed) == (0.5, 1e-4, False)
    assert agreement("x", actual, expected, 1e-4, pictures=True).difference == 0.5 / 8000


def test_the_tolerance_grows_with_large_logits_only():
    assert not agreement("x", [10.0005], [10.0]).passed
    assert agreement("x", [200.0005], [200.0]).passed


@pytest.mark.parametrize("pictures", [False, True])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([np.nan, 1], [1, 1]),
        ([1, 1], [np.nan, 1]),
        ([1, 1], [np.inf, 1]),
        ([np.inf], [np.inf]),
        ([1], [1, 1]),
        (np.uint8([0]), np.uint8([255])),
    ],
)
def test_what_cannot_be_compared_never_agrees(actual, expected, pictures):
    assert not agreement("x", actual, expected, pictures=pictures).passed
