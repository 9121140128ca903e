"""PIR exports written again as legacy programs, which Paddle's INT8 passes need. Paddle only translates to PIR."""

from zoo.deployment.legacy.writing import write_as_legacy

__all__ = ["write_as_legacy"]
