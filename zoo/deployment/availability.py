"""Whether a model can have a precision on a device, asked before any program is written."""

from checkpoints.card import Card
from checkpoints.errors import ZooError
from serving.devices import Device
from serving.options import PRECISIONS
from serving.paddle_import import import_paddle
from zoo.deployment.precisions import TENSORRT

CHOICES = (*PRECISIONS, TENSORRT)


def precisions_on(device: Device) -> list[str]:
    """All below float32 that its kind can have, whether they are worth trying or not."""
    return ["bfloat16", "int8"] if device.is_cpu else ["float16", *([TENSORRT] if device.is_cuda else [])]


def check_name(precision: str) -> None:
    if precision not in CHOICES:
        raise ZooError(f"unknown precision {precision!r}: choose {', '.join(CHOICES)}")


def check_precision(card: Card, precision: str, device: Device) -> None:
    check_name(precision)
    if precision == "float32":
        return
    there = precisions_on(device)
    if precision not in there:
        raise ZooError(f"{precision} is not to be had on {device}, which has {', '.join(['float32', *there])}")
    if device.is_cpu and card.network.onednn is False:
        raise ZooError(f"{precision} needs oneDNN, which the card of {card.name} turns off")
    if precision == "bfloat16" and not import_paddle().base.core.supports_bfloat16():
        raise ZooError("bfloat16 needs a processor with AVX-512, and this one has none")
    if precision == TENSORRT and not card.is_classifier:
        raise ZooError(f"{TENSORRT} needs the input shapes, and only a classifier's are known: write them by hand")
