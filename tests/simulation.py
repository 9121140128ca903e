"""A made-up machine, as noisy as a shared one, on which the true cost of everything is known."""

import math

import numpy as np


class NoisyMachine:
    """Its speed wanders by about 20%, each process is off by 3% for life and each step by 4%, and bursts come."""

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        self._slowness = 0.0

    def wait(self, steps=1):
        kept = 0.995**steps
        self._slowness = kept * self._slowness + self._random.normal(0, 0.2 * math.sqrt(1 - kept**2))

    def process(self, cost, follows=1.0):
        """The Timer of a fresh process. With `follows` 0 it does not feel the machine, like one that sleeps."""
        luck = self._random.normal(0, 0.03)

        def timer():
            self.wait()
            burst = self._random.uniform(0, 0.4) if self._random.random() < 0.03 else 0
            return cost * math.exp(follows * (self._slowness + luck + burst + self._random.normal(0, 0.04)))

        return timer

    def side(self, cost):
        return lambda resources: self.process(cost)
