"""DALI pipelines as epochs of Paddle tensors."""

from pathlib import Path

import numpy as np
import pytest
from nvidia.dali import Pipeline, fn

import zoo
from checkpoints.recipe import Recipe
from tests.support import OLD_PADDLE, write_photo
from zoo.data.iterator import to_paddle
from zoo.data.loaders import open_dali
from zoo.data.views import RandomView

pytestmark = pytest.mark.oldest


def reading(samples, batch_size, dynamic=True, **options):
    for number, sample in enumerate(samples):
        np.save(f"{number:02d}.npy", sample)
    with Pipeline(batch_size, 1, None, exec_dynamic=dynamic) as pipeline:
        pipeline.set_outputs(fn.readers.numpy(file_root=".", name="files", pad_last_batch=True, **options))
    return pipeline


@pytest.mark.parametrize("dynamic", [True, False])
@pytest.mark.parametrize(("last_batch", "last"), [("fill", [[3, 4, 4]]), ("drop", []), ("cut", [[3, 4]])])
def test_the_last_dense_batch(paddle, last_batch, last, dynamic):
    pipeline = reading([np.float32([n]) for n in range(5)], 3, dynamic)
    iterator = zoo.PaddleIterator(pipeline, ["x"], reader="files", last_batch=last_batch)
    next(iter(iterator))  # an epoch that is left early
    epochs = [list(iterator) for _ in range(2)]
    assert [[batch["x"].numpy().ravel().tolist() for batch in epoch] for epoch in epochs] == [[[0, 1, 2], *last]] * 2


def test_shards_count_each_sample_once_in_every_epoch(paddle):
    samples = [np.int64([n]) for n in range(26)]
    shards = [
        zoo.PaddleIterator(reading(samples, 6, num_shards=4, shard_id=n), ["x"], reader="files") for n in range(4)
    ]
    for _ in range(3):
        assert sorted(n for shard in shards for batch in shard for n in batch["x"].numpy().ravel()) == list(range(26))


@pytest.mark.parametrize(
    ("levels", "last_batch", "offsets", "values"),
    [
        (1, "cut", [[0, 1, 3]], [3] * 2 + [4] * 4),
        (1, "fill", [[0, 1, 3, 5]], [3] * 2 + [4] * 8),
        (1, "drop", [[0, 1, 3, 6]], [0] * 2 + [1] * 4 + [2] * 6),
        (2, "cut", [[0, 1, 3], [0, 1, 3, 5]], [3] * 2 + [4] * 8),
        (2, "fill", [[0, 1, 3, 5], [0, 1, 3, 5, 7, 9]], [3] * 2 + [4] * 16),
        (2, "drop", [[0, 1, 3, 6], [0, 1, 3, 5, 8, 11, 14]], [0] * 2 + [1] * 8 + [2] * 18),
    ],
)
def test_the_last_ragged_batch(paddle, monkeypatch, levels, last_batch, offsets, values):
    kind = type(paddle.ones([1]).value().get_tensor())
    for gone in ("recursive_sequence_lengths", "set_recursive_sequence_lengths"):  # as in Paddle 3.4
        monkeypatch.delattr(kind, gone, raising=False)
    samples = [np.full([1 + n % 3] * levels + [2], n, np.float32) for n in range(5)]
    *_, last = zoo.PaddleIterator(
        reading(samples, 3), ["x"], reader="files", last_batch=last_batch, ragged={"x": levels}
    )
    assert last["x"].lod() == offsets
    assert np.array(last["x"]).tolist() == np.reshape(values, (-1, 2)).tolist()


def test_an_external_source_ends_the_epoch(paddle):
    batches = [np.float32([[0], [1]]), np.float32([[2]])]
    with Pipeline(2, 1, None) as pipeline:
        pipeline.set_outputs(fn.external_source(batches, cycle="raise"))
    iterator = zoo.PaddleIterator(pipeline, ["x"], last_batch="fill")
    assert [[batch["x"].numpy().ravel().tolist() for batch in iterator] for _ in range(2)] == [[[0, 1], [2, 2]]] * 2


def test_paddle_3_takes_dalis_memory_as_it_is(paddle):
    loaded = open_dali(Recipe(resize=32, crop=32), 1, 1)([write_photo(Path("a.jpg"))])
    assert (to_paddle(loaded.batch).data_ptr() == loaded.inputs.ctypes.data) == (not OLD_PADDLE)


def test_a_random_view_takes_a_frame_from_each_segment():
    frames = np.array([RandomView(Recipe(frames=8), (seed,)).frames(80) for seed in range(200)])
    assert (frames.min(0).tolist(), frames.max(0).tolist()) == (list(range(0, 80, 10)), list(range(9, 80, 10)))
