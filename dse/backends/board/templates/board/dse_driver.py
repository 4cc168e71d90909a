"""The driver for PYNQ. It needs NumPy, and the library that `make library` builds beside it.

network = Network()
outputs = network.run({"images": values})
boxes = network.predict(rgb)
for boxes in network.predict_each(camera):
    ...
"""

import ctypes as c
import json
import math
import time
from collections import namedtuple
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parent
DESIGN = json.loads((FOLDER / "design.json").read_text())
TIMING_HEADER = "name,model,input_shape,outputs,design,clock_mhz,latency_ms,cycles\n"

# A detector's has a box: left, top, right and bottom, in the picture's pixels.
Prediction = namedtuple("Prediction", "class_index score box")


class DriverError(Exception):
    """Any failure, with its cause and what to do about it."""


class TimedOutError(DriverError):
    """The core may still be writing. Load the bitstream again."""


class BusFaultError(DriverError):
    pass


class SaturatedError(DriverError):
    """Values were clipped. `Network.outputs` and `Network.predictions` still give the result."""


_ERRORS = {5: TimedOutError, 6: BusFaultError, 7: SaturatedError}
# A core that hung may yet write to its buffer, which must therefore never be freed.
_HUNG = set()
_MAINTAIN = c.CFUNCTYPE(c.c_int, c.c_size_t, c.c_size_t)


class Board(c.Structure):
    """board.h's `dse_board`."""

    _fields_ = (
        ("name", c.c_char_p),
        ("allocate", c.CFUNCTYPE(c.c_void_p, c.c_size_t, c.POINTER(c.c_uint64))),
        ("read", c.CFUNCTYPE(c.c_uint32, c.c_uint32)),
        ("write", c.CFUNCTYPE(None, c.c_uint32, c.c_uint32)),
        ("flush", _MAINTAIN),
        ("invalidate", _MAINTAIN),
        ("seconds", c.CFUNCTYPE(c.c_double)),
    )
    # What a call into Python raised, which cannot pass through C.
    failure = None


class _Tensor(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("axes", c.c_size_t),
        ("shape", c.POINTER(c.c_size_t)),
        ("size", c.c_size_t),
    )


class _Limits(c.Structure):
    _fields_ = (("timeout_s", c.c_double), ("saturations", c.c_uint64), ("candidates", c.c_uint64))


class _Prediction(c.Structure):
    _fields_ = (
        ("class_index", c.c_int32),
        ("has_box", c.c_int32),
        ("score", c.c_float),
        ("box", c.c_float * 4),
    )


def pynq_board(bitstream=FOLDER / "build/dse.bit"):
    """Load the bitstream, whose .hwh file lies beside it."""
    try:
        import pynq
    except ImportError as error:
        raise DriverError(
            f"PYNQ did not load ({error}). Without a board, give the demo --simulated."
        ) from error

    if not DESIGN["control"]:
        raise DriverError("this project is not for a Zynq. Give Network a board of your own.")
    board = Board(b"PYNQ")
    board.overlay = pynq.Overlay(str(bitstream))
    # PYNQ sets the ports' widths on Zynq UltraScale+, but leaves the boot code's on Zynq-7000.
    for address, mask, value in DESIGN["widths_to_set"]:
        register = pynq.MMIO(address, 4)
        register.write(0, register.read(0) & ~mask | value)
    registers, buffers = pynq.MMIO(*DESIGN["control"]), []

    def allocate(size, physical_address):
        buffers.append(pynq.allocate((size,), "u1", cacheable=True))
        physical_address[0] = buffers[-1].device_address
        return buffers[-1].ctypes.data

    def guarded(function, on_failure):
        def call(*arguments):
            try:
                return function(*arguments) or 0
            except BaseException as error:
                board.failure = error
                return on_failure

        return call

    functions = {
        "allocate": guarded(allocate, 0),
        "read": guarded(registers.read, 0),
        "write": guarded(registers.write, None),
        "flush": guarded(lambda at, size: buffers[-1][at : at + size].flush(), 1),
        "invalidate": guarded(lambda at, size: buffers[-1][at : at + size].invalidate(), 1),
        # After a failure the time is up, which ends any wait.
        "seconds": guarded(lambda: math.inf if board.failure else time.perf_counter(), math.inf),
    }
    for name, kind in Board._fields_[1:]:
        setattr(board, name, kind(functions[name]))
    return board


def simulated_board():
    """Return the board that `make simulated` builds."""
    library = _library("libsimulated.so", "simulated")
    library.dse_simulated_open.restype = c.POINTER(Board)
    return library.dse_simulated_open().contents


def _library(name, target):
    if not (FOLDER / "build" / name).exists():
        raise DriverError(f"{name} is not built. Run make {target} in {FOLDER}.")
    return c.CDLL(str(FOLDER / "build" / name))


