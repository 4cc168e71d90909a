"""Both drivers against one Verilated core, through its registers and a cache that it cannot see."""

import csv
import ctypes
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import dse
from dse.compiler.program.registers import REGISTERS, Status
from dse.engines.hls.engine import TiledDesign

# The host normalises between two runs of the core. Its map of 60 bytes a plane is joined to
# one that the core wrote, so the two share a cache line.
MIXED = """<ir_version: 8, opset_import: ["": 13]>
    mixed (float[1, 3, 5, 3] frame) => (float[1, 3, 5, 3] last, float[1, 2, 3, 5] shares) {
        planar = Transpose<perm = [0, 3, 1, 2]>(frame)
        first = Conv<pads = [1, 1, 1, 1]>(planar, a)
        second = Conv(first, b)
        shares = LRN<size = 3, alpha = 3.0, beta = 0.75>(first)
        joined = Concat<axis = 1>(second, shares)
        third = Conv<pads = [1, 1, 1, 1]>(joined, c)
        last = Transpose<perm = [0, 2, 3, 1]>(third)
    }"""
FRAMES = np.random.default_rng(0).normal(size=(8, 3, 5, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    model, random = onnx.parser.parse_model(MIXED), np.random.default_rng(1)
    for name, shape in {"a": (2, 3, 3, 3), "b": (2, 2, 1, 1), "c": (3, 4, 3, 3)}.items():
        weights = random.normal(0, 0.3, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, path := tmp_path_factory.mktemp("model") / 'mixed, "v2".onnx')
    return path


@pytest.fixture(scope="module")
def project(need, emit_board, mixed):
    need("verilator", "g++")
    made = emit_board(mixed, samples=FRAMES)
    made.make("simulated")
    return made


@pytest.fixture(scope="module")
def driver(project):
    return project.driver


@pytest.fixture(scope="module")
def simulator(project):
    return ctypes.CDLL(str(project.folder / "build/libsimulated.so"))


@pytest.fixture
def pynq(monkeypatch, driver, simulator):
    """Stands in for what the driver uses of PYNQ 4.0's overlay.py, mmio.py and buffer.py."""
    board = driver.simulated_board()
    state = SimpleNamespace(loaded=None, system={}, calls=[], skipped=None, is_whole=False)

    class Buffer(np.ndarray):
        device_address = 0x1800_1000

        def maintain(self, kind):
            state.calls.append(kind)
            part = state.buffer if state.is_whole else self
            if len(state.calls) - 1 != state.skipped:
                assert not getattr(board, kind)(part.ctypes.data - state.start, part.nbytes)

        def flush(self):
            self.maintain("flush")

        def invalidate(self):
            self.maintain("invalidate")

    def allocate(shape, dtype="u4", target=None, cacheable=0):
        state.buffer = buffer = np.zeros(shape, dtype).view(Buffer)
        state.start = buffer.ctypes.data
        place = map(ctypes.c_uint64, (state.start, buffer.nbytes, buffer.device_address))
        simulator.dse_simulated_attach(*place)
        return buffer

    def mmio(base_addr, length=4):
        assert state.loaded, "an access to an empty fabric hangs the processor"
        if base_addr == 0x4000_0000:
            return board
        return SimpleNamespace(
            read=lambda offset: 0xF01,
            write=lambda offset, data: state.system.update({base_addr + offset: data}),
        )

    def overlay(bitfile_name):
        state.loaded = bitfile_name

    module = SimpleNamespace(Overlay=overlay, MMIO=mmio, allocate=allocate)
    monkeypatch.setitem(sys.modules, "pynq", module)
    return state


@pytest.fixture(params=["c", "pynq"])
def network(request, driver, pynq):
    return driver.Network(driver.simulated_board() if request.param == "c" else None)


@pytest.fixture(scope="module")
def expected(mixed, tiny_core):
    return dse.run(mixed, FRAMES, platform="pynq-z2", design=tiny_core).outputs


def matches(network, expected):
    """Whether two frames in a row give the very numbers of `dse run`."""
    found = [network.run({"frame": frame}) for frame in FRAMES[:2]]
    return all((found[at][name] == expected[name][at]).all() for at in (0, 1) for name in expected)


def test_outputs_are_the_files(network, expected, mixed):
    assert network.inputs == {"frame": (1, 3, 5, 3)}
    assert matches(network, expected)
    session, found = onnxruntime.InferenceSession(mixed), network.run(FRAMES[2])
    assert list(found) == ["last", "shares"]
    for ours, theirs in zip(found.values(), session.run(None, {"frame": FRAMES[2:3]}), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=5e-3, strict=True)


def all_match(found, expected):
    """Whether these are the very numbers of `dse run` for the first frames, in their order."""
    return all((x[name] == expected[name][at]).all() for at, x in enumerate(found) for name in x)


def test_frames_in_flight_come_back_in_order(network, driver, expected):
    found = list(network.run_each(FRAMES[:5]))
    assert len(found) == 5
    assert all_match(found, expected)
    with pytest.raises(driver.DriverError, match="no frame is in flight"):
        network.collect()
    network.submit(FRAMES[0] * 1e3)
    with pytest.raises(driver.DriverError, match="Collect them first"):
        network.run(FRAMES[0])
    network.submit(FRAMES[0])
    with pytest.raises(driver.DriverError, match="Collect one first"):
        network.submit(FRAMES[1])
    with pytest.raises(driver.SaturatedError):
        network.collect()
    network.collect()
    assert all_match([network.outputs()], expected)
    next(frames := network.run_each(FRAMES))
    frames.close()
    assert (network.pending, network.room) == (0, 2)


def frame_seconds(board, each):
    """The mean time between results, once the first two have filled the queue."""
    ends = [board.seconds() for _ in each]
    return (ends[-3] - ends[1]) / (len(ends) - 4)


@pytest.mark.parametrize("polls", [3, 40])
def test_the_host_works_while_the_core_does(driver, polls):
    """Simulated time passes only in register reads, so they stand in for the host's work."""
    board = driver.Board.from_buffer_copy(real := driver.simulated_board())
    network, host_s = driver.Network(board), [0.0]
    list(network.run_each(FRAMES[:2]))
    alone_s = frame_seconds(real, map(network.run, FRAMES[:5]))

    def camera():
        for frame in FRAMES:
            host_s[0] = -real.seconds()
            for _ in range(polls):
                real.read(0)
            host_s[0] += real.seconds()
            yield frame

    overlapped_s = frame_seconds(real, network.run_each(camera()))
    assert max(alone_s, host_s[0]) * 0.9 < overlapped_s < alone_s + host_s[0] * 0.7


@pytest.fixture(scope="module")
def keeping(need, emit_board, mixed, tiny_core):
    """A design that keeps its weights, and its driver."""
    need("g++")
    design = tiny_core.replace(cores=2, batch=2, keeps_weights=True)
    (made := emit_board(mixed, design=design, samples=FRAMES)).make("library")
    return design, made.driver


def test_kept_weights_are_loaded_again_once_another_model_has_run(keeping):
    """A stand-in for the registers of docs/rtl.md notes the image and the entry of each run."""
    driver, registers, runs, buffers = keeping[1], {}, [], []
    state = SimpleNamespace(status=Status.DONE)

    def allocate(size, address):
        buffers.append(np.zeros(size, np.uint8))
        address[0] = len(buffers) << 32  # The images differ only in `base_high`.
        return buffers[-1].ctypes.data

    def write(offset, value):
        registers[offset] = value
        if offset == REGISTERS["start"]:
            runs.append((registers[REGISTERS["base_high"]], registers[REGISTERS["entry"]]))

    def read(offset):
        return state.status if offset % 0x100 == REGISTERS["status"] else registers.get(offset, 1)

    def runs_of_a_frame(network):
        runs.clear()
        network.limits.saturations = 2**40
        network.run(FRAMES[0])
        return runs.copy()

    functions = allocate, read, write, lambda *_: 0, lambda *_: 0, lambda: 0
    kinds = (kind for _, kind in driver.Board._fields_[1:])
    board = driver.Board(b"", *(kind(x) for kind, x in zip(kinds, functions, strict=True)))
    first = driver.Network(board)
    (setup,) = runs
    frame = runs_of_a_frame(first)
    assert setup not in frame
    second = driver.Network(board)
    assert runs_of_a_frame(first) == [setup, *frame]
    assert runs_of_a_frame(first) == frame
    assert runs_of_a_frame(second) == [(2, entry) for _, entry in (setup, *frame)]
    # A set-up that fails has its address in `base` too.
    state.status = Status.DONE | Status.BUS_ERROR
    with pytest.raises(driver.BusFaultError):
        first.run(FRAMES[0])
    state.status = Status.DONE
    assert runs_of_a_frame(first) == [setup, *frame]


def test_two_cores_take_batches_and_keep_their_weights(keeping, mixed, simulator, expected):
    design, driver = keeping
    simulator.dse_simulated_open_cores.restype = ctypes.POINTER(driver.Board)
    network = driver.Network(board := simulator.dse_simulated_open_cores(2).contents)
    assert network.room == 8
    # The last batch is half full, and its spare frame must not count what an old one clipped.
    network.limits.saturations = 2**40
    list(network.run_each(FRAMES * 1e3))
    network.limits.saturations = 0
    found = list(network.run_each(FRAMES[:7]))
    assert len(found) == 7
    assert all_match(found, expected)
    assert matches(network, expected)
    assert network.self_test(1).startswith("simulated")

    started = board.seconds()
    list(network.run_each(FRAMES))
    result = dse.simulate(mixed, "pynq-z2", design)
    one_core_s = 4 * result.cycles / 100e6
    # These runs are so short that reading the registers takes much of the time.
    assert 0.45 < (board.seconds() - started) / one_core_s < 0.9


def test_pynq_may_maintain_the_whole_buffer_and_gets_wide_ports(driver, pynq, expected):
    pynq.is_whole = True
    assert matches(driver.Network(), expected)
    assert pynq.loaded.endswith("build/dse.bit")
    ports = (0xF800_8000, 0xF800_9000, 0xF800_A000)
    assert pynq.system == {port + way: 0xF00 for port in ports for way in (0, 0x14)}


CALLS = {
    "the image": (0, "flush"),
    "the input": (2, "flush"),
    "a host layer's input": (3, "invalidate"),
    "the neighbour of its output": (4, "invalidate"),
    "a host layer's output": (6, "flush"),
    "the model's output": (7, "invalidate"),
}


@pytest.mark.parametrize("what", CALLS)
def test_one_missed_flush_or_invalidation_shows(driver, pynq, expected, what):
    pynq.skipped, kind = CALLS[what]
    network = driver.Network()
    network.limits.saturations, network.limits.timeout_s = 2**40, 2
    with suppress(driver.BusFaultError, driver.TimedOutError):  # as a core with no program ends
        assert not matches(network, expected)
    assert pynq.calls[pynq.skipped] == kind


def test_the_self_test_sees_a_missed_flush(driver, pynq):
    pynq.skipped = 2
    with pytest.raises(driver.DriverError, match="of the 45 values of 'last' are wrong"):
        driver.Network().self_test()


def test_a_hung_core_times_out_and_is_then_left_alone(network, driver, simulator, expected):
    simulator.dse_simulated_fault(1, 0)
    network.limits.timeout_s = 1e-4
    with pytest.raises(driver.TimedOutError, match="did not finish"):
        network.run(FRAMES[0])
    with pytest.raises(driver.TimedOutError, match="still busy"):
        network.run(FRAMES[0])
    with pytest.raises(driver.DriverError, match="after a run that finished"):
        network.outputs()


def test_a_bus_fault_is_reported_and_the_next_frame_is_right(network, driver, simulator, expected):
    simulator.dse_simulated_fault(0, 1)
    with pytest.raises(driver.BusFaultError):
        network.run(FRAMES[0])
    simulator.dse_simulated_fault(0, 0)
    assert matches(network, expected)


def test_saturation_in_the_core_or_the_input_is_reported(network, driver, mixed, expected):
    # This input stays within its own range, and lines up with the first filter's weights.
    weights = onnx.numpy_helper.to_array(onnx.load(mixed).graph.initializer[0])
    aligned = np.pad(np.sign(weights[0]).transpose(1, 2, 0), ((0, 0), (1, 1), (0, 0)))
    with pytest.raises(driver.SaturatedError):
        network.run(3 * np.abs(FRAMES).max() * aligned)
    assert np.isfinite(network.outputs()["last"]).all()
    spike = np.zeros_like(FRAMES[0])
    spike[0, 0, 0] = 1e3
    with pytest.raises(driver.SaturatedError, match="clipped 1 times"):
        network.run(spike)
    network.limits.saturations = 1
    network.run(spike)
    assert matches(network, expected)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"image": FRAMES[0]}, "no 'image' there. It has 'frame'"),
        (FRAMES[0].swapaxes(0, 1), r"has the shape \(1, 3, 5, 3\), not \(5, 3, 3\)"),
        (FRAMES[0] * np.nan, "not finite"),
        ({}, "set the input 'frame' before each run"),
    ],
)
def test_bad_inputs(driver, inputs, message):
    network = driver.Network(driver.simulated_board())
    network.run(FRAMES[0])
    with pytest.raises(driver.DriverError, match=message):
        network.run(inputs)


