"""Emitted filters are built and run, on their own test frame and against SciPy."""

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy import ndimage

import dse
from dse.backends.hls import project_files
from dse.engines.stream.engine import StreamDesign
from dse.files.output import write_files

ROWS, COLUMNS = 47, 37
BINOMIAL = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
MIXED = f"""
blur = image | stencil({(BINOMIAL / 256).tolist()})
detail = subtract(image, blur)
wide = detail | stencil([[3, -7], [0, 5], [-1, 11]])
closed = image | max_pool(3, 1) | avg_pool(3, 1)
length = multiply(detail, detail) | add(closed) | sqrt
mask = wide | abs | threshold(300) | multiply(closed)
"""


def correlate(image, kernel):
    # SciPy centres an even window one place later than the model does.
    origin = [size % 2 - 1 for size in np.shape(kernel)]
    return ndimage.correlate(image, np.array(kernel, float), mode="constant", origin=origin)


def nearest(values):
    return np.floor(values + 0.5)


def sobel(image):
    x, y = (ndimage.sobel(image, axis, mode="constant") for axis in (1, 0))
    return {"uint16": abs(x) + abs(y), "uint8": nearest(np.degrees(np.arctan2(y, x)) / 45) % 4}


def mixed(image):
    detail = image - nearest(correlate(image, BINOMIAL / 256))
    wide = correlate(detail, [[3, -7], [0, 5], [-1, 11]])
    peaks, box = ndimage.maximum_filter(image, 3, mode="constant"), np.ones((3, 3))
    closed = nearest(correlate(peaks, box) / correlate(np.ones_like(image), box))
    return {"uint16": nearest(np.sqrt(detail**2 + closed)), "uint8": (abs(wide) > 300) * closed}


@pytest.fixture
def emit(tmp_path, need):
    need("make", "g++")

    def write(layers, board, channels=1, columns=COLUMNS, **keys):
        if board == "de5-net":
            need("opencl")
        model = layers
        if isinstance(layers, str) and layers != "sobel":
            model = tmp_path / "filter.net"
            model.write_text(f"format 1\nimage = input({channels}, 8, 8)\n{layers}\n")
        design = StreamDesign(**{"precision": "int8", "clock_mhz": 100} | keys)
        result = dse.simulate(model, board, design, input_shape=f"{channels}x{ROWS}x{columns}")
        write_files(tmp_path / "hls", project_files(result))
        return tmp_path / "hls"

    return write


def csim(folder, *options):
    command = ["make", "-C", folder, "csim", "CXXFLAGS=-O0", *options]
    return subprocess.run(command, capture_output=True, text=True)


def assert_passes(run):
    assert run.returncode == 0, run.stdout + run.stderr
    assert "PASS" in run.stdout


@pytest.mark.parametrize(
    ("layers", "reference", "board", "keys"),
    [
        ("sobel", sobel, "zedboard", {"pixels_per_clock": 8, "compute_units": 2}),
        ("sobel", sobel, "de5-net", {"pixels_per_clock": 5, "strips": 4}),
        (MIXED, mixed, "zedboard", {"pixels_per_clock": 3, "strips": 5}),
        (MIXED, mixed, "de5-net", {"pixels_per_clock": 4, "strips": 3}),
    ],
    ids=["sobel-vitis", "sobel-opencl", "mixed-vitis", "mixed-opencl"],
)
def test_a_filter_matches_scipy_exactly(emit, layers, reference, board, keys):
    folder = emit(layers, board, **keys)
    assert_passes(csim(folder))
    image = np.random.default_rng(1).integers(0, 256, (ROWS, COLUMNS), np.uint8)
    image.tofile(folder / "image")
    expected = reference(image.astype(float))
    subprocess.run(["./csim", "image", *expected], cwd=folder, check=True)
    for kind, values in expected.items():
        assert np.array_equal(np.fromfile(folder / kind, kind).reshape(image.shape), values)


