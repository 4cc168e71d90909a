"""The largest model that dse accepts. Each limit is far above anything that fits an FPGA."""

from dse.errors import InputError
from dse.graph.layer import Layer

MAX_LAYERS = 50_000
# Channels, rows or columns of a tensor.
MAX_EXTENT = 2**28
MAX_TENSOR_VALUES = 2**33
MAX_LAYER_WEIGHTS = 2**32
MAX_LAYER_MACS = 2**48
# A kernel's side, a stride or a dilation.
MAX_WINDOW = 2**20


def check_layer_count(count: int) -> None:
    if count > MAX_LAYERS:
        raise InputError(f"the model has over {MAX_LAYERS:,} layers, the limit. Split it.")


def check_range(what: str, value: int, limit: int) -> None:
    if not 1 <= value <= limit:
        raise InputError(f"{what} is {value:,}, outside the limits of 1 to {limit:,}. Correct it.")


def check_layer(layer: Layer) -> None:
    """Refuse zero, negative and absurd sizes."""
    subject, shape, window = f"layer '{layer.name}'", layer.output_shape, layer.window
    if min(shape) < 1:
        raise InputError(
            f"{subject} would be {shape}, but sizes must be positive. "
            "Check its sizes, and that the input is large enough."
        )
    if max(shape) > MAX_EXTENT or shape.size > MAX_TENSOR_VALUES:
        raise InputError(
            f"{subject} would be {shape}, over the limit of {MAX_EXTENT:,} along an axis or "
            f"{MAX_TENSOR_VALUES:,} values. Check its sizes."
        )
    for value in (*window.kernel, *window.stride, *window.dilation):
        check_range(f"a kernel size, stride or dilation of {subject}", value, MAX_WINDOW)
    check_range(f"the group count of {subject}", layer.groups, MAX_EXTENT)
    if layer.weights > MAX_LAYER_WEIGHTS or layer.macs > MAX_LAYER_MACS:
        raise InputError(
            f"{subject} has {layer.weights:,} weights and {layer.macs:,} MACs, over the limit of "
            f"{MAX_LAYER_WEIGHTS:,} weights or {MAX_LAYER_MACS:,} MACs. Check its sizes."
        )
