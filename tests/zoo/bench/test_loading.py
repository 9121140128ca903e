"""The loaders that are timed: what they deliver, and which work a step holds. No test here judges a speed."""

import multiprocessing
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from checkpoints.recipe import Recipe
from tests.shards import write_parquet, write_webdataset
from tests.support import python, write_photo
from zoo.bench.loading import Loading
from zoo.bench.steady import CannotRunError, SteadyStream, steady_workload
from zoo.bench.workloads import TrainingEpoch, TrainingStep
from zoo.data.batches import to_numpy
from zoo.data.dali import QueuedPipeline
from zoo.data.loaders import open_loader
from zoo.data.media import Packed
from zoo.data.synthetic import write_clip

HOST = ["pillow", "opencv", "pillow-dataloader"]
RAW = {"mean": (0, 0, 0), "std": (1, 1, 1), "divisor": 1}


def with_recipe(card, **fields):
    return card.model_copy(update={"recipe": Recipe(**{"resize": 36, "crop": 32, **fields})})


def first_step(case):
    with ExitStack() as resources:
        batch = case.open(resources).step()
        return np.array(batch) if case.hands_over else to_numpy(batch).copy()


class Counted(Packed):
    """Notes each reading of it."""

    def __init__(self, path, readings):
        self.name = path.name
        self._content = path.read_bytes()
        self._readings = readings

    def size(self):
        return len(self._content)

    def read(self):
        self._readings.append(self.name)
        return self._content


@pytest.fixture
def greys():
    """Image N is flat, at the level 10 N."""
    files = [Path(f"{number}.png").absolute() for number in range(23)]
    for number, file in enumerate(files):
        Image.new("RGB", (48, 40), (10 * number,) * 3).save(file)
    return tuple(files)


def numbers_in(batch):
    return [round(float(sample.mean()) / 10) for sample in np.array(batch)]


@pytest.mark.oldest
@pytest.mark.parametrize("loader", ["dali", "plain", "pillow", "pillow-dataloader"])
def test_each_step_goes_on_where_the_last_ended_and_round_all_the_files(tiny, greys, loader):
    case = Loading(with_recipe(tiny, **RAW), loader=loader, batch_size=3, batches=2, threads=2, chosen=greys)
    with ExitStack() as resources:
        workload = case.open(resources)
        last_batches = [numbers_in(workload.step()) for _ in range(4)]
    items = 255 if loader == "dali" else 6  # ours plans 85 batches together
    assert workload.items == items
    assert last_batches == [[(step * items + place) % len(greys) for place in (3, 4, 5)] for step in range(4)]


@pytest.mark.oldest
def test_a_data_loaders_workers_end_with_its_case(tiny, greys):
    before = set(multiprocessing.active_children())
    with ExitStack() as resources:
        Loading(tiny, loader="pillow-dataloader", batch_size=3, batches=2, threads=2, chosen=greys).open(
            resources
        ).step()
        assert len(set(multiprocessing.active_children()) - before) == 2
    assert set(multiprocessing.active_children()) <= before


def test_what_our_loader_began_in_a_pause_is_not_timed(tiny, greys, monkeypatch):
    begun = []
    put = QueuedPipeline.put
    monkeypatch.setattr(QueuedPipeline, "put", lambda pipeline, inputs: begun.append(1) or put(pipeline, inputs))
    case = Loading(with_recipe(tiny, **RAW), batch_size=1, batches=1, threads=2, chosen=greys)
    with ExitStack() as resources:
        workload = case.open(resources)
        workload.step()
        time.sleep(0.1)
        ahead_in_the_pause = len(begun) - workload.items
        workload.run_in()
        (timed,) = numbers_in(workload.step())
    untimed = (timed - workload.items) % len(greys)
    assert 0 < ahead_in_the_pause <= untimed


