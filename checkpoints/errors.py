"""Errors that the user can act on. The command line prints their message and exits with code 2."""

from collections.abc import Sequence


class ZooError(Exception):
    """The input, the usage or the machine does not allow the job.

    The base class of the zoo's own errors, such as `CardError`, `DownloadError` and `CheckpointError`. Its message
    is written for the user: the command line prints it on one line, without a traceback, and exits with code 2.
    A check that fails is no error; it is a result with a verdict.
    """


class CardError(ZooError):
    """A card is unknown or malformed."""


class DownloadError(ZooError):
    """Weights could not be fetched whole."""


class CheckpointError(ZooError):
    """A file is not a readable checkpoint, or not one of the wanted network."""


def some(items: Sequence[str], most: int = 5) -> str:
    """Join the first few items for a message, and count the rest."""
    rest = len(items) - most
    return ", ".join(items[:most]) + (f" and {rest} more" if rest > 0 else "")
