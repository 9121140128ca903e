"""Memory follows the job, and not the size of the pictures in its files."""

import io
import shutil
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import zoo
from serving.client import Client
from tests.support import card_file, python, write_photo
from zoo.data.loaders import open_loader
from zoo.data.media import IMAGE_SUFFIXES
from zoo.data.pictures import decode_image
from zoo.data.synthetic import write_clips

TWO_GB = 2 * 10**9


def huge_png(mode):
    """49 megapixels, in a few kilobytes."""
    encoded = io.BytesIO()
    Image.new(mode, (7000, 7000)).save(encoded, "PNG")
    return encoded.getvalue()


@pytest.mark.parametrize("loader", ["dali", "reference"])
@pytest.mark.parametrize("video", [False, True])
def test_a_batch_in_parts_is_the_same_batch(tiny, tiny_tsm, loader, video, monkeypatch):
    if video:
        write_clips(Path("clips"), 3)
    good = sorted(Path("clips").iterdir()) if video else [write_photo(Path(f"{n}.jpg"), n) for n in range(3)]
    files = [b"", good[0], good[1].read_bytes()[:900], good[1], Path("absent"), good[2]]
    load = open_loader(loader, (tiny_tsm if video else tiny).recipe, len(files), 2)
    whole = load(files)
    monkeypatch.setattr("zoo.data.budget.PIXELS_IN_FLIGHT", 1)
    in_parts = load(files)
    assert list(whole.failures) == [0, 2, 4]
    assert in_parts.failures == whole.failures
    np.testing.assert_array_equal(in_parts.inputs, whole.inputs)


def test_a_picture_decodes_in_strips_as_it_does_whole(data, monkeypatch):
    files = [file for file in sorted((data / "odd-images").rglob("*")) if file.suffix.lower() in IMAGE_SUFFIXES]
    whole = list(map(decode_image, files))
    assert len(whole) > 10
    monkeypatch.setattr("zoo.data.pictures._PIXELS_IN_A_STRIP", 1000)
    for file, expected in zip(files, whole, strict=True):
        np.testing.assert_array_equal(decode_image(file), expected)


@pytest.mark.slow
@pytest.mark.parametrize(("loader", "mode"), [("dali", "RGB"), ("dali", "1"), ("reference", "RGBA")])
def test_validating_24_huge_pictures(tiny, loader, mode):
    Path("d/ant").mkdir(parents=True)
    Path("d/ant/0.png").write_bytes(huge_png(mode))
    for number in range(1, 24):
        shutil.copy("d/ant/0.png", f"d/ant/{number}.png")
    code = """
        import json, pathlib, re, sys, zoo
        result = zoo.validate(sys.argv[1], "d", loader=sys.argv[2], batch_size=12)
        peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
        print(json.dumps([result.samples, 1024 * int(peak)]))
    """
    samples, peak = python(code, card_file(tiny), loader)
    print(f"{peak / 1e9:.2f} GB")
    assert samples == 24
    assert peak < TWO_GB


@contextmanager
def watching_memory(pid):
    """Yields a list with the peaks of what a process and its descendants hold together, each shared page once."""
    sizes = []
    done = threading.Event()

    def watch():
        while not done.wait(0.1):
            with suppress(psutil.Error):
                family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
                # The exact count walks every page. The resident size is never less, and costs nothing.
                if sum(process.memory_info().rss for process in family) > max(sizes, default=0):
                    sizes.append(sum(process.memory_full_info().pss for process in family))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield sizes
    finally:
        done.set()
        thread.join()


@pytest.mark.slow
def test_serving_32_huge_pictures_in_one_request(tiny):
    request = {"file": np.array([[huge_png("1")]] * 32, object)}
    with (
        zoo.serve([tiny], hang_seconds=20) as server,  # the request takes longer, and is no hang
        closing(Client(server.endpoints.url("http"), "tiny_ensemble")) as client,
        watching_memory(server.pid) as sizes,
    ):
        answer = client.infer(request)
    print(f"{max(sizes) / 1e9:.2f} GB")
    assert answer["probabilities"].shape == (32, 8)
    assert max(sizes) < TWO_GB