def test_another_designs_bitstream_is_refused(driver):
    board = driver.Board.from_buffer_copy(real := driver.simulated_board())
    board.read = type(board.read)(lambda offset: real.read(offset) ^ (offset == 12))
    with pytest.raises(driver.DriverError, match="another design"):
        driver.Network(board)


def test_a_failure_inside_pynq_is_the_cause(driver, pynq, monkeypatch):
    monkeypatch.setattr(sys.modules["pynq"], "allocate", lambda *given, **keys: 1 / 0)
    with pytest.raises(driver.DriverError, match="contiguous memory") as caught:
        driver.Network()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


# The input of the host's layer, of 30 floats, finds no memory in the first frame.
OUT_OF_MEMORY = """#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <new>
#include "driver.h"
bool is_full;
void *operator new(size_t bytes) {
    if (is_full && bytes == 30 * sizeof(float)) throw std::bad_alloc();
    return malloc(bytes);
}
int main() {
    std::ifstream file("model.bin", std::ios::binary);
    const std::string model(std::istreambuf_iterator<char>(file), {});
    const float zeros[45] = {};
    dse_network *network;
    dse_open(&network, dse_board_open(), model.data(), model.size());
    for (bool fails : {true, false}) {
        dse_set_input(network, "frame", zeros, 45);
        is_full = fails;
        const bool has_failed = dse_run(network);
        printf("%zu pending: %s\\n", dse_pending(network), has_failed ? dse_error() : "done");
    }
}
"""


