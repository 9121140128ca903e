"""The pages that PaddleX asks of whoever contributes a new device."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from checkpoints.atomic import write_text
from serving.devices import Device, find_device, parse_device
from serving.paddle_import import import_paddle
from zoo.conformance.machine import driver, installed
from zoo.conformance.support import Support
from zoo.reports.environment import environment
from zoo.runtime.environments import paddle_version
from zoo.runtime.workers import Worker

_SUFFIXES = {"zh": ".md", "en": ".en.md"}


@dataclass(frozen=True, kw_only=True)
class _Facts:
    """The model list's "Test environment". None reads "not tested"."""

    paddle: str
    plugin: str | None
    suite: str | None
    chip: str | None
    system: str
    driver: str | None
    library: str | None


def page_names(device: str) -> list[str]:
    stems = _stems_by_template(parse_device(device)).values()
    return [stem + suffix for stem in stems for suffix in _SUFFIXES.values()]


def _stems_by_template(device: Device) -> dict[str, str]:
    return {
        "model_list.md": f"model_list_{device.kind}",
        "install.md": f"paddlepaddle_install_{device.kind.upper()}",
        "guide.md": "multi_devices_use_guide",
    }


def write_contribution(folder: Path, device: str, models: Sequence[Support], data: Path | None) -> list[Path]:
    """Write the model list, the installation page and the guide's entry, in Chinese (.md) and English (.en.md).

    `data` is what the accuracy was measured on. The pages give only its last name.
    """
    target = parse_device(device)
    context = {
        "device": target,
        "kind": target.entry,
        "models": models,
        "facts": _gather_facts(target),
        "data": data.absolute().name if data else None,
    }
    templates = _templates()
    pages = []
    for template, stem in _stems_by_template(target).items():
        for language, suffix in _SUFFIXES.items():
            page = folder / f"{stem}{suffix}"
            text = templates.get_template(template).render(context, en=language == "en", suffix=suffix)
            write_text(page, text)
            pages.append(page)
    return pages


def _gather_facts(device: Device) -> _Facts:
    with Worker() as worker:
        paddle = worker.call(paddle_version)
        library = worker.call(_operator_library, device)
    machine = environment()
    chip_and_driver = driver(device.entry)
    return _Facts(
        paddle=paddle,
        plugin=installed(device.entry.package),
        suite=machine["software"].get("paddle-zoo"),
        chip=machine["hardware"]["cpu"] if device.is_cpu else chip_and_driver,
        system=machine["hardware"]["system"],
        driver=chip_and_driver,
        library=library,
    )


def _operator_library(wanted: Device) -> str | None:
    """None for a custom device, whose plug-in does not tell Paddle."""
    device = find_device(wanted)
    paddle = import_paddle()
    if device.is_cpu:
        return f"the MKL and oneDNN inside Paddle {paddle.__version__}"
    if device.entry.backend not in ("cuda", "rocm"):
        return None
    library = "cuDNN" if device.is_cuda else "MIOpen"
    version = paddle.get_cudnn_version()
    return f"{library} {version}" if version else None


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["cell"] = _table_cell
    return templates


def _table_cell(value: object) -> str:
    """On one line, and with nothing that would end a Markdown table's cell or open a tag."""
    line = " ".join(str(value).split())
    return line.replace("|", "\\|").replace("<", "&lt;")
