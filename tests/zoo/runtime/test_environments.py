"""Naming the Paddle and the DALI of an environment."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo.runtime.environments import requirement


def test_what_names_a_paddle():
    Path(wheel := "paddlepaddle_gpu-3.4.0-cp311-cp311-linux_x86_64.whl").touch()
    named = ("3.2", "3.4.0.dev20260308", "paddlepaddle-gpu>=3", wheel)
    assert [zoo.Stack(text).requirements()[0] for text in named] == [
        "paddlepaddle==3.2.*",
        "paddlepaddle==3.4.0.dev20260308",
        "paddlepaddle-gpu>=3",
        str(Path(wheel).absolute()),
    ]
    assert [zoo.Stack(text).accepts("3.2.2") for text in named] == [True, False, True, False]
    assert zoo.Stack("3.3", "nvidia-dali-cuda130==2.4.0").requirements()[1] == "nvidia-dali-cuda130==2.4.0"


@given(st.text("paddle-=3.1whl; *", max_size=16))
def test_any_text_is_a_paddle_or_refused(text):
    try:
        assert requirement(text, "paddlepaddle").strip().startswith("paddlepaddle")
    except zoo.ZooError as error:
        assert text in str(error)