def test_a_frame_that_finds_no_memory_is_gone_and_the_next_runs(project):
    (project.folder / "full.cpp").write_text(OUT_OF_MEMORY)
    first, second = project.shell(
        "g++ full.cpp build/driver.o -Wl,-rpath,build -Lbuild -lsimulated -o build/full "
        "&& build/full"
    ).splitlines()
    assert first.startswith("0 pending: the host failed, most likely for lack of memory")
    assert second == "0 pending: done"


def test_unfit_model_files_are_refused(project, driver, pynq, emit_board, mixed, tmp_path):
    bare, good = emit_board(mixed), (project.folder / "model.bin").read_bytes()
    with pytest.raises(driver.DriverError, match="Run make test-data"):
        driver.Network(model=bare.folder / "model.bin")
    bare.make("model.bin")
    unsampled = bare.folder
    files = {
        "without samples": (unsampled / "model.bin").read_bytes(),
        "must not go on a board": (unsampled.parent / "bench/test-image.bin").read_bytes(),
        "damaged or cut short": good[:200] + bytes([good[200] ^ 1]) + good[201:],
    }
    for message, data in files.items():
        (tmp_path / "model.bin").write_bytes(data)
        with pytest.raises(driver.DriverError, match=message):
            driver.Network(model=tmp_path / "model.bin")
        command = f"demo=$PWD/build/demo-simulated; cd '{tmp_path}'; \"$demo\" --self-test"
        assert message in project.shell(command, succeeds=False)