@pytest.mark.parametrize(
    ("board", "keys"),
    [("zcu102", {"precision": "int16"}), ("de5-net", {"compute_units": 2, "pixels_per_clock": 2})],
)
def test_colour_with_the_hosts_coefficients_and_a_table(emit, board, keys):
    layers = "conv(2, 3, padding=0, dilation=2) | batch_norm | scale(1 / 32, -4) | sigmoid"
    assert_passes(csim(emit(layers, board, channels=3, **keys)))


def test_an_onnx_filter_of_a_colour_image(emit, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 13]>
        edges (float[1, 3, 8, 8] x) => (float[1, 1, H, W] y)
        <float[1, 1, 1, 3] kernel = {-0.5, 0, 0.5}, float level = {20}> {
            grey = ReduceMean<axes = [1]>(x)
            slope = Conv(grey, kernel)
            y = Max(slope, level)
        }""")
    onnx.save(model, tmp_path / "edges.onnx")
    assert_passes(csim(emit(tmp_path / "edges.onnx", "zedboard", channels=3)))


def test_the_vendors_stream_header_serves_too(emit, need):
    need("hls4ml")
    package = Path(find_spec("hls4ml").origin).parent
    run = csim(emit("sobel", "zedboard"), f"HLS_INCLUDE={package}/templates/vivado/ap_types")
    assert_passes(run)
    assert "WARNING" not in run.stdout


def test_clang_takes_unsigned_words_of_32_bits_and_any_name(emit, need):
    """Vitis HLS is built on Clang, which refuses a narrowing that GCC only warns of."""
    need("clang++")
    folder = emit("large = scale(1000)\nnone_above = add(image)", "zedboard")
    assert "u32 at" in (folder / "pixels.h").read_text()
    assert_passes(csim(folder, "CXX=clang++", "HLS_INCLUDE=none"))


def test_the_line_buffers_are_not_on_the_simulations_stack(emit):
    """These hold 46 rows of 3,000 pixels of 2 bytes, which is twice the stack that it gets."""
    folder = emit("conv(1, [2, 1], dilation=46)", "zcu102", columns=3000, precision="int16")
    assert_passes(csim(folder))
    subprocess.run("ulimit -s 128 && ./csim", shell=True, cwd=folder, check=True)


def test_the_opencl_host_names_a_missing_file(emit):
    assert_passes(csim(folder := emit("sobel", "de5-net")))
    run = subprocess.run(folder / "csim", cwd=folder.parent, capture_output=True, text=True)
    assert run.returncode == 2
    assert " is not in the working directory" in run.stderr


@pytest.mark.parametrize(
    ("board", "pll_hz", "divisor"),
    [("zedboard", 10**9, 7), ("zedboard", 10**9, 10), ("kv260", 15 * 10**8, 8)],
)
def test_the_overlay_asks_for_a_rate_that_linux_divides_to_the_clock(emit, board, pll_hz, divisor):
    """Linux's clk-divider.c takes the least divisor that does not exceed the rate."""
    folder = emit("sobel", board, clock_mhz=round(pll_hz / divisor / 1e6, 3))
    rate = re.search(r"assigned-clock-rates = <(\d+)>", (folder / "linux.dtso").read_text())
    assert -(-pll_hz // int(rate[1])) == divisor


def test_a_wrong_kernel_fails_its_simulation(emit):
    kernel = emit("sobel", "zedboard") / "filter.cpp"
    kernel.write_text(kernel.read_text().replace(f"x < {COLUMNS}", f"x < {COLUMNS - 1}"))
    run = csim(kernel.parent)
    assert run.returncode
    assert "FAIL: magnitude differs in row" in run.stdout


def test_the_simulated_depths_are_those_emitted(emit):
    folder = emit(MIXED, "zedboard", fifo_depth={"image_to_detail": 333})
    assert "#define DEPTH_IMAGE_TO_DETAIL 333\n" in (folder / "pragmas.h").read_text()
    assert "ch_image_to_detail depth=DEPTH_IMAGE_TO_DETAIL" in (folder / "filter.cpp").read_text()


def test_other_peoples_hardware_gets_no_kernel():
    files = project_files(dse.simulate("sobel", "de5-net", "almomany2020-naive"))
    assert set(files) == {"README.md", "pragmas.h"}
