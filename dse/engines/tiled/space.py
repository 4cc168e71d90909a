"""The tiled designs that a search may offer."""

from math import gcd
from typing import Any

from dse.engines.design import Space
from dse.graph import Graph
from dse.hardware import Platform

# Sides of the array, in words. Above a few hundred columns a broadcast would not close timing.
_BANKS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 18, 20, 22, 24, 26, 28, 32, 40, 48, 64)
_MAX_TN, _MAX_TM = 128, 512
_PORTS = (1, 2, 3, 4, 8)
_NARROWEST_WORD_BITS = 32
_WORD_WIDTHS = 3


def tiled_spaces(graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
    """Return a space for each word width, since the array's sides are multiples of a word."""
    bits = pinned["precision"].bits
    widest = pinned.get("port_bits", platform.memory.port_bits) // bits
    widest = gcd(max(1, widest), pinned.get("tn", 0), pinned.get("tm", 0))
    narrower = [widest >> halvings for halvings in range(1, _WORD_WIDTHS)]
    narrower = [lanes for lanes in narrower if lanes * bits >= _NARROWEST_WORD_BITS]
    channels = max(layer.output_shape.channels for layer in graph.layers)
    return [
        Space(
            structure={"port_bits": [lanes * bits], "ping_pong": ["all", "inputs", "none"]},
            hardware={
                "tn": _sides(lanes, min(_MAX_TN, 2 * channels)),
                "tm": _sides(lanes, min(_MAX_TM, 2 * channels)),
                "ports": [ports for ports in _PORTS if ports <= len(platform.memory.ports)],
            },
            buffers={
                "tr": [16, 32, 64],
                "input_depth": [512, 1024, 2048, 4096, 8192],
                "weight_depth": [32, 64],
                "input_in_uram": [False, True] if platform.chip.uram else [False],
            },
        )
        for lanes in [widest, *([] if "port_bits" in pinned else narrower)]
    ]


def _sides(lanes: int, limit: int) -> list[int]:
    return [banks * lanes for banks in _BANKS if banks == 1 or banks * lanes <= limit]
