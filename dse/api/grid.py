"""Cost many designs at once."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dse.design import load_design
from dse.study.grid import grid_latency_ms
from dse.study.inputs import DesignSource, ModelSource, PlatformSource, load_target


def latency_grid(
    model: ModelSource, platform: PlatformSource, design: DesignSource, **values: ArrayLike
) -> NDArray[np.float64]:
    """Return the formula's latency in ms, with some of the design's numbers given as arrays.

    The arrays broadcast. A combination that the engine cannot build gives NaN.
    """
    graph, board, _ = load_target(model, platform)
    return grid_latency_ms(graph, board, load_design(design), values)
