"""PaddleX's pages for a device."""

from pathlib import Path

from zoo.conformance.pages import write_contribution
from zoo.conformance.support import STEPS, Support


def test_the_pages_come_in_two_languages_and_link_to_their_own():
    states = dict.fromkeys(STEPS, "passed") | {"accuracy": "76.50 (n=200)", "serve": "crashed"}
    model = Support("resnet", 97.71, states, {})
    pages = write_contribution(Path("run"), "cpu", [model], Path("/private/a|b"))
    texts = {page.name: page.read_text() for page in pages}
    assert len(texts) == 6
    english = texts["model_list_cpu.en.md"]
    assert "| resnet | 76.50 (n=200) | 97.7 | passed | passed | passed | crashed | passed |" in english
    assert "measured on `a\\|b`" in english
    assert "| 通过 | 崩溃 | 通过 |" in texts["model_list_cpu.md"]
    assert "(model_list_cpu.en.md)" in texts["multi_devices_use_guide.en.md"]
    assert "(paddlepaddle_install_CPU.md)" in texts["multi_devices_use_guide.md"]