class Network:
    """`inputs` and `output_shapes` give the model file's shapes by name.

    You may change `limits.timeout_s`, `limits.saturations` and `limits.candidates`.
    """

    def __init__(self, board=None, model=FOLDER / DESIGN["model"]):
        self._handle = c.c_void_p()
        self._c = library = _library("libdse.so", "library")
        library.dse_error.restype = c.c_char_p
        library.dse_input.restype = library.dse_output.restype = c.POINTER(_Tensor)
        library.dse_room.restype = library.dse_pending.restype = c.c_size_t
        library.dse_limits_of.restype = c.POINTER(_Limits)
        self.inputs, self.output_shapes = _shapes(library.dse_input), _shapes(library.dse_output)
        target = {"weights.bin": "weights", "model.bin": "test-data"}.get(Path(model).name)
        if target and not Path(model).exists():
            raise DriverError(f"the weights are not written. Run make {target} in {FOLDER.parent}.")
        data = Path(model).read_bytes()
        self._board = board or pynq_board()
        arguments = c.byref(self._handle), c.byref(self._board), data, c.c_size_t(len(data))
        self._check(library.dse_open(*arguments))
        self.limits = library.dse_limits_of(self._handle).contents

    def __del__(self):
        if self._handle:
            self._c.dse_close(self._handle)

    def run(self, inputs):
        """Take one frame's real values by name, or a lone array. Return the outputs by name."""
        self.compute(inputs)
        return self.outputs()

    def compute(self, inputs):
        """Run a frame, and leave its results for `outputs` or `predictions`."""
        self._set_inputs(inputs)
        self._call(self._c.dse_run)

    def run_each(self, frames):
        """Yield `run` of each of many frames, with as many in flight as the design takes."""
        return self._overlapped(frames, self.submit, self.outputs)

    def predict_each(self, pictures, **thresholds):
        """Yield `predict` of each of many pictures, in the same way."""
        take = partial(self.predictions, **thresholds)
        return self._overlapped(pictures, self.submit_picture, take)

    @property
    def room(self):
        """How many more frames may be submitted before one is collected."""
        return self._c.dse_room(self._handle)

    @property
    def pending(self):
        return self._c.dse_pending(self._handle)

    def submit(self, inputs):
        """Begin a frame, given as to `run`, and return without waiting for it."""
        self._set_inputs(inputs)
        self._call(self._c.dse_submit)

    def submit_picture(self, rgb):
        self._set_picture(rgb)
        self._call(self._c.dse_submit)

    def collect(self):
        """Wait for the oldest frame, and leave its results for `outputs` or `predictions`."""
        self._call(self._c.dse_collect)

    def _overlapped(self, frames, submit, take):
        if self.pending:
            raise DriverError("some frames are in flight. Collect them first.")
        try:
            for frame in frames:
                submit(frame)
                while not self.room:
                    self.collect()
                    yield take()
            while self.pending:
                self.collect()
                yield take()
        finally:
            # After a failure, or if the caller stops early, the frames in flight are dropped.
            while self.pending:
                with suppress(DriverError):
                    self.collect()

    def _set_inputs(self, inputs):
        if not hasattr(inputs, "items"):
            inputs = {next(iter(self.inputs)): inputs}
        for name, given in inputs.items():
            values = np.ascontiguousarray(given, np.float32)
            shape = self.inputs.get(name, values.shape)
            if [n for n in values.shape if n != 1] != [n for n in shape if n != 1]:
                raise DriverError(f"'{name}' has the shape {shape}, not {values.shape}.")
            self._call(self._c.dse_set_input, name.encode(), *_array(values))

    def outputs(self):
        outputs = {name: np.empty(shape, np.float32) for name, shape in self.output_shapes.items()}
        for name, values in outputs.items():
            self._call(self._c.dse_get_output, name.encode(), *_array(values))
        return outputs

    def predict(self, rgb, **thresholds):
        """Take a picture as height x width x 3 bytes. Return classes or boxes, the best first."""
        self._set_picture(rgb)
        self._call(self._c.dse_run)
        return self.predictions(**thresholds)

    def _set_picture(self, rgb):
        pixels = np.ascontiguousarray(rgb)
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
            raise DriverError(f"give height x width x 3 bytes, not {pixels.shape} {pixels.dtype}.")
        self._call(self._c.dse_set_picture, _array(pixels)[0], pixels.shape[1], pixels.shape[0])

    def predictions(self, min_score=DESIGN["min_score"], max_overlap=DESIGN["max_overlap"]):
        found, count = (_Prediction * DESIGN["max_predictions"])(), c.c_size_t()
        thresholds = c.c_double(min_score), c.c_double(max_overlap)
        self._call(self._c.dse_predict, *thresholds, found, c.byref(count))
        return [
            Prediction(each.class_index, each.score, tuple(each.box) if each.has_box else None)
            for each in found[: count.value]
        ]

    def self_test(self, frames=5):
        """Check the known answers, and return a line to go under TIMING_HEADER."""
        row = c.c_char_p()
        self._call(self._c.dse_self_test, frames, c.byref(row))
        return row.value.decode()

    def _call(self, function, *arguments):
        self._check(function(self._handle, *arguments))

    def _check(self, status):
        if _ERRORS.get(status) is TimedOutError:
            _HUNG.add(self)
        failure, self._board.failure = self._board.failure, None
        if failure and not (status and isinstance(failure, Exception)):
            raise failure
        if status:
            raise _ERRORS.get(status, DriverError)(self._c.dse_error().decode()) from failure


def _shapes(tensor_at):
    shapes = {}
    while found := tensor_at(c.c_size_t(len(shapes))):
        shapes[found[0].name.decode()] = tuple(found[0].shape[: found[0].axes])
    return shapes


def _array(values):
    return c.c_void_p(values.ctypes.data), c.c_size_t(values.size)
