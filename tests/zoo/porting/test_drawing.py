"""A draw from a corpus, and the groups of its results."""

import math
import random
from dataclasses import replace
from pathlib import Path

import pytest

from zoo.porting.drawing import count_values, draw_sources
from zoo.porting.groups import by_cause, by_source
from zoo.porting.samples import SampleResult
from zoo.porting.sources import PortSource

CORPUS = [PortSource("graphnet", f"/corpus/samples/timm/{number}", f"timm/{number}") for number in range(50)]


def test_a_draw_follows_from_the_seed_and_the_names_alone():
    drawn = draw_sources(CORPUS, 5, seed=7, most_values=None)
    assert len(drawn) == 5
    assert drawn == [source for source in CORPUS if source in drawn]
    assert set(draw_sources(CORPUS[::-1], 5, 7, None)) == set(drawn)
    assert set(draw_sources(CORPUS, 20, 7, None)) > set(drawn)
    from_above = [replace(source, name=f"samples/{source.name}") for source in CORPUS]
    assert [each.location for each in draw_sources(from_above, 5, 7, None)] == [each.location for each in drawn]
    assert draw_sources(CORPUS, 5, 8, None) != drawn
    assert draw_sources(CORPUS, 99, 7, None) == CORPUS


@pytest.mark.parametrize("seed", range(20))
def test_values_are_counted_however_the_shapes_are_laid_out(seed):
    chance = random.Random(seed)
    shapes = [[chance.randrange(2000) for _ in range(chance.randrange(5))] for _ in range(4)]
    gap = chance.choice(["", " ", "\n        ", "\r\n\t"])
    lines = [
        f"    shape = [{gap}{''.join(f'{side},{gap}' for side in shape)}]\n    data = [1, 2]\n" for shape in shapes
    ]
    Path("weight_meta.py").write_text("".join(lines[:3]), encoding=chance.choice(["utf-8", "utf-8-sig"]))
    Path("input_meta.py").write_text(lines[3])
    assert count_values(PortSource("graphnet", ".", "here")) == sum(map(math.prod, shapes))


@pytest.mark.parametrize(
    ("location", "origin"),
    [("/g/samples/timm/resnet", "timm"), ("/g/samples/mmseg/net/subgraph_0", "mmseg"), ("/mine/vision/net", "vision")],
)
def test_a_samples_source_is_its_library(location, origin):
    assert PortSource("graphnet", location, "name").origin == origin


def test_groups_put_the_most_failures_first():
    samples = [
        SampleResult("passed", -5, 2.0, name="a", source="timm"),
        SampleResult("mismatch", -3, 1.0, name="b", source="timm", causes=("rounding",)),
        SampleResult("compile_fail", name="c", source="nemo", causes=("lacks x", "lacks y")),
        SampleResult("compile_fail", name="d", source="nemo", causes=("lacks y",)),
        SampleResult("not_finite", name="e", source="mmseg"),
    ]
    assert [(group.cause, group.samples) for group in by_cause(samples, -4)] == [
        ("lacks y", ["c", "d"]),
        ("lacks x", ["c"]),
        ("not_finite", ["e"]),
        ("rounding", ["b"]),
    ]
    assert [(group.source, group.passed, group.samples, round(group.es, 3)) for group in by_source(samples, -4)] == [
        ("nemo", 0, 2, 0.1),
        ("timm", 1, 2, 0.447),
        ("mmseg", 0, 1, 0.1),
    ]
