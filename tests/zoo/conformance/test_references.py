"""The NumPy side of the suite."""

import numpy as np

from zoo.conformance.references import affine_grid, gradient


def test_the_reference_grid():
    identity = np.eye(2, 3)[None]
    assert affine_grid(identity, 2, 2, align_corners=True)[0, 0, 1].tolist() == [1, -1]
    assert affine_grid(identity, 2, 2, align_corners=False)[0, 0, 1].tolist() == [0.5, -0.5]


def test_a_gradient_is_that_of_the_chosen_input():
    x, y, upstream = np.random.default_rng(0).normal(size=(3, 2, 2))
    np.testing.assert_allclose(gradient(np.multiply, [x, y], 1, upstream), x * upstream, atol=1e-8)
