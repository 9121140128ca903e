"""Chosen frames of a clip or of a folder of frames, as upright RGB pixels.

A frame's number is its place in presentation order. No header's frame count or frame rate is believed.
"""

import bisect
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np

from checkpoints.checkpoint import Array
from zoo.data.media import FILE_LIMITS, IMAGE_SUFFIXES, Limits, Media, MediaError, check_file
from zoo.data.pictures import decode_image

Choice = Callable[[int], list[int]]
"""From a clip's number of frames to the numbers of those wanted."""

# FFmpeg's playlist formats would open other files and addresses.
_CONTAINERS = "mov,mp4,matroska,webm,avi,mpeg,mpegts,flv"
# In these, one packet is one shown frame and carries its timestamp, so frames can be counted undecoded.
_INDEXED_CONTAINERS = ("mov", "matroska")
_INDEXED_CODECS = ("h264", "hevc", "vp9", "av1")


@dataclass(frozen=True)
class Outline:
    """What a clip's packets say without being decoded, in decoding order."""

    times: list[int]
    keyframes: list[int]
    shown: list[int]
    """The packets of the frames that are shown, in presentation order."""
    reliable: bool


def read_frames(media: Media, choose: Choice, limits: Limits = FILE_LIMITS, *, seek: bool = True) -> list[Array]:
    """With `seek`, only what the chosen frames depend on is decoded, where the clip's packets allow that."""
    if isinstance(media, Path) and media.is_dir():
        return _folder_frames(media, choose, limits)
    outline = read_outline(media, limits)
    count = len(outline.shown)
    if seek and outline.reliable and (frames := _sought(media, outline, choose(count), limits)):
        return frames
    frames_by_number, actual = _decoded(media, numbers := choose(count), limits)
    if actual != count:
        frames_by_number, _ = _decoded(media, numbers := choose(actual), limits)
    return [frames_by_number[number] for number in numbers]


def read_outline(media: Media, limits: Limits) -> Outline:
    times: list[int] = []
    keyframes, shown, timed = [], [], True
    with _video(media, limits) as (container, stream):
        for packet in _packets(container, stream):
            if packet.is_corrupt:
                raise MediaError(f"damaged clip: it is cut or corrupt after {len(times)} frames")
            if packet.is_keyframe:
                keyframes.append(len(times))
            if not packet.is_discard:
                shown.append(len(times))
            timed &= packet.pts is not None
            times.append(packet.pts or 0)
            _check_length(len(times), limits)
        reliable = (
            container.format.name.startswith(_INDEXED_CONTAINERS)
            and stream.codec_context.codec.canonical_name in _INDEXED_CODECS
        )
    if not shown:
        raise MediaError("the clip has no frames")
    shown.sort(key=times.__getitem__)
    # Frames before the first keyframe cannot be decoded, so a decoder would count fewer than the packets.
    starts_whole = keyframes[:1] == [0] and times[0] <= times[shown[0]]
    return Outline(times, keyframes, shown, reliable and timed and starts_whole and len(set(times)) == len(times))


def upright_size(media: Media, limits: Limits) -> tuple[int, int] | None:
    """The (width, height) of a clip that is shown as it is stored; None for one that is rotated."""
    with _video(media, limits) as (container, stream):
        for frame in container.decode(stream):
            return None if frame.rotation else (frame.width, frame.height)
    return None


@contextmanager
def _video(media: Media, limits: Limits) -> Iterator[tuple[Any, Any]]:
    check_file(media, limits.clip_bytes)
    try:
        with (
            io.BytesIO(media) if isinstance(media, bytes) else media.open("rb") as file,
            av.open(file, "r", container_options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore") as box,
        ):
            stream: Any = box.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise MediaError("the file has no video that can be decoded")
            limits.check_size(stream.codec_context.width, stream.codec_context.height)
            stream.codec_context.options = {"max_pixels": str(limits.pixels)}
            stream.codec_context.thread_count = 1  # clips are decoded side by side
            yield box, stream
    except (av.FFmpegError, OSError) as error:
        raise MediaError(f"not a readable clip: {str(error.strerror).lower()}") from None


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    return (packet for packet in container.demux(stream) if packet.size)


def _check_length(count: int, limits: Limits) -> None:
    if count > limits.frames:
        raise MediaError(f"the clip is over the limit of {limits.frames:,} frames")


def _pixels(frame: Any) -> Array:
    return np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def _decoded(media: Media, numbers: list[int], limits: Limits) -> tuple[dict[int, Array], int]:
    """Decode the whole clip: the wanted frames, and how many there really are."""
    frames, count = {}, 0
    with _video(media, limits) as (container, stream):
        for frame in container.decode(stream):
            if count in numbers:
                frames[count] = _pixels(frame)
            count += 1
            _check_length(count, limits)
    if not count:
        raise MediaError("the clip has no frames that can be decoded")
    return frames, count


def _sought(media: Media, outline: Outline, numbers: list[int], limits: Limits) -> list[Array] | None:
    """Decode each group of pictures only up to its last wanted frame, leaving out frames that nothing
    refers to. None if a wanted frame did not come out."""
    wanted = [outline.shown[number] for number in numbers]
    needed: set[int] = set()
    for packet in wanted:
        group = bisect.bisect_right(outline.keyframes, packet) - 1
        if outline.times[outline.keyframes[group]] > outline.times[packet]:
            group -= 1  # shown before its keyframe, so it refers to the group before
        needed.update(range(outline.keyframes[group], packet + 1))
    times, last = {outline.times[packet] for packet in wanted}, max(wanted)
    frames: dict[int, Array] = {}
    with _video(media, limits) as (container, stream):
        decoder = stream.codec_context
        skips = decoder.codec.canonical_name == "h264"
        for number, packet in zip(range(last + 1), _packets(container, stream), strict=False):
            if number not in needed:
                continue
            decoder.skip_frame = "NONREF" if skips and number not in wanted else "DEFAULT"
            decoded = decoder.decode(packet)
            if number + 1 not in needed:
                decoded += decoder.decode(None)
                decoder.flush_buffers()
            frames |= {frame.pts: _pixels(frame) for frame in decoded if frame.pts in times}
    return [frames[outline.times[packet]] for packet in wanted] if len(frames) == len(times) else None


def _folder_frames(folder: Path, choose: Choice, limits: Limits) -> list[Array]:
    try:
        files = [f for f in folder.iterdir() if f.suffix.lower() in IMAGE_SUFFIXES and not f.name.startswith(".")]
    except OSError as error:
        raise MediaError(str(error.strerror).lower()) from None
    if not files:
        raise MediaError("the folder has no frames")
    _check_length(len(files), limits)
    # frame2 comes before frame10.
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name.lower()))
    frames = []
    for number in choose(len(files)):
        try:
            frames.append(decode_image(files[number], limits))
        except MediaError as error:
            raise MediaError(f"frame {files[number].name}: {error}") from None
    return frames
