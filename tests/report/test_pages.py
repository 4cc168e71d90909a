"""The reports in a real browser, beside the results and the traces that they show."""

import csv
import json
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import chdir
from itertools import combinations
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from typer.testing import CliRunner

import dse
from dse.backends.rtl.simulation import LayerRun, Simulation
from dse.cli import app
from dse.report.verdict import fit_text

HOSTILE = '</script><img src=x onerror="document.title=1"><a href="//x.invalid">b</a>'
CORE = {"flow": "rtl", "precision": "int8", "tn": 16, "tm": 8, "clock_mhz": 100, "ports": 4}


def panel(page, title):
    section = page.locator("section").filter(has=page.get_by_role("heading", name=title))
    section.scroll_into_view_if_needed()
    return section


def rows(section):
    """Return a table's rows as dictionaries, with numbers where a cell shows one."""
    headers, *cells = section.locator("table").evaluate(
        "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return [
        {
            header: number(text) if re.fullmatch(r"[-\d,.]+", text) else text
            for header, text in zip(headers, row, strict=True)
        }
        for row in cells
    ]


def number(text):
    return float(text.replace(",", ""))


def boxes(locator):
    return locator.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")


def centre(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def settle(page):
    """Let the page hear of the last scroll, which would hide a tip."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def tip_at(page, box):
    settle(page)
    page.mouse.move(*centre(box))
    return page.get_by_role("tooltip").inner_text()


def assert_legible(page):
    """No text of a figure is cut by its edge or lies on another, and the page is not too wide."""
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    for frame in page.locator(".frame").all():
        (edge,) = boxes(frame)
        texts = boxes(frame.locator(".label, [class$=tick] text, .infolayer text"))
        texts = [box for box in texts if box["width"]]
        assert len(texts) > 3
        for box in texts:
            assert edge["left"] - 1 <= box["left"] <= box["right"] <= edge["right"] + 1
            assert edge["top"] - 1 <= box["top"] <= box["bottom"] <= edge["bottom"] + 1
        for a, b in combinations(texts, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            assert min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) < 2


def run_in(folder, command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def saved(result, folder):
    dse.save(result, folder, trace="trace.json")
    return folder / "report.html", json.loads((folder / "trace.json").read_text())["traceEvents"]


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    """A trained model with a hostile name, and pictures, all named from the working folder."""
    home, random = tmp_path_factory.mktemp("a home"), np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(random.normal(0, 0.2, shape).astype(np.float32), name)
        for name, shape in (("a", (16, 3, 3, 3)), ("b", (24, 16, 3, 3)))
    ]
    nodes = [
        helper.make_node("Conv", ["x", "a"], ["first"], "first"),
        helper.make_node("Relu", ["first"], ["relu"], "relu"),
        helper.make_node("Conv", ["relu", "b"], [HOSTILE], HOSTILE),
    ]
    frame = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 24, 24])
    output = helper.make_tensor_value_info(HOSTILE, TensorProto.FLOAT, [1, 24, 20, 20])
    graph = helper.make_graph(nodes, "net", [frame], [output], weights)
    onnx.save(helper.make_model(graph), home / "my <b>net.onnx")
    (home / "photos").mkdir()
    for name in "ab":
        pixels = random.integers(0, 256, (24, 24, 3), np.uint8)
        Image.fromarray(pixels).save(home / f"photos/{name}.png")
    with chdir(home):
        found = dse.explore(
            "my <b>net.onnx",
            "zedboard",
            engine="tiled",
            changes={"precision": "int8", "platform.memory.sustained_gb_s": 0.5},
            samples="photos",
            preparation=dse.Preparation(normalize="imagenet"),
        )
        dse.save(found, "reports/best")
    return found, home / "reports/best/report.html"


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """300 layers, whose dots lie on one another. The slowest is the host's."""
    result = dse.simulate("unet-mobilenetv3-large-ssdlite", "zcu104", "cai2021")
    return result, dse.save(result, tmp_path_factory.mktemp("detector"))[1]


def test_the_verdict_gives_the_ranges_and_what_would_help_comes_next(visit, explored):
    found, path = explored
    page, best = visit(path), found.best
    card = page.locator("dl div", has_text="Latency").inner_text().splitlines()[-1]
    shown = map(number, card.removesuffix(" ms").split(" to "))
    assert tuple(shown) == pytest.approx(best.error_range["latency_ms"], rel=0.005)

    pattern = r"It fits: it takes (\d+)% of the chip's (\w+)s, with a range of (\d+) to (\d+)%"
    share, label, low, high = re.search(pattern, page.locator(".verdict").inner_text()).groups()
    key, chip = {"LUT": ("lut", 53200), "DSP": ("dsp", 220), "BRAM": ("bram36", 140)}[label]
    wanted = (100 * n / chip for n in (best.resource_counts[key], *best.error_range[key]))
    assert [int(share), int(low), int(high)] == [round(each) for each in wanted]

    assert page.locator("h2").first.inner_text() == "What would help most"
    changes = {row["Change"]: row["ms"] for row in rows(panel(page, "What would help most"))}
    host_ms = changes["A host that is twice as fast"]
    assert host_ms == pytest.approx(best.latency_ms - best.host_ms / 2, rel=1e-3)

    winner, dpu = rows(panel(page, "Beside AMD's DPU"))
    alone = dse.simulate(best.graph, best.platform, dpu["Design"], changes={"clock_mhz": 150})
    assert [winner["ms"], dpu["ms"]] == pytest.approx([best.latency_ms, alone.latency_ms], 1e-3)

    section = panel(page, "Quantisation error by layer")
    last = max(boxes(section.locator(".barlayer .point")), key=lambda box: box["x"])
    error = found.to_dict()["fidelity"]["layer_errors"][HOSTILE]
    assert f"#3 · {HOSTILE}\n{100 * error:.3g}% error" in tip_at(page, last)

    assert page.locator("h1").inner_text().startswith("my <b>net")
    assert page.get_by_role("cell", name=HOSTILE).count() == 2
    assert page.locator("img, a[href*=invalid]").count() == 0
    assert_legible(page)
    assert_legible(visit(path, is_phone=True))


def test_a_chosen_design_is_marked_survives_back_and_its_command_runs(visit, explored):
    found, path = explored
    page = visit(path)
    section = panel(page, "Pareto front")
    slowest = max(boxes(section.locator(".scatterlayer .point")), key=lambda box: box["x"])
    page.mouse.click(*centre(slowest))
    assert centre(*boxes(section.locator(".chosen"))) == pytest.approx(centre(slowest), abs=1)

    page.goto("about:blank")
    page.go_back()
    label = section.locator("select").evaluate("select => select.value")
    assert f"{found.pareto[-1].latency_ms:.4g} ms" in label
    assert (
        found.pareto[-1].design.summary in section.locator(".choice:visible").inner_text().lower()
    )

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    section.get_by_role("button", name="Copy").click()
    section.get_by_role("button", name="Copied").wait_for()
    command = page.evaluate("navigator.clipboard.readText()")
    assert str(path.parents[2]) not in command
    emitted = run_in(path.parent, f"{command} --json")
    assert emitted["latency_ms"] == found.pareto[-1].latency_ms
    project = path.parent / command.split()[-1]
    for name in ("board/preparer.h", "samples.npz"):
        assert (project / name).read_bytes() == (path.parent / "hls" / name).read_bytes()


def test_the_roofline_names_the_layer_under_the_pointer_and_those_left_out(visit, detector):
    result, path = detector
    page, by_time = visit(path), sorted(result.layers, key=lambda cost: -cost.time_ms)
    section = panel(page, "Roofline")
    host = by_time[0]
    assert f"'{host.layer.name}' takes {host.time_ms:.4g} ms on the host" in section.inner_text()

    heads = {cost.layer.fused_into or cost.layer.name for cost in by_time if cost.layer.macs}
    drawn = [cost for cost in by_time if cost.layer.name in heads]
    wanted = [
        f"#{result.layers.index(cost) + 1} · {cost.layer.name}: {cost.time_ms:.4g} ms"
        for cost in drawn[:3]
    ]
    assert section.locator(".label").all_inner_texts() == wanted
    dots = sorted(boxes(section.locator(".scatterlayer .point")), key=lambda box: -box["width"])
    assert len(dots) == len(drawn)
    listed_ms = []
    for cost, dot in zip(drawn[:8], dots, strict=False):
        tip = tip_at(page, dot)
        assert f"{cost.layer.name}: {cost.time_ms:.4g} ms" in tip
        listed_ms.append([float(ms) for ms in re.findall(r": ([\d.]+) ms", tip)])
    assert max(map(len, listed_ms)) > 1
    assert all(each == sorted(each, reverse=True) for each in listed_ms)
    assert "Does not fit: needs 409 BRAM" in page.locator("header .warning").inner_text()
    assert_legible(page)


def test_on_a_phone_a_swipe_scrolls_the_page_and_a_tap_gives_a_tip(visit, detector):
    result, path = detector
    page = visit(path, is_phone=True)
    assert_legible(page)
    touch = page.context.new_cdp_session(page)
    for target in (*page.locator(".figure").all(), page.locator("table").last):
        target.evaluate("each => each.scrollIntoView({block: 'center'})")
        before, (x, y) = page.evaluate("scrollY"), centre(*boxes(target))
        for kind, down in (("Start", 0), ("Move", 30), ("Move", 60), ("Move", 60), ("Cancel", 0)):
            points = [] if kind == "Cancel" else [{"x": min(x, 200), "y": y + down}]
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        page.wait_for_function(f"scrollY < {before - 20}", timeout=15_000)

    section = panel(page, "Roofline")
    settle(page)
    largest = max(boxes(section.locator(".scatterlayer .point")), key=lambda box: box["width"])
    page.touchscreen.tap(*centre(largest))
    tooltip = page.get_by_role("tooltip")
    assert max(result.layers, key=lambda cost: cost.cycles).layer.name in tooltip.inner_text()
    assert 0 <= boxes(tooltip)[0]["left"] < boxes(tooltip)[0]["right"] <= 360
    page.get_by_role("button", name="Show all").tap()
    assert page.locator("tbody").last.locator("tr:visible").count() == len(result.layers)


def test_a_layer_that_waits_for_memory_still_shows_its_work(visit, tmp_path):
    """It also runs in batches, and keeps a map on chip."""
    model = tmp_path / "model.net"
    model.write_text("format 1\ninput(16, 16, 16)\nconv(32, 1) | relu\nconv(64, 3)\nconv(8, 1)\n")
    changes = {"map_depth": 2048, "batch": 2, "platform.memory.sustained_gb_s": 0.08}
    result = dse.simulate(model, "zedboard", CORE, changes=changes)
    path, events = saved(result, tmp_path / "report")
    page = visit(path)
    table = {row["Layer"]: row for row in rows(panel(page, "Every layer"))}
    timed = [cost for cost in result.layers if cost.time_ms]
    section = panel(page, "Time by layer")
    bars = {round(box["x"]): box for box in boxes(section.locator(".barlayer .point"))}
    for cost, x in zip(timed, sorted(bars), strict=True):
        name, tip = cost.layer.name, tip_at(page, bars[x])
        assert f"{name}: {cost.time_ms:.4g} ms" in tip
        for unit in ("compute", "weights"):
            traced_ms = sum(x["dur"] for x in events if (x["name"], x.get("cat")) == (name, unit))
            busy_ms = number(re.search(rf"{unit}: busy ([\d.]+) ms", tip)[1])
            assert busy_ms == table[name][f"{unit} busy, ms"]
            assert busy_ms == pytest.approx(traced_ms / 1000, rel=1e-3)
    first = timed[0]
    assert table[first.layer.name]["compute busy, ms"] > 2 * dict(first.waits_ms).get("compute", 0)

    section, busiest = panel(page, "Timeline"), max(timed, key=lambda cost: cost.cycles)
    fabric_ms = busiest.cycles / 100_000
    share = table[busiest.layer.name]["compute busy, ms"] / fabric_ms
    assert f"It takes {fabric_ms:.4g} ms" in section.inner_text()
    assert f"compute {share:.0%}" in section.locator(".ytick").all_text_contents()

    largest = max(boxes(panel(page, "Roofline").locator(".point")), key=lambda box: box["width"])
    slowest = max(timed, key=lambda cost: cost.time_ms)
    gops = 2 * 2 * slowest.layer.macs / slowest.time_ms / 1e6
    assert f"{gops:.4g} GOPS" in tip_at(page, largest)

    section = panel(page, "What stays on chip")
    kept = {cost.layer.name: cost.layer.output_shape.size for cost in timed if not cost.write_bytes}
    assert kept
    assert {row["Layer"]: row["Output, KiB"] * 1024 / 2 for row in rows(section)} == kept
    moved_mb = map(
        number, re.findall(r"([\d.]+) MB", " ".join(section.locator(".bar").all_inner_texts()))
    )
    assert sum(moved_mb) == pytest.approx(result.traffic_bytes / 1e6, rel=1e-3)


def test_the_timeline_of_a_filter_has_every_span_of_the_trace_up_to_its_end(visit, tmp_path):
    changes = {"strips": 40, "compute_units": 3}
    result = dse.simulate("sobel", "de5-net", "almomany2020", changes=changes)
    path, events = saved(result, tmp_path)
    page = visit(path, is_phone=True)
    section = panel(page, "Timeline")
    end_us = number(re.search(r"the first ([\d,.]+) µs", section.inner_text())[1])
    names = section.locator(".ytick").all_text_contents()
    traces = section.locator(".figure").evaluate("plot => plot.data")
    assert len(traces) == len(names) == 4
    for trace in traces:
        unit = names[trace["y"][0]].split()[0]
        starts = sorted(x["ts"] for x in events if x.get("cat") == unit and x["ts"] < end_us - 0.1)
        assert sorted(trace["base"]) == pytest.approx(starts, abs=0.01)
    link_us = sum(x["dur"] for x in events if x.get("cat") == "link")
    assert f"link {link_us / 1000 / result.latency_ms:.0%}" in names
    assert "bound by the link" in page.locator("dl").inner_text()
    assert "PCIe, 3.7 GB/s" in page.locator(".legend").first.inner_text()
    assert_legible(page)


def test_a_sweep_gives_warnings_and_leads_to_its_designs(visit, tmp_path):
    arguments = "unet-mobilenetv3-small-ssdlite -p kv260 -p zedboard --engine tiled --jobs 1 --set "
    arguments += " --set ".join(
        ("clock_mhz=300", "tn=4", "tm=4", "tp=1", "ports=3", "port_bits=64")
    )
    printed = CliRunner().invoke(app, ["sweep", *arguments.split(), "--out", str(tmp_path)]).stdout
    warning = "300 MHz is above the 150 MHz"
    assert f"Warning: {warning}" in printed
    assert "fewest LUTs" in printed
    with (tmp_path / "sweep.csv").open() as file:
        kv260, zedboard = csv.DictReader(file)
    assert warning in zedboard["warnings"]

    page = visit(tmp_path / "report.html")
    assert re.search(f"zedboard.*{warning}", page.locator("dl").inner_text(), re.DOTALL)
    assert "fewest LUTs" in page.locator(".verdict").inner_text()
    assert page.locator(".label").count() == 4
    assert_legible(page)
    table = panel(page, "Every target")
    for order in ([1, 2], [2, 1]):
        table.get_by_role("button", name="Board").click()
        assert [row["#"] for row in rows(table)] == order

    shown = page.locator(".choice:visible")
    assert zedboard["file"] in shown.inner_text()
    table.get_by_role("link", name="kv260").click()
    assert shown.filter(has_text=kv260["file"]).locator("a").get_attribute("href") == kv260["file"]
    command = shown.locator("pre").inner_text().replace("dse emit", "dse simulate")
    assert run_in(tmp_path, f"{command} --json")["latency_ms"] == float(kv260["latency_ms"])
    page.go_back()
    shown.filter(has_text=zedboard["file"]).wait_for()
    assert_legible(visit(tmp_path / "report.html", is_phone=True))


def test_a_verification_sets_simulated_beside_predicted_cycles(visit, small_model, tmp_path):
    result = dse.simulate(small_model, "zedboard", CORE)
    costs = [cost for cost in result.layers if cost.runs_on == "fabric"]
    runs = [LayerRun(2 * cost.cycles, 0, 0, wrong=at == 1) for at, cost in enumerate(costs)]
    counters = Counter(cycles=2 * result.cycles, input_stalls=result.cycles)
    found = dse.Verification(result, Simulation(runs, counters, "FAIL: 1 of 5 layers differ"), 1)
    page = visit(dse.save_verification(found, tmp_path))
    assert page.locator("header .warning").inner_text() == "FAIL: 1 of 5 layers differ"
    assert f"Simulated cycles\n{2 * result.cycles:,}" in page.locator("dl").inner_text()
    shown = rows(panel(page, "Simulated beside predicted cycles"))
    assert [(row["Predicted"], row["Simulated"], row["Error"]) for row in shown] == [
        (cost.cycles, 2 * cost.cycles, "-50.00%") for cost in costs
    ]
    assert [row["Values"] for row in shown][:3] == ["match", "1 wrong", "match"]


def test_a_verifications_page_goes_when_the_project_changes(small_model, tmp_path):
    design = {"tn": 2, "tm": 2, "clock_mhz": 100}
    result = dse.emit(small_model, "zedboard", design, tmp_path).result
    core = dse.simulate(small_model, "zedboard", CORE)
    page = dse.save_verification(dse.Verification(core, Simulation(), 1), tmp_path)
    dse.emit(small_model, "zedboard", result.design, tmp_path)
    assert page.exists()
    dse.emit(small_model, "zedboard", design | {"tn": 4}, tmp_path)
    assert not page.exists()


def test_a_frame_loop_names_its_stages(visit, tmp_path):
    dse.save_pipeline(dse.pipeline("k210-dma"), tmp_path)
    page = visit(tmp_path / "report.html", is_phone=True)
    assert_legible(page)
    bars = boxes(panel(page, "Steady state").locator(".barlayer .point"))
    assert re.fullmatch(
        r"infer of frame \d: 75 ms", tip_at(page, max(bars, key=lambda x: x["width"]))
    )


def test_a_project_of_sizes_alone_gets_no_samples_and_its_command_runs(small_model, tmp_path):
    """An Intel chip has no HLS kernel, so `dse emit` would refuse samples."""
    frames = np.random.default_rng(0).random((2, *dse.load_model(small_model).input_shape))
    keys = {"flow": "hls", "tn": 4, "tm": 4}
    found = dse.explore(small_model, "de10-nano", engine="tiled", changes=keys, samples=frames)
    paths = dse.save(found, tmp_path / "out")
    assert "samples.npz" not in {path.name for path in paths}
    command = re.search("<pre>(dse emit .*?)</pre>", (tmp_path / "out/report.html").read_text())[1]
    assert not run_in(tmp_path / "out", f"{command} --json")["has_kernel"]


@pytest.fixture(scope="module")
def small_detector(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "net.cfg"
    conv = "[convolutional]\nfilters={}\nsize={}\npad=1\nactivation=linear\n"
    head = "[yolo]\nclasses=1\nnum=3\nmask=0,1,2\n"
    layers = conv.format(32, 3) + conv.format(18, 1) + head
    path.write_text(f"[net]\nwidth=32\nheight=32\nchannels=16\n{layers}")
    return path


def chip_percent(counts):
    """Of a ZedBoard."""
    return 100 * (counts["dsp"] / 220 + counts["bram36"] / 140 + counts["lut"] / 53200) / 3


@pytest.mark.parametrize(
    ("objective", "title", "score"),
    [
        ("resources", "Share of the chip, %", lambda point: chip_percent(point["resources"])),
        ("energy", "Energy a frame, mJ", lambda point: point["energy_mj"]),
    ],
)
def test_a_front_shows_what_was_optimised(visit, small_detector, tmp_path, objective, title, score):
    keys = {"goal": dse.Goal(objectives=[objective]), "engine": "tiled"}
    found = dse.explore(small_detector, "zedboard", changes={"tp": 1}, **keys)
    swept = dse.sweep(dse.Study(models=small_detector, platforms="zedboard", set={"tp": 1}, **keys))
    wanted = [(x["latency_ms"], score(x)) for x in found.to_dict()["pareto"]]
    for name, each in {"sweep": swept, "one": found}.items():
        dse.save(each, tmp_path / name)
        section = panel(visit(tmp_path / name / "report.html"), "Pareto front")
        assert section.locator(".ytitle").text_content() == title
        trace = section.locator(".figure").evaluate("plot => plot.data.at(-1)")
        shown = sorted(zip(trace["x"], trace["y"], strict=True))
        assert np.array(shown) == pytest.approx(np.array(wanted))
    lowest = max(boxes(section.locator(".scatterlayer .point")), key=lambda box: box["y"])
    assert centre(*boxes(section.locator(".chosen"))) == pytest.approx(centre(lowest), abs=1)


def test_a_page_on_throughput_judges_by_it_and_names_the_decoding(visit, small_detector, tmp_path):
    goal, keys = dse.Goal(objectives=["throughput"]), CORE | {"tp": 1, "cores": 1}
    found = dse.explore(small_detector, "zedboard", goal=goal, engine="tiled", changes=keys)
    dse.save(found, tmp_path)
    page, best = visit(tmp_path / "report.html", is_phone=True), found.best
    said = page.locator(".verdict").inner_text()
    assert "for the highest throughput" in said
    assert "with a range of" in said

    section = panel(page, "What would help most")
    (row,) = (row for row in rows(section) if "DRAM" in row["Change"])
    faster = {"platform.memory.sustained_gb_s": 2 * best.platform.memory.sustained_gb_s}
    other = dse.simulate(small_detector, "zedboard", best.design, changes=faster)
    assert row["fps"] == pytest.approx(other.throughput_fps, rel=1e-3)
    assert section.locator(".scroll").evaluate("box => box.scrollWidth <= box.clientWidth")

    ticks = panel(page, "Time by layer").locator(".xtick").all_text_contents()
    assert ticks[-1] == f"#{len(best.layers)} · box decoding"


def test_an_exact_count_does_not_hide_the_range_of_the_size(small_model):
    result = dse.simulate(small_model, "zedboard", CORE | {"tm": 16, "tn": 12, "paired": False})
    low, high = (round(luts / 532) for luts in result.error_range["lut"])
    share = result.resources.lut / 53200
    assert fit_text(result).endswith(
        f"DSPs and {share:.0%} of its LUTs, with a range of {low} to {high}%."
    )


def test_a_fixed_chip_has_no_front_to_draw_and_no_project(visit, small_detector, tmp_path):
    dse.save(dse.explore(small_detector, "k210"), tmp_path)
    section = panel(visit(tmp_path / "report.html"), "Pareto front")
    assert section.get_by_role("link", name="design.toml").is_visible()
    assert section.locator(".figure, .command").count() == 0
