"""DALI gives the reference loader's pictures, on a CPU and on a GPU. Nothing here needs Paddle."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from checkpoints.recipe import Recipe
from tests.support import LEVELS, level_errors, write_photo
from zoo.data.loaders import in_batches, open_dali, open_loader
from zoo.data.pictures import decode_image
from zoo.data.views import RandomView

RECIPE = Recipe(**LEVELS)
MOST_LEVELS = 1.1
"""By how many of its 255 levels a picture may differ from the reference, on average."""


def reference(files, recipe=RECIPE):
    return open_loader("reference", recipe, len(files), 2)(files)


@pytest.fixture(scope="module")
def real_photos(data):
    return sorted((data / "imagenet/full-size").rglob("*.JPEG"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pillow-bilinear", "pillow-bicubic", "opencv-linear"])
def test_real_photos(real_photos, name, dali_device):
    recipe = Recipe(filter=name, **LEVELS)
    loaded = open_dali(recipe, len(real_photos), 2, dali_device)(real_photos)
    assert len(loaded.inputs) == 252
    assert level_errors(loaded.inputs, reference(real_photos, recipe).inputs).max() < MOST_LEVELS


def test_odd_images(data, dali_device):
    files = sorted((data / "odd-images").iterdir())
    loaded, expected = open_dali(RECIPE, len(files), 2, dali_device)(files), reference(files)
    assert loaded.failures == expected.failures == {}
    assert level_errors(loaded.inputs, expected.inputs).max() < MOST_LEVELS


def test_a_turned_photo_comes_out_upright(data):
    upright, turned = (decode_image(data / f"odd-images/Landscape_{n}.jpg").astype(int) for n in (1, 6))
    assert np.abs(upright - turned).mean() < 5


def test_a_picture_does_not_depend_on_its_batch(real_photos, dali_device):
    files = real_photos[:64]
    loader = open_dali(RECIPE, len(files), 2, dali_device)
    whole = loader(files).inputs
    np.testing.assert_array_equal(loader(files[::-1]).inputs[::-1], whole)
    batches = [loaded for _, loaded in in_batches(loader, files, 7)]  # each must outlive the later ones
    np.testing.assert_array_equal(np.concatenate([loaded.inputs for loaded in batches]), whole)


def test_the_batch_lies_on_the_device(dali_device):
    batch = open_dali(RECIPE, 1, 1, dali_device)([write_photo(Path("a.jpg"))]).batch
    assert type(batch).__name__ == f"TensorList{dali_device.kind.upper()}"


def test_blue_first(dali_device):
    files = [write_photo(Path("a.jpg"))]
    rgb, bgr = (open_dali(Recipe(channels=order, **LEVELS), 1, 1, dali_device)(files) for order in ("rgb", "bgr"))
    np.testing.assert_array_equal(bgr.inputs, rgb.inputs[:, ::-1])


def test_damaged_pictures_are_named_and_the_rest_load(dali_device):
    jpeg, png = (write_photo(Path(name), size=(320, 240)).read_bytes() for name in ("a.jpg", "b.png"))
    spoilt_png = png[:5000] + bytes(100) + png[5100:]  # whole to look at, so it is DALI that fails
    files = [b"", jpeg, jpeg[: len(jpeg) // 2], spoilt_png, png]
    loader = open_dali(RECIPE, len(files), 2, dali_device)
    loaded = loader(files)
    assert sorted(loaded.failures) == [0, 2, 3]
    np.testing.assert_array_equal(loaded.inputs, loader([jpeg, png]).inputs)


@pytest.mark.parametrize("loader", ["dali", "reference"])
def test_antialiasing_follows_the_recipe(loader, dali_device):
    Image.fromarray(np.tile(np.uint8([0, 255]), (1000, 500))).save("stripes.png")
    spread = {
        name: open_loader(loader, Recipe(filter=name), 1, 1, dali_device)([Path("stripes.png")]).inputs[0, 0].std()
        for name in ("pillow-bilinear", "opencv-linear")
    }
    assert spread["pillow-bilinear"] < 0.1 < 1 < spread["opencv-linear"]


def test_a_random_view_crops_and_flips(dali_device):
    Image.fromarray(np.tile(np.arange(256, dtype=np.uint8), (200, 1))).save("ramp.png")
    recipe = Recipe(resize=32, crop=32, **LEVELS)
    views = [RandomView(recipe, (seed,)) for seed in range(16)]
    rows = open_dali(recipe, 16, 1, dali_device)([Path("ramp.png")] * 16, views).inputs[:, 0, 16]
    sides = np.array([view.region(256, 200)[:, 1] for view in views])
    np.testing.assert_allclose(rows[:, [0, -1]], sides, atol=5)
    assert 3 < (sides[:, 0] > sides[:, 1]).sum() < 13