def test_calibrate_reads_the_self_tests_table(project, mixed):
    project.shell("build/demo-simulated --self-test timing.csv")
    project.shell(f"{sys.executable} demo.py --simulated --self-test timing.csv")
    first, second = csv.DictReader((project.folder / "timing.csv").read_text().splitlines())
    assert first == second
    assert float(first["latency_ms"]) == pytest.approx(int(first["cycles"]) / 100e3, rel=0.3)
    table = project.folder / "timing.csv"
    with pytest.raises(dse.InputError, match="line 2: this row is a simulated self-test's"):
        dse.calibrate(table, "pynq-z2")
    table.write_text(table.read_text().replace("\nsimulated,", "\nPYNQ,", 1))
    found = dse.calibrate(table, "pynq-z2")
    figures = found.comparisons
    assert {each.build for each in figures} == {"PYNQ"}
    assert "line 3 is left out" in found.notes[0]
    cycles = next(each for each in figures if each.figure == "cycles")
    assert cycles.value == int(first["cycles"]) == pytest.approx(cycles.before, rel=0.2)
    assert {each.figure for each in figures} == {"cycles", "latency_ms"}


def test_what_a_newcomer_forgot_is_named(driver, tmp_path):
    with pytest.raises(driver.DriverError, match="give the demo --simulated"):
        driver.Network()
    with pytest.raises(driver.DriverError, match="Run make weights"):
        driver.Network(model=tmp_path / "weights.bin")


