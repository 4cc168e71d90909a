import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import dse
from dse.cli import app

TINY = "input(3, 16, 16)\nconv(8, 3)\n"


def invoke(*arguments):
    result = CliRunner().invoke(app, ["pipeline", *map(str, arguments)], catch_exceptions=False)
    return result.stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stages.capture.after": "infer"}, "in a cycle: capture -> "),
        ({"stages.capture.reads": "input"}, "in a cycle"),
        ({"stages.infer.after": "infer"}, "in a cycle: infer -> infer"),
        ({"stages.upload.on": "dmma"}, "unknown resource, 'dmma'. Did you mean 'dma'?"),
        ({"stages.upload.reads": "inptu"}, "unknown buffer, 'inptu'. Did you mean 'input'?"),
        ({"stages.upload.after": "proces"}, "unknown stage, 'proces'. Did you mean 'process'?"),
        ({"stages.upload.hold": "kpu"}, "unknown key 'stages.upload.hold'. Did you mean 'holds'?"),
        ({"exclusions": [{"stage": "upload", "while_busy": "gpu"}]}, "exclusion 1 names an unk"),
        ({"stages.upload.writes": "picture"}, "'picture' is written by capture and upload"),
        ({"buffers.spare.size": 1}, "'spare' is written by no stage"),
        ({"stages.extra": {"on": "dma", "ms": 1, "after": []}}, "nothing links stage 'extra'"),
        ({"stages.extra": {"on": "dma"}}, "Give either ms, or a model and a platform"),
        ({"stages.infer.model": "sobel"}, "Give either ms, or a model and a platform"),
        ({"stages.infer.ms": 0}, "'stages.infer.ms' cannot be 0"),
        ({"stages.infer.ms": 1e300}, "less than or equal to 86400000"),
        ({"buffers.input.copies": 0}, "greater than or equal to 1"),
        ({"buffers.input.copies": 10**9}, "less than or equal to 16"),
        ({"buffers.input.size": "1,024 KiB"}, "with no separators"),
        ({"buffers.input.size": -1}, "Write a count of bytes"),
        ({f"stages.s{n}": {"on": "dma", "ms": 1} for n in range(40)}, "at most 32 items"),
    ],
)
def test_a_wrong_pipeline_is_refused(changes, message):
    with pytest.raises(dse.InputError, match=re.escape(message)) as error:
        dse.pipeline("k210-dma", changes=changes)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_bytes": "100 KiB"}, "one copy of each buffer takes 301,056 bytes"),
        (
            {"max_bytes": "500 KiB"},
            "over the budget of 512,000. Raise the budget, or pass --search",
        ),
        ({"stages.upload.on": "core0", "stages.upload.holds": "kpu"}, "'upload' can never run"),
    ],
)
def test_an_unsatisfiable_pipeline_says_why(changes, message):
    with pytest.raises(dse.InfeasibleError, match=message):
        dse.pipeline("k210-dma", changes=changes)


@pytest.mark.parametrize(
    ("base", "message"), [("own.toml", "forms a cycle"), ("k210-dmx", "unknown base .*'k210-dma'")]
)
def test_a_wrong_base_is_refused(tmp_path, base, message):
    (tmp_path / "own.toml").write_text(f'base = "{base}"')
    with pytest.raises(dse.InputError, match=message):
        dse.pipeline(tmp_path / "own.toml")


def test_names_are_read_in_any_case():
    assert dse.pipeline("K210-second-core", changes={"stages.upload.on": " DMA"}).frame_ms == 75


@pytest.mark.parametrize("design", [{"design": "slow.toml"}, {}])
def test_a_stage_takes_its_time_from_files_beside_the_pipeline(write, tmp_path, design):
    (tmp_path / "tiny.net").write_text(TINY)
    (tmp_path / "slow.toml").write_text('engine = "kpu"\nclock_mhz = 10')
    write({"infer": {"model": "tiny.net", "platform": "k210", **design}})
    (tmp_path / "below").mkdir()
    (tmp_path / "below/derived.toml").write_text('base = "../loop.toml"')
    if design:
        alone = dse.simulate(tmp_path / "tiny.net", "k210", tmp_path / "slow.toml")
    else:
        alone = dse.explore(tmp_path / "tiny.net", "k210").best
    loop = dse.pipeline(tmp_path / "below/derived.toml")
    assert loop.frame_ms == pytest.approx(alone.latency_ms, abs=1e-6)
    assert "predicted for tiny on k210" in loop.notes[0]


def test_a_stage_whose_design_does_not_fit_is_refused(write):
    stage = {"model": "yolov4-tiny", "platform": "k210", "design": "kpu"}
    with pytest.raises(dse.InfeasibleError, match="stage 'infer': the design needs"):
        dse.pipeline(write({"infer": stage}))


def test_the_zynq_loop_ends_bound_by_its_accelerator():
    loop = dse.pipeline("zynq-yolo", search=True)
    detect_ms = loop.run.plan.times_ns["detect"] / 1e6
    assert loop.runs[0].frame_ms == pytest.approx(33.3 + 47 + detect_ms + 15)
    assert (loop.frame_ms, loop.loads["fabric"]) == (pytest.approx(detect_ms), 1)


def test_the_manuals_example_runs(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/pipelines.md").read_text("utf-8")
    (tmp_path / "example.toml").write_text(manual.split("```toml")[1].split("```")[0])
    assert dse.pipeline(tmp_path / "example.toml").bottleneck == "arm0 and fabric"


def test_the_command_prints_a_chart_and_json():
    chart = invoke("k210-dma")
    assert "75 ms, 13.33 fps" in chart
    assert re.search(r"kpu +100% +(d{20}D{20}d{20}|D{20}d{20}D{20})", chart)
    found = json.loads(invoke("k210-dma", "--json", "--set", "stages.infer.ms=100"))
    assert (found["frame_ms"], found["fps"], found["buffer_bytes"]) == (100, 10, 4 * 224 * 224 * 3)


def test_the_saved_plan_runs_as_the_search_left_it(tmp_path):
    assert "upload on dma" in invoke("k210-sequential", "--search", "--out", tmp_path)
    again = dse.pipeline(tmp_path / "pipeline.toml")
    assert (again.frame_ms, again.buffer_bytes) == (75, 588 * 1024)
    assert "Steps of the search" in (tmp_path / "report.html").read_text("utf-8")


def test_names_stay_text(write, tmp_path):
    name = "[red]</script><img src=x>"
    assert name in invoke(write({name: {"ms": 1}}), "--out", tmp_path)
    assert "<img src=x>" not in (tmp_path / "report.html").read_text("utf-8")
