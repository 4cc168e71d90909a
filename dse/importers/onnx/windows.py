"""ONNX pools and resizing."""

from collections.abc import Sequence
from math import floor

from dse.files.errors import InputError
from dse.graph import Op
from dse.graph.executor.windows import USUAL_CUBIC
from dse.importers.onnx.node import OnnxNode, operator, unsupported
from dse.importers.tracing.arithmetic import activate, combine
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.reductions import reduce
from dse.importers.tracing.tensor import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, Value
from dse.importers.tracing.windows import WindowAxis, image_size, pool, resize


def declared_sweeps(node: OnnxNode, kernel: Sequence[int]) -> list[WindowAxis]:
    """Return the window as the attributes give it, before any automatic padding."""
    rank = len(kernel)
    is_explicit = node.get("auto_pad", "") in ("", "NOTSET")
    if node.get("auto_pad", "") not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise unsupported(f"auto_pad {node.get('auto_pad')!r}")
    node.ignore("pads")  # Runtimes let auto_pad override them.
    pads = (is_explicit and node.get("pads")) or [0] * 2 * rank
    strides, dilations = (node.get(name) or [1] * rank for name in ("strides", "dilations"))
    axes = zip(kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
    return [WindowAxis(*axis) for axis in axes]


def sweeps(node: OnnxNode, kernel: Sequence[int]) -> list[WindowAxis]:
    declared, padding = declared_sweeps(node, kernel), node.get("auto_pad", "")
    if not padding.startswith("SAME"):
        return declared
    pairs = zip(declared, image_size(node.tensor()), strict=True)
    return [sweep.same(size, padding == "SAME_LOWER") for sweep, size in pairs]


def _pool_sweeps(node: OnnxNode) -> list[WindowAxis]:
    window = sweeps(node, node.get("kernel_shape"))
    if node.get("auto_pad", "").startswith("SAME") and any(each.dilation > 1 for each in window):
        raise InputError(
            "ONNX and onnxruntime disagree on a pool with both auto_pad and dilations. "
            "Export it with explicit pads."
        )
    return window


@operator("MaxPool")
def _max_pool(node: OnnxNode) -> Value:
    node.ignore("storage_order")  # It numbers the indices, which only unpooling may read.
    return pool(Op.MAX_POOL, node.tensor(), _pool_sweeps(node), bool(node.get("ceil_mode")))


@operator("AveragePool")
def _average_pool(node: OnnxNode) -> Value:
    round_up, count_padding = bool(node.get("ceil_mode")), bool(node.get("count_include_pad"))
    return pool(Op.AVG_POOL, node.tensor(), _pool_sweeps(node), round_up, count_padding)


@operator("LpPool")
def _lp_pool(node: OnnxNode) -> Value:
    """A sum is the mean times the taps, if a last window's overhang is padding that counts."""
    x, power, window = node.tensor(), node.get("p", 2), _pool_sweeps(node)
    if node.get("ceil_mode"):
        pairs = zip(window, image_size(x), strict=True)
        window = [sweep.reaching(sweep.outputs(size, round_up=True), size) for sweep, size in pairs]
    powers = activate(activate(x, "abs"), "power", power)
    mean = pool(Op.AVG_POOL, powers, window, count_padding=True)
    total = combine("multiply", mean, Constant.of(mean.source.window.taps))
    return activate(total, "power", 1 / power)


@operator("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: OnnxNode) -> Value:
    x, function = node.tensor(), "max" if "Max" in node.kind else "mean"
    return reduce(x, function, range(2, len(x.dims)), keep_axes=True)


def _target(node: OnnxNode, dims: Sequence[int]) -> tuple[list[int], list[float]]:
    """Return a resize's output size and scale along every axis."""
    sizes, scales = list(dims), [1.0] * len(dims)
    axes = node.get("axes", range(len(dims)))
    if given := node.optional(3):
        if node.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            raise unsupported("keep_aspect_ratio_policy")
        for axis, size in zip(axes, given.integers, strict=True):
            sizes[axis], scales[axis] = size, size / dims[axis]
        if sizes[0] == node.trace.batch or dims[0] == 1:  # the batch that it was exported for
            sizes[0], scales[0] = dims[0], 1.0
    else:
        oldest = [1, 1, node.get("height_scale"), node.get("width_scale")]
        factors = node.setting("scales", 1 if len(node.inputs) == 2 else 2, oldest)
        for axis, scale in zip(axes, factors, strict=True):
            # A float32 scale can fall just short of the ratio that was meant.
            sizes[axis], scales[axis] = floor(dims[axis] * scale * (1 + 1e-7)), scale
    return sizes, scales


@operator("Resize", "Upsample")
def _resize(node: OnnxNode) -> Value:
    x, is_old = node.tensor(), node.kind == "Upsample" or node.opset < 11
    sizes, scales = _target(node, x.dims)
    function = node.get("mode", "nearest").removeprefix("bi")
    mode = node.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    rounding = node.get("nearest_mode", "simple" if is_old else "round_prefer_floor")
    cubic = (node.get("cubic_coeff_a", USUAL_CUBIC), node.get("exclude_outside", 0))
    # The region and the value outside it apply only to cropping, and the policy only to sizes.
    node.ignore(1, "extrapolation_value", "keep_aspect_ratio_policy")
    if sizes[0] != x.dims[0]:
        raise unsupported("resizing the first axis")
    lengths = zip(sizes, scales, x.dims, strict=True)
    if mode == "align_corners" and any(
        abs(n - scale * old) > 1e-4 * n for n, scale, old in lengths
    ):
        raise InputError(
            "ONNX and onnxruntime disagree on align_corners where scales give no whole size. "
            "Export it with sizes in place of scales."
        )
    if function not in ("nearest", "linear", "cubic") or mode == "tf_crop_and_resize":
        raise unsupported(f"resizing by {function!r} and {mode!r}")
    if node.get("antialias") and (min(scales) < 1 or function == "cubic"):
        raise unsupported("antialiasing")
    if sizes[1] == x.dims[1]:
        y = resize(x, sizes[2:], function, mode, rounding, scales[2:], cubic)
    elif len(sizes) == 4 and sizes[3] == x.dims[3]:
        image = x.transposed(TO_CHANNELS_FIRST)
        y = resize(image, sizes[1:3], function, mode, rounding, scales[1:3], cubic)
        y = y.transposed(TO_CHANNELS_LAST)
    else:
        raise unsupported("resizing the channels")
    # Between integers onnxruntime truncates, where ONNX's reference rounds.
    is_fraction = node.elements[0].dtype.kind in "iu" and function != "nearest"
    return activate(y, "trunc") if is_fraction else y
