"""Which factories may run. A card is data, so the code that it names runs only on the user's word."""

import json
import os

from checkpoints.errors import CardError
from checkpoints.network import Network

VISION_MODELS = "paddle.vision.models"
_VARIABLE = "ZOO_TRUSTED_FACTORIES"
"""Workers inherit it, and with it the trust."""


def trust(network: Network) -> None:
    """Let this one factory run, in this process and in those that it starts."""
    if not is_trusted(network):
        os.environ[_VARIABLE] = json.dumps([*_trusted(), _identity(network)])


def is_trusted(network: Network) -> bool:
    return network.factory is None or is_paddles_own(network) or _identity(network) in _trusted()


def require_trust(network: Network) -> None:
    if not is_trusted(network):
        raise CardError(
            f"the card's factory {network.factory} is code from outside {VISION_MODELS}: if you trust it, "
            "pass --trust-code, or in Python call zoo.load_card(..., trust_code=True)"
        )


def is_paddles_own(network: Network) -> bool:
    """By its name. Whoever calls it must still see that it is one of the models, and nothing else of that package."""
    module = (network.factory or "").rpartition(":")[0]
    is_in_the_package = VISION_MODELS in (module, module.rpartition(".")[0]) and not module.endswith(".py")
    return is_in_the_package and network.code is None


def _trusted() -> list[str]:
    return list(json.loads(os.environ.get(_VARIABLE) or "[]"))


def _identity(network: Network) -> str:
    return f"{network.factory} in {network.code}"
