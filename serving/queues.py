"""How many requests may wait for a model.

Triton's own limit, `max_queue_size`, has its batcher wait for a free instance, and an instance that becomes free does
not wake it: only a later request or a timer of 0.5 s does. So the queue is left open, and the model refuses what it is
handed until it has refused as many as were over the limit.
"""

import re
from pathlib import Path

from checkpoints.formats.triton import CONFIG, without_strings_and_comments
from serving.errors import ServingError
from serving.options import Config
from serving.signature import QUEUE_LIMIT

PARAMETER = "queue_limit"
USUAL_LIMIT = {PARAMETER: {"string_value": str(QUEUE_LIMIT)}}
"""Among a configuration's parameters."""
_ASKS_FOR_BATCHING = re.compile(rb"\bdynamic_batching\b")


class Shedding:
    """Which batches an instance refuses.

    Each round of refusals ends with a batch that is answered, however many wait by then. Otherwise clients that try
    again at once would keep the queue over its limit, and nothing would ever be answered.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._left_to_refuse: int | None = None
        """In this round. None between rounds."""

    def refuses(self, in_hand: int, waiting: int) -> bool:
        """Asked once for each batch. `waiting` are the requests behind it."""
        if self._left_to_refuse is None:
            self._left_to_refuse = waiting - self.limit
        if waiting <= self.limit or self._left_to_refuse <= 0:
            self._left_to_refuse = None
            return False
        self._left_to_refuse -= in_hand
        return True


def queue_limit(config: Config, model_folder: Path) -> int | None:
    """The parameter's, or the usual one where dynamic batching was completed: completion cannot add a parameter."""
    if entry := config.get("parameters", {}).get(PARAMETER):
        text = entry.get("string_value", "").strip()
        if not text.isdecimal() or len(text) > 18:
            raise ServingError(f"{PARAMETER} must be a whole number of requests, or 0 for no limit, not {text!r}")
        return int(text) or None
    file = model_folder / CONFIG
    written = file.is_file() and _ASKS_FOR_BATCHING.search(without_strings_and_comments(file.read_bytes()))
    return QUEUE_LIMIT if "dynamic_batching" in config and not written else None


def without_queue_limit(config: Config) -> Config:
    """What is left for the predictor."""
    parameters = {key: entry for key, entry in config.get("parameters", {}).items() if key != PARAMETER}
    return {**config, "parameters": parameters}
