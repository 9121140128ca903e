"""The report's table, sentences and files, on histories of made-up figures."""

import re

import pandas as pd
import pytest

import zoo
from tests.histories import FOLDER, RATE, declare, write_run
from tests.support import refusal, zoo_json

LOADER, MODEL = "loading.Pipeline.time_sample", "inference.Predictor.time_sample"
TIME = "suite.time_work"


def declare_row(name, **parameters):
    declare(name, param_names=list(parameters), params=[[repr(value)] for value in parameters.values()])


def test_versions_side_by_side_the_bottleneck_and_a_regression():
    declare_row(LOADER, pipeline="image evaluation", loader="dali")
    declare_row(MODEL, model="resnet50")
    write_run(1, {LOADER: 0.1, MODEL: 0.04}, paddle="3.3")
    write_run(1, {LOADER: 0.002, MODEL: 0.05}, paddle="2.6.2")
    report = zoo.bench_report(FOLDER)
    assert report.rows()[:2] == [
        ["benchmark", "unit", "2.6.2", "3.3"],
        ["predictor resnet50", "images/s", "20", "25 · 1.25x"],
    ]
    assert [line.split(": ")[1].split(" (")[0] for line in report.bottlenecks] == [
        "the model is the bottleneck",
        "the loader is the bottleneck",
    ]
    assert len(pd.read_csv(FOLDER / "report.csv")) == 4
    assert "| predictor resnet50 |" in (FOLDER / "report.md").read_text()
    write_run(2, {LOADER: None, MODEL: 0.08})
    assert zoo_json("bench", "report", FOLDER, code=1)["problems"] == [
        "predictor resnet50 on 3.3 fell to 0.50x of its level of 1970-01-02; it was not measured again in turns",
        "pipeline image evaluation dali failed on 3.3",
    ]


def test_a_released_historys_units_and_bottleneck_come_from_its_parameters():
    declare_row(LOADER, pipeline="video", loader="dali", device="gpu")
    declare_row(MODEL, model="tsm", batch=2, device="gpu")
    write_run(1, {LOADER: 0.01, MODEL: 0.5})
    report = zoo.bench_report(FOLDER)
    assert report.rows()[1:] == [
        ["predictor tsm batch=2 device=gpu", "clips/s", "2"],
        ["pipeline video dali device=gpu", "clips/s", "100"],
    ]
    assert report.bottlenecks == [
        "3.3, tsm inference on the GPU: the model is the bottleneck (DALI gives 100/s, the model takes 2/s)"
    ]


def test_each_method_is_a_row_in_the_unit_that_it_declares():
    declare_row("mine.Model.time_sample", model="tsm")
    declare("mine.Model.peakmem_sample", type="peakmemory", unit="bytes")
    declare("mine.Model.time_a", pretty_name="twin", **RATE)
    declare("mine.Model.time_b", pretty_name="twin")
    declare("mine.track_p99", unit="ms")
    values = {"time_sample": 0.5, "peakmem_sample": 2**21, "time_a": 0.25, "time_b": 0.25}
    write_run(1, {f"mine.Model.{name}": value for name, value in values.items()} | {"mine.track_p99": 0})
    assert zoo.bench_report(FOLDER).rows()[1:] == [
        ["mine.Model.peakmem_sample", "MiB", "2"],
        ["mine.Model.time_a", "items/s", "4"],
        ["mine.Model.time_b", "s", "0.25"],
        ["mine.Model.time_sample tsm", "s", "0.5"],
        ["mine.track_p99", "ms", "0"],
    ]


def test_the_page_starts_with_what_changed_and_gives_each_change_point_its_versions():
    for day, seconds in enumerate([1, 1, 2, 1, 1, 1, 0.5, 0.5, 0.5, 0.5], 1):
        write_run(day, {TIME: seconds}, commit=f"{day:x}" * 40)
    zoo.bench_report(FOLDER)
    page = (FOLDER / "report.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", page)[:3] == ["What changed", "Trends", "Versions side by side"]
    text = " ".join(re.sub("<.*?>", " ", page).split())
    assert "regression 0.50x 1970-01-04 on 3.3 Paddle 3.3, code 22222222 Paddle 3.3, code 33333333" in text
    assert "recovered 1.00x 1970-01-05" in text
    assert "step 2.00x 1970-01-08 on 3.3 Paddle 3.3, code 66666666 Paddle 3.3, code 77777777" in text
    assert not re.search(r'<script|<link|(src|href)="(?!data:)', page)


def test_a_users_text_stays_text():
    declare(TIME, pretty_name="=<b>a|b</b> $x^$")
    write_run(1, {TIME: 1}, paddle="3.2")
    write_run(1, {TIME: 3}, paddle="3.3")
    zoo.bench_report(FOLDER)
    assert "<b>a|b" not in (FOLDER / "report.html").read_text()
    assert r"| =\<b\>a\|b\</b\> \$x^\$ | s |" in (FOLDER / "report.md").read_text()
    assert pd.read_csv(FOLDER / "report.csv")["name"][0] == "'=<b>a|b</b> $x^$"


def test_a_benchmark_of_a_new_version_says_that_nothing_holds_it():
    write_run(1, {TIME: 1})
    declare(TIME, version="2")
    write_run(2, {TIME: 5})
    report = zoo.bench_report(FOLDER)
    assert report.verdict == "measured"
    assert any("its history starts anew" in change for change in report.changes)


def test_a_users_own_report_beside_asvs_results_is_not_replaced():
    write_run(1, {TIME: 1})
    (FOLDER / "report.md").write_text("mine")
    assert "report.md would be replaced" in refusal("bench", "report", FOLDER)
    assert (FOLDER / "report.md").read_text() == "mine"


def test_a_row_is_selected_by_its_name_as_it_stands():
    declare_row(MODEL, model="resnet50", batch=1)
    write_run(1, {MODEL: 1, TIME: 1})
    assert zoo.bench_accept(FOLDER, select=f"{MODEL}('resnet50', 1)").accepted == ["predictor resnet50 batch=1 on 3.3"]


def test_refusals():
    assert "holds no benchmark results" in refusal("bench", "report")
    write_run(1, {TIME: 1})
    with pytest.raises(zoo.ZooError, match=r"no results for 3\.0, only for 3\.3"):
        zoo.bench_report(FOLDER, baseline="3.0")
    with pytest.raises(zoo.ZooError, match="no results from other"):
        zoo.bench_report(FOLDER, machine="other")
    with pytest.raises(zoo.ZooError, match="matches no benchmark"):
        zoo.bench_accept(FOLDER, select="nothing")
