"""Graph passes.

Those in `PASSES` only mark layers, so names, shapes and counts stay the file's. The packages
`moves` and `tokens` rewrite layers, and build their new graphs with `maps` and `views`.
"""

from collections.abc import Callable, Collection

from dse.files.errors import InputError, suggest
from dse.graph import Graph
from dse.graph.graph import remembered
from dse.graph.passes import fusion, movement

PASSES: dict[str, Callable[[Graph, int], Graph]] = {
    "quantize_pairs": movement.cancel_quantize_pairs,
    "batch_norm": fusion.fold_batch_norms,
    "activation": fusion.fuse_activations,
    "residual": fusion.fuse_residuals,
    "pooling": fusion.fuse_pools,
    "concat": movement.concatenate_in_place,
    "upscale": movement.mark_fast_upscales,
}
# "crop" runs last, and only for an engine that lists it among its default passes.
_ALL = PASSES | {"crop": fusion.fuse_crops}


def apply_passes(graph: Graph, names: Collection[str], channel_multiple: int = 1) -> Graph:
    """Run the named passes, in the order of `PASSES`.

    Memory holds a map as planes of `channel_multiple` interleaved channels.
    """
    for name in names:
        if name not in _ALL:
            raise InputError(f"unknown pass '{name}'. {suggest(name, _ALL)}")
    for name in _ALL:
        if name in names:
            graph = _apply(graph, name, channel_multiple)
    return graph


@remembered
def _apply(graph: Graph, name: str, channel_multiple: int) -> Graph:
    return _ALL[name](graph, channel_multiple)
