"""The reports, in a real browser."""

import shlex
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest
from playwright.sync_api import sync_playwright

import dse

HOSTILE = '</script><img src=x onerror="document.title=1"><a href="//x.invalid">b</a>'


@pytest.fixture(scope="module")
def browser(need):
    need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Open a page; the test then fails on any console error or request beyond the page itself."""
    faults, page = [], browser.new_page(offline=True)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on(
        "request", lambda request: request.is_navigation_request() or faults.append(request.url)
    )

    def open_page(path, width=1280):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path.as_uri())
        page.wait_for_function(
            "[...document.querySelectorAll('.figure')].every(f => f.querySelector('.main-svg'))"
        )
        return page

    yield open_page
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def explored(small_model, tmp_path_factory):
    graph, folder = dse.load_model(small_model), tmp_path_factory.mktemp("explored")
    *body, last = graph.layers
    graph = replace(
        graph, name=HOSTILE, layers=(*body, replace(last, name=HOSTILE)), outputs=(HOSTILE,)
    )
    found = dse.explore(graph, "zedboard")
    dse.save(found, folder)
    return found, folder / "report.html"


@pytest.mark.parametrize("width", [390, 1280])
def test_the_design_report_draws_and_keeps_names_as_text(visit, explored, width):
    page = visit(explored[1], width)
    assert page.locator(".figure").count() == 6
    assert page.locator("h1").inner_text().startswith(HOSTILE)
    assert page.get_by_role("cell", name=HOSTILE).count() == 1
    assert page.locator("img, a").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_verdict_gives_the_error_range(visit, explored):
    found, path = explored
    card = visit(path).locator("dl div", has_text="Latency").inner_text().splitlines()[-1]
    shown = map(float, card.removesuffix(" ms").split(" to "))
    assert tuple(shown) == pytest.approx(found.best.error_range["latency_ms"], rel=0.005)


def test_the_names_of_300_layers_do_not_overlap_on_a_phone(visit, darknet, tmp_path):
    model = darknet((4, 8, 8), *["[convolutional] filters=4 size=1 activation=relu"] * 300)
    dse.save(dse.simulate(model, "zedboard", "xu2022"), tmp_path)
    section = visit(tmp_path / "report.html", 390).locator("section", has_text="Time by layer")
    lefts = [label.bounding_box()["x"] for label in section.locator(".xtick text").all()]
    assert len(lefts) > 3
    assert min(right - left for left, right in pairwise(lefts)) > 8


def test_clicking_a_pareto_point_shows_a_command_for_that_design(visit, explored):
    found, path = explored
    page = visit(path)
    section = page.locator("section", has_text="Pareto front")
    section.scroll_into_view_if_needed()
    boxes = [point.bounding_box() for point in section.locator(".scatterlayer .point").all()]
    slowest = max(boxes, key=lambda box: box["x"])
    page.mouse.click(
        slowest["x"] + slowest["width"] / 2, slowest["y"] + slowest["height"] / 2, delay=50
    )
    page.wait_for_function("document.querySelector('select').selectedIndex > 0")

    command = shlex.split(section.locator("pre").inner_text().splitlines()[-1])
    shown = dse.simulate(found.best.graph, "zedboard", command[command.index("-d") + 1])
    assert command[:3] == ["dse", "emit", HOSTILE]
    assert shown.latency_ms == found.pareto[-1].latency_ms


def test_the_sweep_report_sorts_and_shows_the_papers_processors(visit, tmp_path):
    study = dse.Study(models="yolov4-tiny-coal", platforms=["zedboard", "zybo"], engine="tiled")
    dse.save(dse.sweep(study, jobs=1), tmp_path)
    page = visit(tmp_path / "report.html")
    boards = page.locator("tbody td:nth-child(3)")

    page.get_by_role("button", name="DSP").click()
    assert boards.all_inner_texts() == ["zybo", "zedboard"]
    page.get_by_role("button", name="DSP").click()
    assert boards.all_inner_texts() == ["zedboard", "zybo"]
    assert "GeForce RTX 2060" in page.locator(".figure").first.text_content()


def test_a_filter_on_a_card_shows_the_link_and_a_wider_kernel(visit, tmp_path):
    dse.save(dse.simulate("sobel", "de5-net", "almomany2020"), tmp_path)
    page = visit(tmp_path / "report.html")
    assert "PCIe 3.7 GB/s" in page.locator(".figure").first.text_content()
    assert page.get_by_role("cell", name="Twice the multipliers").count() == 1


def test_the_frame_loop_report_draws(visit, run_dse, tmp_path):
    run_dse("pipeline", "k210-dma", "--out", "loop")
    assert visit(tmp_path / "loop/report.html").locator(".figure .point").count() > 3