def test_what_a_thread_pool_made_in_a_pause_is_not_timed(tiny, greys):
    readings = []
    files = tuple(Counted(file, readings) for file in greys)
    case = Loading(with_recipe(tiny, **RAW), loader="pillow", batch_size=2, batches=1, threads=2, chosen=files)
    with ExitStack() as resources:
        workload = case.open(resources)
        workload.step()
        time.sleep(0.3)
        read_in_the_pause = set(readings)
        workload.run_in()
        timed = {f"{number}.png" for number in numbers_in(workload.step())}
    assert len(read_in_the_pause) > 2, "it does prefetch"
    assert not timed & read_in_the_pause


def test_a_step_takes_whole_groups_of_batches_after_its_run_in():
    batches = (number for number in count())
    with ExitStack() as resources:
        workload = steady_workload(SteadyStream(batches, ahead=6, together=3), 10, 4, resources)
        assert (workload.step(), workload.items) == (3, 60)
        workload.time()
        assert next(batches) == 6 + 7 + 6
    assert next(batches, "closed") == "closed"


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"filter": "pillow-bicubic", "channels": "bgr"},
        {"filter": "opencv-linear", "resize": (40, 24), "crop": "none"},
        {"long_side": "square", "crop": (32, 16)},
    ],
)
def test_the_plain_pipeline_follows_the_cards_recipe(tiny, dali_device, fields):
    files = tuple(Path(f"{number}.png").absolute() for number in range(2))
    for number, file in enumerate(files):
        write_photo(file, number, size=(96, 72))
    card = with_recipe(tiny, **fields)
    case = Loading(card, loader="plain", batch_size=2, chosen=files, device=str(dali_device), hands_over=False)
    expected = open_loader("reference", card.recipe, 2, 1)(files).inputs
    assert np.abs(first_step(case) - expected).mean() < 0.03


def test_the_plain_training_pipeline_shuffles_crops_and_mirrors(tiny, dali_device):
    ramp = np.tile(np.arange(200, dtype=np.uint8), (200, 1))
    files = (Path("a.png").absolute(), Path("b.png").absolute())
    for channel, file in enumerate(files):
        Image.fromarray(np.stack([ramp * (channel == each) for each in range(3)], -1)).save(file)
    card = with_recipe(tiny, **RAW)
    batch = first_step(Loading(card, True, "plain", 64, chosen=files, device=str(dali_device), hands_over=False))
    rise = (batch[:, :, 0, -1] - batch[:, :, 0, 0]).sum(1)
    is_second_file = batch[:, 1].any((1, 2))
    assert batch.shape == (64, 3, 32, 32)
    assert 16 < (rise < 0).sum() < 48
    assert np.abs(rise).min() < 100 < 160 < np.abs(rise).max()
    assert (is_second_file[1:] == is_second_file[:-1]).any()


def numbered_clip(name, frames, codec, size=32):
    """Frame N is flat, at the level 2 N."""
    pictures = (np.full((size, size, 3), 2 * number, np.uint8) for number in range(frames))
    return write_clip(Path(name).absolute(), pictures, codec)


@pytest.mark.parametrize(("length", "wanted"), [(125, [0, 30, 60, 90]), (40, [0, 10, 20, 30])])
def test_the_plain_tsm_pipeline_takes_frames_at_a_stride_that_fits(tiny_tsm, dali_device, length, wanted):
    clip = numbered_clip("a.mp4", length, "libvpx-vp9", size=160)
    card = with_recipe(tiny_tsm, frames=4, **RAW)
    batch = first_step(Loading(card, False, "plain", 2, chosen=(clip,), device=str(dali_device), hands_over=False))
    assert batch.shape == (2, 4, 3, 32, 32)
    np.testing.assert_allclose(batch[0].mean((1, 2, 3)) / 2, wanted, atol=2)


@pytest.mark.parametrize(
    ("clip", "training", "message"),
    [
        ((8, "libx264"), False, "takes only VP9, and a.mp4 is h264"),
        ((3, "libvpx-vp9"), False, "needs 4 frames; a.mp4 has 3"),
        ((8, "libvpx-vp9", 16), False, "smaller than the crop"),
        ((8, "libvpx-vp9"), True, "no pipeline for training"),
    ],
)
def test_the_plain_tsm_pipeline_says_what_it_cannot_take(tiny_tsm, clip, training, message):
    case = Loading(with_recipe(tiny_tsm, frames=4), training, "plain", chosen=(numbered_clip("a.mp4", *clip),))
    with pytest.raises(CannotRunError, match=message):
        first_step(case)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("name", "write"), [("a.tar", write_webdataset), ("a.parquet", write_parquet)])
