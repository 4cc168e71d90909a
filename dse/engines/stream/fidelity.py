"""What a filter's kernel computes, in NumPy, and whether that is still the model's function."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from dse.engines.stream.filter import (
    LEAST_ROUNDED_LEVELS,
    Filter,
    Stage,
    as_one_task,
    filter_of,
    unsuited,
)
from dse.graph import Graph, Op, Parameters, Precision, Terminal
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array
from dse.graph.graph import remembered

# A value is wrong if it is off by this share of its output's range, and by more than a rounding.
_TOLERANCE = 0.01
# Rounding tips some values over a threshold, so this share may be wrong.
_MOST_WRONG = 0.05
# The test image's side, besides what the windows cover.
_PROBE_PIXELS = 48


def run_filter(
    stages: Filter,
    inputs: Mapping[str, Array],
    coefficients: Mapping[str, Parameters] | None = None,
    white: int = 255,
) -> dict[str, Array]:
    """Return each output's whole numbers. The inputs may be smaller than the filter's frame.

    `coefficients` are the host's values, by stage, for those that saturate at `white`.
    """
    run = partial(_run_whole, coefficients=coefficients or {}, white=white)
    return {x.layer.name: whole for x, whole in _each_map(stages, inputs, run) if x.is_output}


def _each_map(
    stages: Filter, inputs: Mapping[str, Array], run: Callable[[Stage, Mapping[str, Array]], Array]
) -> Iterator[tuple[Stage, Array]]:
    """Yield each stage's result, and keep it only until its last reader has run."""
    maps = dict(inputs)
    last_readers = {source: stage for stage in stages.computed for source in stage.sources}
    for stage in stages.computed:
        maps[stage.layer.name] = run(stage, maps)
        yield stage, maps[stage.layer.name]
        for source in stage.sources:
            if last_readers[source] is stage:
                del maps[source.layer.name]


def _run_whole(
    stage: Stage, maps: Mapping[str, Array], coefficients: Mapping[str, Parameters], white: int
) -> Array:
    given = coefficients.get(stage.name)
    exact = _run(stage, maps, given or stage.recipe.parameters)
    # The root of a negative value is 0.
    whole = np.asarray(np.floor(stage.recipe.gain * np.nan_to_num(exact) + 0.5), np.int64)
    return whole.clip(0, white) if given else whole


def _run(stage: Stage, maps: Mapping[str, Array], parameters: Parameters | None = None) -> Array:
    inputs = [maps[name].astype(float) for name in stage.layer.inputs]
    full, *fulls = (stage.layer.output_shape, *stage.layer.input_shapes)
    _, rows, columns = np.subtract(fulls[0], inputs[0].shape).tolist()
    shape, *shapes = (
        x._replace(height=x.height - rows, width=x.width - columns) for x in (full, *fulls)
    )
    layer = replace(stage.layer, output_shape=shape, input_shapes=tuple(shapes), view=None)
    with np.errstate(all="ignore"):
        return run_layer(layer, inputs, parameters or layer.load_parameters())


def _has_values(stages: Filter) -> bool:
    """Whether the model says what it computes, and leaves no coefficient to the host."""
    return not any(stage.recipe.coefficients for stage in stages.stages)


def takes_pixels(graph: Graph) -> bool:
    """Whether the model itself says that its inputs are unsigned whole numbers."""
    if not _declares_types(graph):
        return graph.precision is not None
    readers = (layer for x in graph.input_terminals for layer in graph.readers[x.layer])
    return all(x.op is Op.QUANTIZE and x.coefficients[:2] == (1, 0) for x in readers)


def _declares_types(graph: Graph) -> bool:
    """ONNX and TFLite do. Darknet's and dse's own formats have layers, but no tensors."""
    return any(x != Terminal.of(graph[x.layer]) for x in graph.input_terminals)


def expects_pixels(graph: Graph, stages: Filter) -> bool:
    """Whether pixels may be assumed unasked. A model of real values may expect them around 1."""
    is_exact = not any(stage.recipe.is_rounded for stage in stages.stages)
    return (
        takes_pixels(graph) or not _has_values(stages) or (is_exact and not _declares_types(graph))
    )


def faithful_filter(graph: Graph, precision: Precision) -> Filter:
    """Return the graph's filter, unless its whole numbers would not give the model's results."""
    return _checked_filter(as_one_task(graph), precision)


@remembered
def _checked_filter(graph: Graph, precision: Precision) -> Filter:
    stages = filter_of(graph.tasks[0], precision)
    if _has_values(stages):
        if _declares_types(graph) and not takes_pixels(graph):
            _check_is_no_network(stages)
        _check_on_noise(stages)
    for layer in (x for stage in stages.inputs for x in graph.readers[stage.layer.name]):
        is_whole = layer.op is Op.QUANTIZE and layer.coefficients[:1] == (1,)
        if is_whole and layer.coefficients[2] >= 2**precision.bits:
            raise unsuited(layer, f"takes pixels of more than {precision.bits} bits")
    return stages


def _check_on_noise(stages: Filter) -> None:
    """Rounding, clamps and tables may each be harmless, so they are judged by their result."""
    random = np.random.default_rng(0)
    reach = (sum(int(x.layer.window.span(axis)) - 1 for x in stages.stages) for axis in (0, 1))
    size = np.minimum(stages.grid[1:], np.add(list(reach), _PROBE_PIXELS))
    noise = {x.layer.name: random.integers(0, 256, (x.channels, *size)) for x in stages.inputs}
    wholes = _each_map(stages, noise, partial(_run_whole, coefficients={}, white=255))
    wrong = {
        stage: _share_wrong(whole, exact * stage.recipe.gain)
        for (stage, whole), (_, exact) in zip(wholes, _each_map(stages, noise, _run), strict=True)
    }
    if (worst := max(wrong[stage] for stage in stages.outputs)) > _MOST_WRONG:
        first = next(stage for stage in stages.computed if wrong[stage] > _MOST_WRONG)
        reason = (
            f"loses the model's function: in whole numbers {worst:.0%} of the results are wrong"
        )
        raise unsuited(first.layer, reason)


def _check_is_no_network(stages: Filter) -> None:
    """A convolution that reads another's fractions was trained on real values, not on pixels."""
    fractional: set[Stage] = set()
    for stage in stages.computed:
        is_convolution, is_fed = stage.layer.op is Op.CONV, fractional.intersection(stage.sources)
        if is_convolution and is_fed:
            raise unsuited(
                stage.layer,
                "reads a float network's fractions, which would be lost as whole pixels; "
                "if the model takes pixels, give its input the type uint8",
            )
        if is_fed or (is_convolution and stage.recipe.is_rounded):
            fractional.add(stage)


def _share_wrong(found: Array, expected: Array) -> float:
    is_defined = np.isfinite(expected)
    if not is_defined.any():
        return 0
    span = float(np.ptp(expected[is_defined]))
    tolerance = max(_TOLERANCE * span, 0.5 * (span >= LEAST_ROUNDED_LEVELS)) + 1e-3
    return float(np.mean(np.abs(found - expected)[is_defined] > tolerance))
