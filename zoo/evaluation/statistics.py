"""95% confidence intervals for an accuracy, and for the change between two on the same samples."""

import math
from statistics import NormalDist

from scipy.optimize import brentq

Interval = tuple[float, float]
Z = NormalDist().inv_cdf(0.975)


def accuracy_interval(correct: int, samples: int) -> Interval:
    """Wilson's score interval."""
    share, pull = correct / samples, Z * Z / samples
    reach = Z * math.sqrt(share * (1 - share) / samples + pull / (4 * samples))
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return 0.0 if correct == 0 else low, 1.0 if correct == samples else high


def change_interval(gained: int, lost: int, samples: int) -> Interval:
    """Tango's score interval for paired proportions. It stays honest when no sample changed."""
    return _lower_limit(gained, lost, samples), -_lower_limit(lost, gained, samples)


def _lower_limit(gained: int, lost: int, samples: int) -> float:
    def excess(change: float) -> float:
        # The likeliest share of lost samples given `change`, as the root of a quadratic.
        b = -gained - lost + (2 * samples - gained + lost) * change
        c = -lost * change * (1 - change)
        share = (math.sqrt(max(b * b - 8 * samples * c, 0)) - b) / (4 * samples)
        variance = samples * (2 * share + change * (1 - change))
        return gained - lost - samples * change - Z * math.sqrt(max(variance, 0))

    if lost == samples:
        return -1.0
    return float(brentq(excess, -1, (gained - lost) / samples - 1e-12))