def test_shards_load_as_loose_files_except_in_the_plain_pipeline(tiny, photos, training, name, write):
    loose = Loading(tiny, training, batch_size=2, threads=1, chosen=tuple(sorted(photos.rglob("*.jpg"))))
    write(name, [(file.name, file.read_bytes(), 0) for file in loose.chosen])
    packed = replace(loose, chosen=(), data=Path(name).absolute())
    for loader in ("dali", *HOST):
        np.testing.assert_array_equal(*(first_step(replace(case, loader=loader)) for case in (loose, packed)))
    with pytest.raises(CannotRunError, match="tar or parquet"):
        first_step(replace(packed, loader="plain"))


def test_a_host_loader_takes_a_packed_clip(tiny_tsm):
    clip = numbered_clip("a.mp4", 8, "libx264")
    loose = Loading(tiny_tsm, loader="pillow", batch_size=1, chosen=(clip,))
    np.testing.assert_array_equal(first_step(replace(loose, chosen=(Counted(clip, []),))), first_step(loose))


@pytest.mark.parametrize("training", [False, True])
def test_ours_gives_the_same_batches_without_paddle(tiny, photos, training):
    case = Loading(tiny, training, batch_size=2, data=photos)
    np.testing.assert_array_equal(first_step(replace(case, hands_over=False)), first_step(case))


@pytest.mark.slow
def test_without_the_hand_over_no_loader_imports_paddle(photos, dali_device):
    code = """
import sys
from contextlib import ExitStack
from pathlib import Path
import zoo
from zoo.bench.loading import Loading
for loader in ("dali", "plain"):
    for training in (False, True):
        card = zoo.load_card("resnet50.a1_in1k")
        options = {"data": Path(sys.argv[1]), "device": sys.argv[2], "hands_over": False}
        with ExitStack() as resources:
            assert len(Loading(card, training, loader, 3, **options).open(resources).step()) == 3
print(int("paddle" in sys.modules))
"""
    assert not python(code, photos, dali_device)


@pytest.mark.gpu
@pytest.mark.parametrize("loader", ["dali", "plain"])
@pytest.mark.parametrize("hw_decoder_load", [0.15, 0.9])
def test_on_a_gpu_paddle_gets_the_batches_that_dali_made(tiny, photos, paddle_gpu, loader, hw_decoder_load):
    case = Loading(tiny, loader=loader, batch_size=4, data=photos, device="gpu", hw_decoder_load=hw_decoder_load)
    assert np.abs(first_step(case) - first_step(replace(case, hands_over=False))).mean() < 0.03


@pytest.mark.parametrize("training", [False, True])
def test_a_file_that_cannot_be_read_is_named_and_not_timed(tiny, greys, training):
    greys[1].write_bytes(b"")
    with pytest.raises(zoo.ZooError, match=r"1\.png cannot be timed: the file is empty"):
        first_step(Loading(tiny, training, batch_size=2, chosen=greys[:4]))


def test_training_from_files_goes_on_with_new_batches(tiny, photos):
    def losses(steps, times):
        with ExitStack() as resources:
            workload = TrainingEpoch(tiny, 4, steps=steps, data=photos).open(resources)
            return [workload.step() for _ in range(times)]

    assert losses(steps=2, times=2)[-1] == pytest.approx(losses(steps=4, times=1)[-1], abs=1e-5)


@pytest.mark.gpu
def test_on_a_gpu_training_in_mixed_precision_gives_nearly_the_same_loss(tiny, photos, paddle_gpu):
    for case in (TrainingStep(tiny, 8, "gpu"), TrainingEpoch(tiny, 8, "gpu", steps=1, data=photos)):
        with ExitStack() as resources:
            full, mixed = (replace(case, amp=amp).open(resources).step() for amp in (False, True))
        assert mixed != full
        assert mixed == pytest.approx(full, rel=0.02)
