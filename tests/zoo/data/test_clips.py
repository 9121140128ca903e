"""Clips of every kind give the recipe's frames."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from checkpoints.recipe import Recipe
from tests.support import card_file, zoo_json
from zoo.data.clips import read_frames
from zoo.data.loaders import open_loader
from zoo.data.media import Limits, MediaError
from zoo.data.synthetic import write_clip

RECIPE = Recipe(resize=64, crop=64, frames=8, sampling="fluid")
CODECS = {
    "a.mp4": "libx264",
    "b.mp4": "libx265",
    "c.avi": "mpeg4",
    "d.webm": "libvpx-vp9",
    "e.mkv": "libsvtav1",
    "f.ts": "libx264",
}


def numbered(count):
    """Frames that spell their number in bars of black and white."""
    for number in range(count):
        bars = np.array([255 * (number >> bit & 1) for bit in range(12)], np.uint8)
        yield np.broadcast_to(bars.repeat(8)[None, :, None], (64, 96, 3))


def numbers(frames):
    return [sum(int(frame[32, 8 * bit + 4, 1] > 127) << bit for bit in range(12)) for frame in frames]


@pytest.mark.parametrize("seek", [True, False])
@pytest.mark.parametrize("name", CODECS)
def test_each_codec(name, seek):
    clip = write_clip(Path(name), numbered(80), CODECS[name])
    assert numbers(read_frames(clip, RECIPE.frame_numbers, seek=seek)) == [4, 14, 24, 34, 44, 54, 64, 74]


@pytest.mark.parametrize(
    ("count", "sampling", "expected"),
    [
        (5, "fluid", [0, 1, 2, 3, 4, 0, 1, 2]),
        (5, "paddlevideo", [0] * 8),
        (300, "fluid", [18, 55, 92, 129, 166, 203, 240, 277]),
        (300, "paddlevideo", [18, 56, 93, 131, 168, 206, 243, 281]),
    ],
)
def test_short_and_long_clips(count, sampling, expected):
    clip = write_clip(Path("a.mp4"), numbered(count))
    assert numbers(read_frames(clip, Recipe(frames=8, sampling=sampling).frame_numbers)) == expected


def test_a_variable_rate():
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=30, width=96, height=64)
        for number, pixels in enumerate(numbered(16)):
            frame = av.VideoFrame.from_ndarray(pixels.copy(), format="rgb24")
            frame.pts, frame.time_base = number * number, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert numbers(read_frames(Path("a.mp4"), RECIPE.frame_numbers)) == list(range(0, 16, 2))


def test_a_header_with_a_wrong_frame_count():
    content = bytearray(write_clip(Path("a.avi"), numbered(16), "mpeg4").read_bytes())
    for place in (content.index(b"avih") + 24, content.index(b"strh") + 40):
        content[place] = 200
    Path("a.avi").write_bytes(content)
    with av.open("a.avi") as container:
        assert container.streams.video[0].frames == 200
    assert numbers(read_frames(Path("a.avi"), RECIPE.frame_numbers)) == list(range(0, 16, 2))


def test_a_folder_of_frames_is_in_numerical_order(tmp_path):
    for number, pixels in enumerate(numbered(16)):
        Image.fromarray(pixels).save(f"img{number}.png")
    assert numbers(read_frames(tmp_path, RECIPE.frame_numbers)) == list(range(0, 16, 2))


@pytest.mark.parametrize("full_range", [False, True])
def test_limited_and_full_range_give_the_same_ramp(full_range):
    ramp = np.arange(256, dtype=np.uint8)
    planes = np.full((96, 256), 128, np.uint8)
    planes[:64] = ramp if full_range else np.round(16 + ramp * (219 / 255))
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=30, width=256, height=64, options={"crf": "1"})
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        frame.color_range = stream.codec_context.color_range = 2 if full_range else 1
        container.mux([*stream.encode(frame), *stream.encode()])
    assert np.abs(read_frames(Path("a.mp4"), lambda count: [0])[0][32, :, 1] - ramp.astype(int)).max() <= 3


def test_a_rotated_clip_comes_out_upright(data):
    clip = data / "kinetics/odd/video_90.mov"
    with av.open(clip) as container:
        stored = next(container.decode(video=0))
    assert stored.rotation == -90  # anticlockwise degrees
    np.testing.assert_array_equal(
        read_frames(clip, lambda count: [0])[0], np.rot90(stored.to_ndarray(format="rgb24"), -1)
    )


@pytest.mark.slow
def test_seeking_gives_the_pixels_of_decoding_everything(data):
    clips = [
        path for path in (data / "kinetics").rglob("*.*") if path.suffix in (".mp4", ".mov", ".avi", ".mkv", ".webm")
    ]
    assert len(clips) == 16
    for clip in clips:
        sought, decoded = (read_frames(clip, RECIPE.frame_numbers, seek=seek) for seek in (True, False))
        np.testing.assert_array_equal(sought, decoded, clip.name)


@pytest.mark.parametrize("loader", ["dali", "reference"])
def test_damaged_clips_are_named_and_the_rest_load(loader):
    good = write_clip(Path("a.mp4"), numbered(16))
    Path("cut.mp4").write_bytes(good.read_bytes()[:900])
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    loaded = open_loader(loader, RECIPE, 4, 2)([Path("cut.mp4"), good, Path("list.mp4"), Path("absent.mp4")])
    assert (loaded.inputs.shape, sorted(loaded.failures)) == ((1, 8, 3, 64, 64), [0, 2, 3])


@pytest.mark.parametrize("limits", [Limits(frames=10), Limits(pixels=1000), Limits(clip_bytes=100)])
def test_limits(limits):
    with pytest.raises(MediaError, match="over the limit"):
        read_frames(write_clip(Path("a.mp4"), numbered(16)), RECIPE.frame_numbers, limits)


@pytest.mark.oldest
@pytest.mark.slow
def test_check_takes_a_video_card(tiny_tsm):
    for number, name in enumerate(("ant/a.mp4", "bee/b.mp4")):
        write_clip(Path("clips", name), numbered(9 + number))
    result = zoo_json("check", card_file(tiny_tsm), "--data", "clips")
    assert (result["verdict"], result["accuracy"]["samples"]) == ("measured", 2)
