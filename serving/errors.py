import re

from checkpoints.errors import ZooError


class ServingError(ZooError):
    """A model, its configuration, a device or a server cannot be used."""


class MissingPackageError(ZooError):
    def __init__(self, package: str) -> None:
        super().__init__(
            f"{package} is not installed: install paddle-zoo with its `cpu` or `gpu` extra, as in: pip install '.[cpu]'"
        )


def summary(error: BaseException) -> str:
    """One line of any exception. Paddle's bury their cause under a stack trace and hints."""
    text = str(error).rpartition("Error Message Summary:")[2]
    lines = [line.strip() for line in text.splitlines() if any(map(str.isalnum, line))]
    causes = [line for line in lines if re.match(r"\(\w+\) |\w+Error: ", line)]
    cause = next(iter(causes or lines), "")
    cause = re.sub(r" [(]at /[^)]*[)]", "", cause)  # the place in Paddle's C++ source
    return f"{type(error).__name__}: {cause}"[:500].removesuffix(": ")
