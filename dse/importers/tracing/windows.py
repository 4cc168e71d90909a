"""Convolutions, pools and resizing of (1, C, H, W) images and (1, C, L) signals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from dse.files.errors import InputError
from dse.graph import Op, Window
from dse.graph.executor.windows import USUAL_CUBIC
from dse.hardware.arithmetic import ceil_div
from dse.importers.tracing.constant import Constant, weight_parameters
from dse.importers.tracing.layout import Dims
from dse.importers.tracing.movement import pad
from dse.importers.tracing.tensor import Tensor, as_map


@dataclass(frozen=True)
class WindowAxis:
    """How a window moves along one axis."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def __post_init__(self) -> None:
        if min(self.kernel, self.stride, self.dilation) < 1:
            raise InputError(
                "its kernel, stride and dilation must each be at least 1. Export the model again."
            )

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def outputs(self, size: int, round_up: bool = False) -> int:
        room = size + self.before + self.after - self.span
        if not round_up:
            return room // self.stride + 1
        # The last window must start before the padding does.
        return min(int(ceil_div(room, self.stride)), (size + self.before - 1) // self.stride) + 1

    def reach(self, outputs: int) -> int:
        """Return the size, padding aside, that so many windows cover."""
        return (outputs - 1) * self.stride + self.span - self.before - self.after

    def padded_by(self, total: int, extra_first: bool = False) -> "WindowAxis":
        before = max(total + extra_first, 0) // 2
        return replace(self, before=before, after=total - before)

    def reaching(self, outputs: int, size: int) -> "WindowAxis":
        """Change the padding at the end so that so many windows cover exactly this size."""
        return replace(self, after=self.after + self.reach(outputs) - size)

    def same(self, size: int, extra_first: bool = False) -> "WindowAxis":
        """Pad so that the output is the size over the stride, rounded up."""
        return self.padded_by(max(self.reach(ceil_div(size, self.stride)) - size, 0), extra_first)


def _window(sweeps: Sequence[WindowAxis]) -> Window:
    rows, columns = [WindowAxis(1), *sweeps][-2:]
    if min(rows.before, columns.before) < 0:
        raise InputError("its padding is negative. Export the cropping as a slice.")
    return Window(
        (rows.kernel, columns.kernel),
        (rows.stride, columns.stride),
        (rows.dilation, columns.dilation),
        (rows.before, columns.before),
    )


def image_size(x: Tensor) -> Dims:
    """Return the sizes after the channel axis."""
    if len(x.dims) not in (3, 4) or x.dims[0] != 1:
        raise InputError(
            f"its input is {x.dims}, but only 1-D and 2-D windows over one frame are supported. "
            "Cut the model before it with --outputs."
        )
    return x.dims[2:]


def _slide(op: Op, x: Tensor, channels: int, size: Sequence[int], **fields: Any) -> Tensor:
    dims = (1, channels, *size)
    return x.viewing(x.trace.add(op, [x.stored(as_map(x.dims))], as_map(dims), **fields), dims)


def convolve(
    x: Tensor,
    weights: Constant,
    bias: Constant | None,
    sweeps: Sequence[WindowAxis],
    groups: int,
    op: Op = Op.CONV,
) -> Tensor:
    """The weights are (out, in / groups, *kernel), for a transposed convolution too."""
    outputs, inputs = weights.dims[:2]
    if groups < 1 or inputs * groups != x.dims[1] or outputs % groups:
        raise InputError(
            f"weights {weights.dims} in {groups} group(s) do not fit {x.dims[1]} input channels. "
            "Check the input's size."
        )
    if bias and bias.size != outputs:
        raise InputError(f"it has {bias.size} biases for {outputs} outputs. Export it again.")
    measure = WindowAxis.outputs if op is Op.CONV else WindowAxis.reach
    size = [measure(*pair) for pair in zip(sweeps, image_size(x), strict=True)]
    window = _window(sweeps)
    x.trace.bits.update(filter(None, [weights.bits]))
    loader = weight_parameters(weights.reshaped((outputs, inputs, *window.kernel)), bias)
    return _slide(op, x, outputs, size, window=window, groups=groups, parameters=loader)


def pool(
    op: Op,
    x: Tensor,
    sweeps: Sequence[WindowAxis],
    round_up: bool = False,
    count_padding: bool = False,
) -> Tensor:
    if len(sweeps) == 3 and sweeps[1] == sweeps[2] == WindowAxis(1):
        # PyTorch spells a local-response norm with a 3-D pool that moves along one axis only.
        y = pool(
            op, x.reshaped((*x.dims[:3], prod(x.dims[3:]))), sweeps[:2], round_up, count_padding
        )
        return y.reshaped((*y.dims[:3], *x.dims[3:]))
    pairs = list(zip(sweeps, image_size(x), strict=True))
    size = [sweep.outputs(each, round_up) for sweep, each in pairs]
    widths = [(sweep.before, sweep.after) for sweep in sweeps]
    count_padding &= any(map(any, widths))
    if count_padding and size != [sweep.outputs(each) for sweep, each in pairs]:
        # The padding counts, but not what the last window overhangs beyond it.
        x, count_padding = pad(x, [(0, 0), (0, 0), *widths]), False
        sweeps = [sweep.padded_by(0) for sweep in sweeps]
    function = "count_padding" if count_padding else ""
    return _slide(op, x, x.dims[1], size, window=_window(sweeps), function=function)


def _sampling(mode: str, inputs: int, outputs: int, scale: float) -> tuple[float, float]:
    """Return (step, offset): output i samples the input at i * step + offset."""
    step = 1 / scale
    centred = (step - 1) / 2
    return {
        "asymmetric": (step, 0.0),
        "half_pixel": (step, centred),
        "half_pixel_symmetric": (step, centred + (inputs - outputs * step) / 2),
        "pytorch_half_pixel": (step, centred if outputs > 1 else 0.0),
        "tf_half_pixel_for_nn": (step, step / 2),
        "align_corners": ((inputs - 1) / max(outputs - 1, 1), 0.0),
    }[mode]


# Added to a position, these turn each way of rounding into rounding down.
_ROUNDINGS = {
    "floor": 0,
    "round_prefer_ceil": 0.5,
    "round_prefer_floor": 0.5 - 1e-6,
    "ceil": 1 - 1e-6,
}


def resize(
    x: Tensor,
    size: Sequence[int],
    function: str,
    mode: str,
    rounding: str = "floor",
    scales: Sequence[float] = (),
    cubic: tuple[float, float] = (USUAL_CUBIC, 0),
) -> Tensor:
    """`mode` and `rounding` take ONNX's names. `scales` matter where the sizes were rounded.

    `cubic` is the kernel's coefficient, and whether it leaves out taps beyond the edge.
    """
    if tuple(size) == image_size(x):
        return x
    coefficients = [1.0, 0.0] if len(size) == 1 else []
    is_usual = True
    for axis, (inputs, outputs) in enumerate(zip(image_size(x), size, strict=True)):
        step, offset = _sampling(
            mode, inputs, outputs, scales[axis] if scales else outputs / inputs
        )
        is_usual &= abs(step * outputs - inputs) < 1e-9
        if function == "nearest":
            # Before opset 11, onnxruntime rounds up where it shrinks and down where it enlarges.
            simple = "ceil" if step > 1 and step % 1 else "floor"
            offset += _ROUNDINGS[simple if rounding == "simple" else rounding]
            is_usual &= offset == 0 or (outputs % inputs == 0 and 0 < offset < step)
        else:
            is_usual &= offset == (step - 1) / 2
        coefficients += [step, offset]
    if function == "cubic" and cubic != (USUAL_CUBIC, 0):
        coefficients, is_usual = [*coefficients, *cubic], False
    kept = () if is_usual else tuple(coefficients)
    return _slide(Op.RESIZE, x, x.dims[1], size, function=function, coefficients=kept)
