"""Each driver filters several pictures behind a stand-in device, or on PoCL, as the C kernel does.

No board, XRT or Intel runtime runs here.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import dse

pytestmark = pytest.mark.needs("g++", "make")

DEVICES = Path(__file__).with_name("devices")
# Rows of 37 pixels put no band on a multiple of 64 bytes, and 47 rows make the last bands overlap.
DESIGN = {"engine": "stream", "precision": "int8", "clock_mhz": 100}
DESIGN |= {"pixels_per_clock": 3, "compute_units": 2, "strips": 4}
IN_C = ["-Drun_frame=run_in_c", "-Dallocate_shared=unused", "-Dfree_shared=unused_too"]


def emit(folder, model, board):
    if model == "given":
        model = folder / "given.net"
        model.write_text("format 1\nimage = input(1, 8, 8)\nblur = conv(1, 3)\n")
    dse.emit(model, board, DESIGN, folder / board, input_shape="1x47x37")
    frame = (folder / board / "frame.h").read_text()
    names = {
        "INPUTS": re.findall(r"> (mem_\w+)\{\S+ false", frame),
        "OUTPUTS": re.findall(r"> (mem_\w+)\{\S+ true", frame),
        "COEFFICIENTS": re.findall(r"coefficient_t (given_\w+)", frame),
    }
    lists = (
        f"#define {key}(F) {' '.join(f'F({x})' for x in each)}\n" for key, each in names.items()
    )
    (folder / board / "planes.h").write_text("".join(lists))
    return folder / board, names


def build(folder, *arguments):
    subprocess.run(["g++", "-std=c++17", "-I.", *arguments], cwd=folder, check=True)


def reference(project):
    """Return the object files of the C kernel and of the program that compares a driver with it."""
    build(project, "-c", "-Iplain", *IN_C, "driver.cpp", "filter.cpp")
    build(project, "-c", DEVICES / "frames.cpp")
    return [project / name for name in ("driver.o", "filter.o", "frames.o")]


def run(project, *faults):
    variables = os.environ | dict.fromkeys(faults, "1")
    return subprocess.run("./a.out", cwd=project, env=variables, capture_output=True, text=True)


def assert_right_with_nothing_new_for_a_second_picture(done):
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts, made = zip(
        *(line.rpartition(" ")[::2] for line in done.stdout.splitlines()), strict=True
    )
    assert verdicts == ("right",) * 5
    assert int(made[0]) == int(made[1]) > 0
    return made


def write_registers(project, names, address_bits):
    """Write the header in the layout of the HLS tools, with offsets of our own."""
    lines = ["ADDR_AP_CTRL 0", "ADDR_FIRST_ROW_DATA 0x80", "ADDR_SKIPPED_WORDS_DATA 0x88"]
    lines.append(f"BITS_ADDRESS {address_bits}")
    pointers = enumerate(names["INPUTS"] + names["OUTPUTS"])
    offsets = {name: 0x10 + (address_bits // 8 + 4) * number for number, name in pointers}
    for name, offset in offsets.items():
        lines += [f"ADDR_{name.upper()}_DATA {offset}", f"BITS_{name.upper()}_DATA {address_bits}"]
    for name in names["COEFFICIENTS"]:
        offsets[name] = 0x100
        lines.append(f"ADDR_{name.upper()}_BASE 0x100")
    text = "".join(f"#define XFILTER_CONTROL_{line}\n" for line in lines)
    text += "".join(f"#define OFFSET_{name} {offset}\n" for name, offset in offsets.items())
    (project / "xfilter_hw.h").write_text(text)


@pytest.fixture(scope="module", params=[("sobel", "zedboard", 32), ("given", "kv260", 64)], ids=str)
def zynq(request, tmp_path_factory):
    model, board, address_bits = request.param
    project, names = emit(tmp_path_factory.mktemp("zynq"), model, board)
    write_registers(project, names, address_bits)
    build(project, "-c", DEVICES / "zynq.cpp", "-o", "device.o")
    build(project, "zynq.cpp", "device.o", *reference(project))
    return project


def test_the_zynq_driver_gives_the_kernels_result_through_a_cache(zynq):
    assert_right_with_nothing_new_for_a_second_picture(run(zynq))


@pytest.mark.parametrize(
    ("fault", "message"),
    [("HANGS", "Unit 0 timed out"), ("BUSY", "not idle"), ("CACHE_FAILS", "cache could not be")],
)
def test_the_zynq_driver_reports_a_fault(zynq, fault, message):
    done = run(zynq, fault)
    assert (done.returncode, message in done.stdout) == (2, True)


@pytest.mark.parametrize("zynq", [("sobel", "zedboard", 32)], indirect=True, ids=str)
@pytest.mark.parametrize(
    "step", ["flush, frame.mem_image", "flush, frame.mem_magnitude", "invalidate, frame.mem_magn"]
)
def test_the_stand_in_shows_a_missed_step_of_cache_maintenance(zynq, tmp_path, step):
    project = shutil.copytree(zynq, tmp_path / "copy")
    lines = (project / "zynq.cpp").read_text().splitlines()
    (project / "zynq.cpp").write_text("\n".join(line for line in lines if step not in line))
    build(project, "zynq.cpp", "device.o", "driver.o", "filter.o", "frames.o")
    assert "wrong" in run(project).stdout


def test_the_linux_program_builds_and_says_when_there_is_no_device(zynq, tmp_path):
    def make(*options):
        command = ["make", "board", "CXXFLAGS=-O0", *options]
        return subprocess.run(command, cwd=zynq, capture_output=True, text=True)

    assert "Run make synth first" in make().stdout
    # The program then looks for /sys and /dev in an empty folder.
    assert make("REGISTERS=.", f"CFLAGS=-DDSE_ROOT='\"{tmp_path}\"'").returncode == 0
    done = subprocess.run("./board", cwd=zynq, capture_output=True, text=True)
    assert (done.returncode, "No UIO device" in done.stderr) == (2, True)


@pytest.mark.parametrize(("model", "board"), [("sobel", "alveo-u200"), ("given", "alveo-u50")])
def test_the_alveo_driver_gives_the_kernels_result_and_times_out(tmp_path, model, board):
    project, _ = emit(tmp_path, model, board)
    shutil.copytree(DEVICES / "xrt", project / "xrt")
    for header in "xrt_bo.h", "xrt_device.h":
        (project / "xrt" / header).touch()
    build(project, "-pthread", "alveo.cpp", *reference(project))
    assert_right_with_nothing_new_for_a_second_picture(run(project))
    assert "timed out" in run(project, "HANGS").stdout
    bank = "DDR" if board == "alveo-u200" else "HBM"
    assert f"sp=filter_2.mem_image:{bank}[1]\n" in (project / "link.cfg").read_text()


@pytest.mark.needs("opencl")
@pytest.mark.parametrize(
    ("model", "banks"),
    # Two buffers for each plane of each unit, with the inputs and the outputs taking banks in turn.
    # The coefficients, and the channels as PoCL has them, follow in the first bank.
    [("sobel", "1122111+2222111+"), ("given", "11221+22111+")],
)
def test_the_intel_host_makes_nothing_after_its_first_frame_and_aligns_every_copy(
    tmp_path, model, banks
):
    project, _ = emit(tmp_path, model, "de5-net")
    # Leave the bank flags on, which the stand-in takes off again for PoCL.
    device = project / "device.h"
    device.write_text(device.read_text().replace("#ifndef CHANNELS_AS_BUFFERS", "#if 1"))
    names = set(re.findall(r"\bcl(?:Create|Enqueue)\w+", (DEVICES / "opencl.cpp").read_text()))
    options = ["-DCHANNELS_AS_BUFFERS", *(f"-Wl,--wrap={name}" for name in names)]
    # The C kernel must take Intel's words, which are not padded.
    in_c, _ = emit(tmp_path, model, "zedboard")
    shutil.copy(project / "pixels.h", in_c)
    objects = reference(in_c)
    build(project, *options, "driver.cpp", DEVICES / "opencl.cpp", *objects, "-lOpenCL")
    done = run(project)
    assert len(set(assert_right_with_nothing_new_for_a_second_picture(done))) == 1
    assert re.fullmatch(banks, "".join(re.findall(r"bank (\d)", done.stderr)))
    assert "-no-interleaving=default" in (project / "Makefile").read_text()
