"""Predict one design."""

from dse.design import load_design
from dse.evaluate import Method, evaluate
from dse.graph import Shape
from dse.results import Result
from dse.study.inputs import Changes, DesignSource, ModelSource, PlatformSource, load_target


def simulate(
    model: ModelSource,
    platform: PlatformSource,
    design: DesignSource,
    *,
    method: Method = "event",
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
) -> Result:
    """Return the figures of one design. A source is a bundled name, a path or an object."""
    graph, board, design_changes = load_target(model, platform, changes, input_shape)
    return evaluate(graph, board, load_design(design, design_changes), method)