def test_bare_metal(project, tmp_path):
    shutil.copytree(Path(__file__).parent / "standalone", tmp_path, dirs_exist_ok=True)
    for name, text in {
        "xil_cache.h": "",
        "xtime_l.h": "",
        "sleep.h": "#include <unistd.h>",
    }.items():
        (tmp_path / name).write_text(text + "\n")
    printed = project.shell(
        f"cc -Wall -Werror -I. -I'{tmp_path}' bare_metal.c bare_metal_test.c "
        f"'{tmp_path}/library.c' build/driver.o -Wl,--wrap=memalign,-rpath,build "
        "-Lbuild -lsimulated -lstdc++ -lm -o build/bare && build/bare"
    )
    assert "PASS" in printed
    assert "f800a014 = f00" in printed
    assert float(printed.split(",")[-2]) == pytest.approx(
        int(printed.split(",")[-1]) / 1e5, rel=0.3
    )


def test_linux_on_files(project, driver, simulator, expected, tmp_path):
    """Files stand in for the devices, and the simulated board does what is written to them."""
    attributes = tmp_path / "sys/class/u-dma-buf/dse"
    syncs = ("offset", "size", "direction", "for_cpu", "for_device")
    files = {
        "sys/class/uio/uio0/maps/map0/addr": "0x41200000\n",
        "sys/class/uio/uio12/maps/map0/addr": "0x0000000040000000\n",
        "dev/uio12": "\0" * 2**16,
        "dev/dse": "\0" * 2**16,
        attributes / "phys_addr": "0x000000001f100000\n",
        attributes / "size": "65536\n",
        **{attributes / f"sync_{name}": "" for name in syncs},
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    project.shell(
        f"cc -Wall -Werror -shared -fPIC '-DDSE_ROOT=\"{tmp_path}\"' linux.c -o build/l.so"
    )
    library = ctypes.CDLL(str(project.folder / "build/l.so"))
    library.dse_board_open.restype = ctypes.POINTER(driver.Board)
    linux, simulated = library.dse_board_open().contents, driver.simulated_board()
    linux.write(0x24, 0x04030201)
    assert (tmp_path / "dev/uio12").read_bytes()[0x24:0x28] == b"\1\2\3\4"
    assert linux.read(0x24) == 0x04030201
    assert not linux.allocate(2**16 + 1, ctypes.c_uint64())

    def allocate(size, address):
        memory = linux.allocate(size, address)
        simulator.dse_simulated_attach(*map(ctypes.c_uint64, (memory, size, address[0])))
        assert address[0] == 0x1F10_0000
        return memory

    def enacted(function):
        def call(*place):
            failed = function(*place)
            paths = [attributes / f"sync_{name}" for name in syncs]
            offset, size, *request = (int(path.read_text() or 0) for path in paths)
            for path in paths:
                path.write_text("")
            action = {(1, 0, 1): simulated.flush, (2, 1, 0): simulated.invalidate}[*request]
            return failed or action(offset, size)

        return type(function)(call)

    maintenance = enacted(linux.flush), enacted(linux.invalidate)
    registers = simulated.read, simulated.write
    board = driver.Board(
        b"", type(linux.allocate)(allocate), *registers, *maintenance, linux.seconds
    )
    assert matches(driver.Network(board), expected)
    assert not linux.allocate(64, ctypes.c_uint64()), "a second user is kept away"


def test_both_demos_find_the_spots_that_dse_run_finds(
    project, emit_board, tiny_core, spots, tmp_path
):
    onnx.save(spots.detector(), model := tmp_path / "spots.onnx")
    samples, photo = [spots.picture(seed) for seed in range(1, 5)], spots.picture(0)
    demo = emit_board(model, samples=samples)
    demo.make("library")
    demo.borrow_core(project)
    demo.make("-o build/libsimulated.so build/demo-simulated")
    with pytest.raises(Exception, match="for another model"):
        (driver := demo.driver).Network(driver.simulated_board(), project.folder / "model.bin")
    photo.save(demo.folder / "photo.png")
    (demo.folder / "photo.ppm").write_bytes(b"P6\n# a comment\n320 200\n255\n" + photo.tobytes())
    printed = demo.shell("build/demo-simulated photo.ppm c.ppm")
    assert printed == demo.shell(f"{sys.executable} demo.py --simulated photo.png python.png")
    found = np.array(
        [x.replace(":", "").replace("at", "").split()[1:] for x in printed.splitlines()]
    )
    inference = dse.run(model, photo, samples=samples, platform="pynq-z2", design=tiny_core)
    (wanted,) = inference.predictions
    np.testing.assert_allclose(found.astype(float), [(*x[:2], *x.box) for x in wanted], atol=0.051)
    assert sorted(x.class_index for x in wanted) == [0, 1, 2]
    # A frame is one run of the core, and the rest is computed only when the outputs are taken.
    assert "FRAME_PARTS = 1;" in (demo.folder / "tables.h").read_text()
    network = driver.Network(driver.simulated_board())
    # Each picture's boxes are scaled to its own size.
    pictures = np.asarray(photo), np.asarray(photo.resize((160, 100)))
    large, small = network.predict_each(pictures)
    np.testing.assert_allclose([x.box for x in large], [x.box for x in wanted], atol=0.051)
    assert 0.4 < max(x.box[2] for x in small) / max(x.box[2] for x in large) < 0.6
    network.limits.candidates = 1
    assert [x.class_index for x in network.predict(np.asarray(photo))] == [wanted[0].class_index]
    np.testing.assert_allclose(
        network.outputs()["output0"], inference.outputs["output0"], atol=1e-5
    )
    for index, _, (left, top, right, bottom) in wanted:
        middle, edge = ((left + right) / 2, (top + bottom) / 2), (left + 1, (top + bottom) / 2)
        assert photo.getpixel(middle) == tuple(255 * np.eye(3)[index])
        for name in ("c.ppm", "python.png"):
            assert Image.open(demo.folder / name).getpixel(edge) != photo.getpixel(edge)
    assert "not a binary PPM" in demo.shell("build/demo-simulated photo.png", succeeds=False)
    assert "exists" in demo.shell(f"{sys.executable} demo.py photo.png photo.png", succeeds=False)


@pytest.mark.needs("g++")
@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_the_hls_kernel_behind_its_registers(emit_board, mixed, precision):
    design = TiledDesign(precision=precision, tn=4, tm=4, tr=4, tc=8, clock_mhz=100)
    design = design.replace(batch=3, cores=2) if precision == "int8" else design
    project = emit_board(mixed, design=design, samples=FRAMES)
    project.shell("make -C .. weights")
    project.make("simulated")
    assert "PASS" in project.shell("build/demo-simulated --self-test")
    driver = project.driver
    network = driver.Network(board := driver.simulated_board())
    expected = dse.run(mixed, FRAMES, platform="pynq-z2", design=design).outputs
    network.limits.saturations = 1  # In int8, the extreme of a sample may round past its range.
    for at, found in enumerate(network.run_each(FRAMES)):
        for name, values in found.items():
            is_float = precision == "fp32" or name == "shares"  # The core does not read those.
            np.testing.assert_allclose(values[0], expected[name][at], atol=1e-5 * is_float)
    assert at == len(FRAMES) - 1

    # The kernel takes the fingerprint as an argument, and refuses another design's.
    other, changes = driver.Board.from_buffer_copy(board), {}
    other.write = type(board.write)(lambda at, value: board.write(at, changes.get(at, value)))
    network, changes[0x10] = driver.Network(other), 1234
    with pytest.raises(driver.DriverError, match="another design"):
        network.run(FRAMES[0])
