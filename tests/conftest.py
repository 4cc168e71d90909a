import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def _has_opencl():
    program = "#include <CL/cl.h>\nint main() { cl_uint n; return clGetPlatformIDs(0, 0, &n); }"
    with tempfile.TemporaryDirectory() as folder:
        script = "g++ -x c++ - -lOpenCL -o probe && ./probe"
        done = subprocess.run(
            script, shell=True, cwd=folder, input=program, text=True, capture_output=True
        )
    return done.returncode == 0


# The needs that are not a program on the PATH: how to find each, and what a skip calls it.
_NEEDS = {
    "opencl": (cache(_has_opencl), "g++, OpenCL's headers and a driver, such as PoCL"),
    "hls4ml": (partial(find_spec, "hls4ml"), "hls4ml, for the vendor's headers"),
    "downloads": (lambda: os.environ.get("CI"), "downloads; set CI=true to allow them"),
}


def _need(*names):
    """Skip the test for lack of a program or of one of `_NEEDS`. In CI the lack is a failure."""
    for name in names:
        find, what = _NEEDS.get(name, (partial(shutil.which, name), name))
        if not find():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        _need(*mark.args)


@pytest.fixture(scope="session")
def need():
    """What `@pytest.mark.needs("g++", "opencl")` does, for a fixture or one branch of a test."""
    return _need


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party reference files beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the third-party reference files in ../shared")
    return folder


@pytest.fixture(scope="session")
def darknet(tmp_path_factory):
    """Return a function that writes a Darknet file from an input shape and sections."""

    def write(shape, *sections):
        channels, height, width = shape
        path = tmp_path_factory.mktemp("model") / "net.cfg"
        head = f"[net] channels={channels} height={height} width={width}"
        path.write_text("\n".join(" ".join((head, *sections)).split()) + "\n")
        return path

    return write


@pytest.fixture(scope="session")
def small_model(darknet):
    """A few layers of each common kind, quick to search."""
    return darknet(
        (3, 32, 32),
        "[convolutional] filters=16 size=3 pad=1 activation=leaky batch_normalize=1",
        "[maxpool] size=2 stride=2",
        "[convolutional] filters=24 size=3 pad=1 activation=relu",
        "[convolutional] filters=24 size=1 activation=linear",
        "[shortcut] from=-2",
        "[avgpool] [connected] output=10 activation=linear",
    )


@pytest.fixture(scope="session")
def floor_and_best():
    """One design's floor for a task, and the formula's cost of its best mapping."""
    from dse.engines.design import Cost
    from dse.predict.mapping import best_choices, floor_costs, stacks

    def costs(design, task, board):
        (stack,) = stacks(design, [task])
        both = floor_costs(design, [task], board), best_choices(design, stack, board).cost
        return [Cost(*(np.asarray(part).item() for part in cost)) for cost in both]

    return costs


@pytest.fixture
def run_dse(tmp_path):
    """Return a function that runs the installed command in an empty folder."""

    def run(*arguments):
        command = [Path(sys.executable).with_name("dse"), *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


@pytest.fixture(scope="module")
def browser(need):
    need("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Open a report, on a desktop or a phone. A console error or a request then fails the test."""
    faults, pages = [], []

    def open_page(path, is_phone=False):
        size = {"width": 360 if is_phone else 1280, "height": 800}
        page = browser.new_page(offline=True, viewport=size, is_mobile=is_phone, has_touch=is_phone)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda asked: asked.is_navigation_request() or faults.append(asked.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []
