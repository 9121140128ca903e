"""Requests share a call only if no row can affect another."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkpoints.formats.blobs import FormatError
from checkpoints.formats.graphs import Graph, Operator, read_graph
from serving.programs import find_program
from serving.rows import Doubt, doubt_about_rows
from tests.serving.legacy_programs import write_detector
from tests.serving.models import SHORTEST, load, only_output, write_double, write_model, write_slow
from tests.support import lively_weights, write_tiny_card
from zoo.deployment.precisions import write_program

pytestmark = pytest.mark.oldest
M = Path("m")
X = {"x": ([-1, 4], "float32")}


def joining(value):
    return SHORTEST + f'parameters {{ key: "join_requests" value {{ string_value: "{value}" }} }}'


def calls_for(model, *requests):
    """Each must be answered as it is alone."""
    expected = [only_output(model, **request) for request in requests]
    model.reset_counts()
    for answer, alone in zip(model.answer(requests), expected, strict=True):
        np.testing.assert_allclose(next(iter(answer.values())), alone, rtol=1e-4, atol=1e-5)
    return model.calls


def rows(*values):
    return [{"x": np.full((1, 4), value, np.float32)} for value in values]


def doubt_about(function, shape=(-1, 4)):
    return doubt_in(write_model(M, lambda x: [function(x)], {"x": (shape, "float32")}))


def doubt_in(folder):
    return doubt_about_rows(read_graph(find_program(folder / "1").path.read_bytes()))


def time_first(x):
    return x.reshape([-1, 2, 2]).transpose([1, 0, 2])


def in_turns(x):
    return time_first(x).reshape([-1, 2])


def by_row_again(x, turns=2):
    return x.reshape([turns, -1, 2]).max(0)


def lengths(x):
    return x[:, 0].astype("int64")


ACROSS = {
    "all axes": lambda paddle, x: x.max(),
    "the first axis": lambda paddle, x: x.sum(0),
    "a negative axis": lambda paddle, x: x.mean(-2),
    "transposed": lambda paddle, x: x.transpose([1, 0]).max(1),
    "unsqueezed": lambda paddle, x: x.unsqueeze(0).max(1),
    "stacked": lambda paddle, x: paddle.stack([x, x]).max(1),
    "flattened": lambda paddle, x: x.reshape([1, -1]).max(1),
    "sorted": lambda paddle, x: paddle.sort(x, 0),
    "scanned": lambda paddle, x: paddle.cumsum(x, 0),
    "softmax": lambda paddle, x: paddle.nn.functional.softmax(x, 0),
    "top k": lambda paddle, x: paddle.topk(x, 1, 0)[0],
    "a product": lambda paddle, x: paddle.matmul(x, x, transpose_x=True),
    "pairs of rows": lambda paddle, x: paddle.matmul(x, x, transpose_y=True).max(1),
    "broadcast pairs": lambda paddle, x: (x.unsqueeze(0) - x.unsqueeze(1)).max(1),
    "the first row": lambda paddle, x: x - x[:1],
    "the first flattened row": lambda paddle, x: x - x.reshape([-1, 2, 2]).flatten(1)[:1],
    "the first row, unfolded": lambda paddle, x: x - x.reshape([-1, 2]).reshape([-1, 4])[:1],
    "after a vector": lambda paddle, x: (time_first(x) @ paddle.ones([2])).max(1),
    "tiled": lambda paddle, x: x.tile([2, 1]).reshape([-1, 8]).max(1),
    "tiled by a size": lambda paddle, x: x.tile([paddle.shape(x)[0], 1]),
    "tiled by a tensor": lambda paddle, x: x.tile(paddle.shape(x)),
    "cut up": lambda paddle, x: x.reshape([4, -1]).max(0),
    "merged with time": lambda paddle, x: time_first(x).reshape([-1, 2]).reshape([-1, 4]).max(1),
    "a turn cut in two": lambda paddle, x: paddle.concat(paddle.split(in_turns(x), 4)[::-1]),
    "a row cut off the turns": lambda paddle, x: paddle.concat([in_turns(x)[1:], in_turns(x)[:1]]),
    "turns miscounted": lambda paddle, x: by_row_again(paddle.concat([in_turns(x), in_turns(x)])),
    "turns added to folded rows": lambda paddle, x: by_row_again(in_turns(x) + x.reshape([-1, 2])),
    "masked to the longest": lambda paddle, x: paddle.nn.functional.sequence_mask(lengths(x)),
    "shifted": lambda paddle, x: paddle.nn.functional.temporal_shift(x.reshape([-1, 4, 1, 1]), 2),
    "picked rows": lambda paddle, x: x[[1, 0]],
    "selected rows": lambda paddle, x: paddle.index_select(x, paddle.arange(1), 0),
    "taken from other rows": lambda paddle, x: paddle.take_along_axis(x, x.astype("int64"), 0),
    "the first row assigned": lambda paddle, x: paddle.static.setitem(x * 2, 0, 1.0),
    "an unknown operator": lambda paddle, x: paddle.kthvalue(x, 1, 0)[0],
}
WITHIN = {
    "reduced": lambda paddle, x: x / x.abs().max(1, keepdim=True),
    "transposed": lambda paddle, x: x.transpose([1, 0]).max(0),
    "stacked": lambda paddle, x: paddle.stack([x, x]).mean(0),
    "cut and joined": lambda paddle, x: paddle.concat(paddle.split(x, 2, 1)[::-1], 1)[:, 1:],
    "ranked": lambda paddle, x: paddle.topk(paddle.nn.functional.softmax(x), 2)[0].argmax(1),
    "a reduced constant": lambda paddle, x: x * paddle.ones([4]).sum(),
    "after a vector": lambda paddle, x: (time_first(x) @ paddle.ones([2])).max(0),
    "reshaped with time first": lambda paddle, x: time_first(x).reshape([2, -1, 1, 2]).max([0, 2, 3]),
    "turns swapped": lambda paddle, x: by_row_again(paddle.concat(paddle.split(in_turns(x), 2)[::-1])),
    "turns repeated": lambda paddle, x: by_row_again(paddle.concat([in_turns(x), in_turns(x)]), 4),
    "variance": lambda paddle, x: x.var(1),
    "expanded alike": lambda paddle, x: x.mean(1, keepdim=True).expand_as(x) + paddle.ones([1, 4]).expand_as(x),
    "filled": lambda paddle, x: paddle.masked_fill(x, x > 0, 0.0),
    "masked to a width": lambda paddle, x: paddle.nn.functional.sequence_mask(lengths(x), 5),
    "picked columns": lambda paddle, x: paddle.index_select(x, paddle.arange(3), 1)[:, [2, 0]],
    "taken from its own row": lambda paddle, x: paddle.take_along_axis(x, x.argmax(1, keepdim=True), 1),
    "columns assigned": lambda paddle, x: paddle.static.setitem(x * 2, (slice(None), slice(2)), x[:, 2:]),
    "repeated": lambda paddle, x: paddle.repeat_interleave(x, 2, 1).tile([1, 2]),
    "tiled by a size": lambda paddle, x: x.tile([1, paddle.shape(x)[0]]),
}


@pytest.mark.parametrize("case", [*ACROSS])
def test_an_operator_across_rows_is_found(paddle, case):
    assert doubt_about(lambda x: ACROSS[case](paddle, x))


@pytest.mark.parametrize("case", [*WITHIN])
def test_operators_within_a_row_are_cleared(paddle, case):
    assert doubt_about(lambda x: WITHIN[case](paddle, x)) is None


def test_the_batch_is_followed_among_open_sizes(paddle):
    assert doubt_about(lambda x: x.flatten(1) - x.flatten(1)[:1], (-1, -1, 6))
    assert doubt_about(lambda x: x.flatten(1, 2)[:1], (-1, -1, -1, 6))
    assert doubt_about(lambda x: x.transpose([1, 0, 2]).reshape([-1, 2, 4]).max(0), (2, -1, 8))


def test_a_clip_of_open_sizes_is_shifted_within_its_row(paddle):
    assert doubt_about(lambda x: paddle.nn.functional.temporal_shift(x.flatten(0, 1), 2), (-1, -1, 8, -1, -1)) is None


@pytest.mark.parametrize(
    ("kind", "attributes", "result"), [("batch_norm", {}, ()), ("take_along_axis", {"axis": (1,)}, (1, 4))]
)
def test_a_result_whose_shape_has_no_room_for_the_batch_is_doubted(kind, attributes, result):
    operators = [Operator("data", (), ("x",), {}), Operator(kind, ("x", "stored"), ("y",), attributes)]
    assert doubt_about_rows(Graph(operators, {"x": (-1, 4), "y": result})) == Doubt(kind, mixes=False)


def test_a_fixed_batch_that_is_merged_into_one_row_is_not_joined(paddle):
    def function(x):
        return [x / x.reshape([1, -1]).abs().max(1).clip(min=5000)]

    model = load(write_model(M, function, {"x": ([2, 4], "float32")}, SHORTEST + "max_batch_size: 4"))
    answers = model.answer(rows(1, 9000))
    assert [next(iter(answer.values()))[0, 0] for answer in answers] == pytest.approx([1 / 5000, 1])


def test_a_fixed_batch_with_time_first_takes_any_number_of_rows(paddle):
    def function(x):
        steps = paddle.nn.functional.softmax(x.transpose([1, 0, 2]).reshape([3, 4, 2, 3]))
        return [steps.transpose([1, 0, 2, 3])]

    model = load(write_model(M, function, {"x": ([4, 3, 6], "float32")}, SHORTEST + "max_batch_size: 4"))
    np.testing.assert_allclose(only_output(model, x=np.ones((1, 3, 6), np.float32)), np.full((1, 3, 2, 3), 1 / 3))
    assert model.warnings == []


def test_a_program_of_one_row_gets_no_warning_about_its_operators(paddle):
    model = load(write_model(M, lambda x: [x / x.max()], {"x": ([1, 4], "float32")}, SHORTEST + "max_batch_size: 4"))
    assert (calls_for(model, *rows(1, 2)), model.warnings) == (2, [])


def test_a_program_of_one_row_is_not_joined_where_its_output_only_seems_to_be_by_row(paddle):
    config = (
        SHORTEST
        + """max_batch_size: 4 model_warmup { name: "short" batch_size: 1
        inputs { key: "x" value { data_type: TYPE_FP32 dims: [1] zero_data: true } } }"""
    )
    model = load(write_model(M, lambda x: [x.max(0).unsqueeze(1)], {"x": ([1, -1], "float32")}, config))
    calls_for(model, {"x": np.float32([[1, 2]])}, {"x": np.float32([[3, 4]])})


def test_a_batch_norm_that_is_used_twice_is_cleared(paddle):
    norm = paddle.nn.BatchNorm1D(4)
    twice = paddle.nn.Sequential(norm, paddle.nn.ReLU(), norm)
    twice.eval()
    paddle.jit.save(twice, "m/1/model", [paddle.static.InputSpec([None, 4], name="x")])
    assert doubt_in(M) is None


def test_rows_that_mix_only_at_large_values_are_not_joined(paddle):
    model = load(write_model(M, lambda x: [x / paddle.clip(x.abs().max(), min=5000)], X))
    assert calls_for(model, *rows(1, 9000)) == 2
    assert "max works across the rows" in model.warnings[0]


def test_rows_that_are_trimmed_to_the_longest_are_not_joined(paddle):
    inputs = {"x": ([-1, -1], "float32"), "lens": ([-1, 1], "int64")}
    model = load(write_model(M, lambda x, lens: [x[:, : lens.max().clip(min=2)].mean(1, keepdim=True)], inputs))
    x = np.float32([[1, 2, 4, 8]])
    assert calls_for(model, {"x": x, "lens": np.array([[2]])}, {"x": x, "lens": np.array([[4]])}) == 2


def test_an_unlike_row_shows_what_the_operators_leave_to_the_trial(paddle):
    def function(x):
        return [x / x.reshape([-1])[:1].abs().clip(min=10).reshape([-1, 1])]

    assert calls_for(load(write_model(M, function, X)), *rows(90, 1)) == 2


def test_rows_that_only_onednn_mixes_are_answered_rightly():
    x = np.float32([[1, -2, 3], [-1, -2, 3]])
    plain = SHORTEST + 'parameters { key: "onednn" value { string_value: "off" } }'
    expected = only_output(load(write_slow(Path("plain"), plain)), x=x)
    model = load(write_slow(M, SHORTEST))
    np.testing.assert_allclose(only_output(model, x=x), expected, atol=1e-4)
    assert calls_for(model, {"x": x[:1]}, {"x": x[1:]}) == 1


def test_the_setting_turns_joining_off_and_on(paddle):
    model = load(write_double(M, joining("off")))
    assert (calls_for(model, *rows(1, 2)), model.warnings) == (2, [])
    for name, config, calls in (("unset", SHORTEST, 2), ("on", joining("on"), 1)):
        model = load(write_model(Path(name), lambda x: [paddle.lgamma(x)], X, config))
        assert calls_for(model, *rows(1, 2)) == calls
        assert ["join_requests" in warning for warning in model.warnings] == [True] * (calls - 1)
    model = load(write_model(Path("mixes"), lambda x: [paddle.cumsum(x, 0)], X, joining("on")))
    assert calls_for(model, *rows(1, 2)) == 2


def test_the_manuals_warm_up_example(paddle):
    manual = (Path(__file__).parents[2] / "docs/backend.md").read_text()
    (config,) = re.findall(r"```\n(backend:[^`]*model_warmup[^`]*)```", manual)
    inputs = {"ids": ([-1, -1], "int64")}
    write_model(M, lambda ids: [ids.astype("float32") @ paddle.ones([3, 1])], inputs, config)
    (M / "warmup").mkdir()
    np.array([5, 9, 2], "int64").tofile(M / "warmup/ids")
    model = load(M)
    assert (only_output(model, ids=np.array([[1, 2, 3]])).item(), model.warnings) == (6, [])


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folders = [write(tmp_path_factory.mktemp("program")) for write in (write_double, write_detector)]
    return [find_program(folder / "1").path.read_bytes() for folder in folders]


@given(data=st.data())
def test_a_damaged_program_is_judged_or_refused(programs, data):
    content = bytearray(data.draw(st.sampled_from(programs)))
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    with suppress(FormatError):
        graph = read_graph(bytes(content))
        doubt = doubt_about_rows(graph)
        assert doubt is None or doubt.operator in {operator.kind for operator in graph.operators}


@pytest.mark.parametrize(
    ("architecture", "frames"), [("resnet50", None), ("resnet50_vd", None), ("tsm", 4), ("tsm", 3), ("pptsm", 4)]
)
def test_the_built_in_architectures_are_joined(architecture, frames):
    card = write_tiny_card(Path(), frames=frames, network={"architecture": architecture, "stages": [2, 1], "width": 8})
    (M / "1").mkdir(parents=True)
    write_program(card, lively_weights(card.topology), "float32", None, M / "1")
    (M / "config.pbtxt").write_text(SHORTEST)
    model = load(M)
    samples = np.random.default_rng(0).standard_normal((2, 1, *card.recipe.shape)).astype(np.float32)
    model.answer([{"input": sample} for sample in samples])
    assert (model.calls, model.warnings) == (1, [])
