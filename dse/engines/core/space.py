"""The cores that a search may offer."""

from collections.abc import Iterator
from dataclasses import replace
from math import gcd
from typing import Any

from dse.engines.core.hardware import (
    MOST_PAGES,
    MOST_PORTS,
    MOST_WEIGHT_PORTS,
    PAGE_WORDS,
    CoreHardware,
)
from dse.engines.design import Space
from dse.engines.memories import ram_blocks, uram_blocks
from dse.engines.tiled.job import job_for
from dse.graph import Graph
from dse.graph.graph import remembered
from dse.graph.memory import peak_activation_bytes
from dse.hardware import Chip, Platform
from dse.schedule import ceil_div

# Sides of the array, in words.
_BANKS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32)
_MORE_BANKS = (40, 48, 56, 64)
_MOST_TN, _MOST_TM = 64, 256
_NARROWEST_WORD_BITS = 32
_WORD_WIDTHS = 4
# A word of more channels keeps up with the arrays, so it need be no wider than a port.
_MOST_WIDENED_LANES = 8
_ARRAYS = (1, 2, 3, 4, 8)
# A lane of a store takes about 600 LUTs, and all of them may have this share of a chip.
_LANE_LUT, _STORES_SHARE = 600, 0.4
# Of the chip's URAMs, or of its RAM blocks if it has none.
_MAP_SHARES = {True: (0.625, 1), False: (0.25, 0.45, 0.65)}
_SHALLOWEST_MAP_WORDS = 512
_MAX_RECOMPUTE = 0.25
# Weights that take more of the RAM blocks than this leave too little to keep them there.
_KEPT_WEIGHTS_SHARE = 0.4

_peak_bytes = remembered(peak_activation_bytes)


def kernel_spaces(graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
    """One array. There is a space for each word width, since its sides are multiples of a word."""
    bits, ports = pinned["precision"].bits, len(platform.memory.ports)
    widest = pinned.get("port_bits", platform.memory.port_bits) // bits
    widest = gcd(max(1, widest), pinned.get("tn", 0), pinned.get("tm", 0))
    narrower = [widest >> halvings for halvings in range(1, _WORD_WIDTHS)]
    narrower = [lanes for lanes in narrower if lanes * bits >= _NARROWEST_WORD_BITS]
    channels = max(layer.output_shape.channels for layer in graph.layers)
    most = {"tn": min(_MOST_TN, 2 * channels), "tm": min(_MOST_TM, 2 * channels)}
    port_counts = min(3, ports), *(count for count in (4, 6) if count <= ports)
    least_ports = max(pinned.get("tp", 1), pinned.get("weight_loaders") or 1)
    return [
        Space(
            structure={
                "port_bits": [lanes * bits],
                "ports": sorted({max(least_ports, count) for count in port_counts}),
            },
            hardware={key: _sides(lanes, limit) for key, limit in most.items()},
            buffers={
                "tr": [4, 16, 32, 64],
                "input_depth": [512, 1024, 2048, 4096],
                "weight_depth": [32, 64, 256, 512],
            },
            beyond={"tr": [128], "input_depth": [8192, 16384], "weight_depth": [1024]}
            | {key: _wider_sides(lanes, limit, channels) for key, limit in most.items()},
        )
        for lanes in [widest, *([] if "port_bits" in pinned else narrower)]
    ]


def core_spaces(
    engine: type[CoreHardware], graph: Graph, platform: Platform, pinned: dict[str, Any]
) -> list[Space]:
    """The RTL core may also have several arrays, pair its products and keep data on chip."""
    spaces, chip = [], _share_of(platform.chip, pinned.get("cores", 1))
    plains = _wider_spaces(graph, platform, pinned) + kernel_spaces(graph, platform, pinned)
    for plain in plains:
        (port_bits,) = plain.structure["port_bits"]
        lanes = max(1, port_bits // pinned["precision"].bits)
        plain = replace(
            plain,
            hardware=plain.hardware | {"paired": [0, 1]},
            buffers=plain.buffers | {"tr": [2, 8, 16, 32], "weight_depth": [32, 256, 512]},
            beyond=plain.beyond | {"tr": [64, 128]},
        )
        counts = [n for n in _arrays(lanes, chip) if n <= pinned.get("ports", n)]
        for arrays in [pinned["tp"]] if "tp" in pinned else counts:
            shape = {"tn": lanes, "tm": lanes, "tp": arrays, "port_bits": port_bits}
            sample = engine.model_construct(**shape, precision=pinned["precision"])
            found = (
                {"port_bits": port_bits, "tp": arrays} | ports | memories
                for ports in _ports(sample.tp, platform, pinned)
                for memories in _memories(graph, chip, sample, pinned)
            )
            distinct = {
                tuple((key, value) for key, value in keys.items() if key not in pinned)
                for keys in found
            }
            spaces += [
                replace(plain, structure={key: [value] for key, value in keys})
                for keys in sorted(distinct)
            ]
    return spaces


def _wider_spaces(graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
    """Maps on chip may move in words twice as wide as a port, which the interconnect then cuts."""
    port_bits = 2 * platform.memory.port_bits
    if "port_bits" in pinned or port_bits > _MOST_WIDENED_LANES * pinned["precision"].bits:
        return []
    spaces = kernel_spaces(graph, platform, pinned | {"port_bits": port_bits})
    return [space for space in spaces if space.structure["port_bits"] == [port_bits]]


def _share_of(chip: Chip, cores: int) -> Chip:
    counts = {key: getattr(chip, key) // cores for key in ("dsp", "lut", "ram_blocks", "uram")}
    return chip.model_copy(update=counts)


def _sides(lanes: int, limit: int) -> list[int]:
    return [banks * lanes for banks in _BANKS if banks == 1 or banks * lanes <= limit]


def _wider_sides(lanes: int, limit: int, channels: int) -> list[int]:
    """Return up to twice the longest side, until one covers every channel."""
    longest = _sides(lanes, limit)[-1]
    wider = (banks * lanes for banks in (*_BANKS, *_MORE_BANKS))
    return [side for side in wider if longest < side <= 2 * longest and longest < channels]


def _arrays(lanes: int, chip: Chip) -> list[int]:
    most = min(_STORES_SHARE * chip.lut / _LANE_LUT / lanes, 2 * chip.dsp / lanes**2)
    return [count for count in _ARRAYS if count == 1 or count <= most]


def _ports(arrays: int, platform: Platform, pinned: dict[str, Any]) -> Iterator[dict[str, int]]:
    """Every port with a loader of weights on each; or the fewest, for a smaller core."""
    most = min(len(platform.memory.ports), 2 * arrays + MOST_WEIGHT_PORTS, MOST_PORTS)
    for ports in (most, min(most, 2)) if arrays <= 2 else (most,):
        ports = pinned.get("ports", max(arrays, ports, pinned.get("weight_loaders") or 1))
        loaders = min(ports if ports > 2 else 1, MOST_WEIGHT_PORTS)
        loaders = max(n for n in range(1, loaders + 1) if pinned.get("tn", 0) % n == 0)
        yield {"ports": ports, "weight_loaders": loaders}


def _memories(
    graph: Graph, chip: Chip, core: CoreHardware, pinned: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yield what may stay on chip. A map memory is never larger than the model can fill."""
    precision, in_uram = core.precision, chip.uram > 0
    batch, word_bytes = pinned.get("batch", 1), core.map_banks * core.word_bytes
    useful = ceil_div(batch * _peak_bytes(graph, precision, core.lanes), word_bytes)
    page = uram_blocks(PAGE_WORDS, core.word_bits) / max(1, chip.uram)
    if not in_uram:
        page = ram_blocks(PAGE_WORDS, core.word_bits, chip) / max(1, chip.ram_blocks)
    choices: list[dict[str, Any]] = [{}]
    for share in _MAP_SHARES[in_uram]:
        pages = min(MOST_PAGES, share / page / core.map_banks)
        depth = _whole_depth(min(_whole_depth(2 * useful - 1), int(pages * PAGE_WORDS)))
        depth = min(depth, ceil_div(useful, PAGE_WORDS) * PAGE_WORDS)
        keys = {"map_depth": depth, "map_in_uram": in_uram, "input_in_uram": in_uram and share < 1}
        in_bands = keys | {"max_recompute": _MAX_RECOMPUTE}
        choices += [
            keys,
            *[in_bands] * (depth < useful and _fuses(graph, core, in_bands, pinned)),
        ]
    yield from choices
    ram_bytes = chip.ram_blocks * chip.ram_block_kbit * 1024 / 9
    is_small = graph.weights * precision.bytes <= _KEPT_WEIGHTS_SHARE * ram_bytes
    if is_small and _is_one_model(graph) and _has_keepable_weights(graph, core):
        yield from (keys | {"keeps_weights": True} for keys in choices)


def _fuses(graph: Graph, core: CoreHardware, keys: dict[str, Any], pinned: dict[str, Any]) -> bool:
    held = {key: pinned[key] for key in ("batch", "passes", "map_depth") if key in pinned}
    prepared = core.replace(**keys | held).prepare(graph)
    marks = (layer.staging for layer in prepared.layers)
    return any(x.bands > 1 or x.source_planes or x.stores_twice for x in marks)


@remembered
def _is_one_model(graph: Graph) -> bool:
    """A joint sweep's models are emitted apart, so each would keep its weights over the others'."""
    origins: dict[str, set[str]] = {}
    for layer in graph.layers:
        origins[layer.name] = {x for name in layer.inputs for x in origins[name]} or {layer.name}
    return {layer.name for layer in graph.layers if not layer.inputs} in origins.values()


def _has_keepable_weights(graph: Graph, core: CoreHardware) -> bool:
    jobs = (job_for(task, core.lanes) for task in core.prepare(graph).tasks)
    return all(job.has_keepable_weights for job in jobs if job)


def _whole_depth(words: int) -> int:
    """Round down to whole pages, or to a power of two within one."""
    if words >= PAGE_WORDS:
        return words - words % PAGE_WORDS
    return max(_SHALLOWEST_MAP_WORDS, 1 << max(1, words).bit_length() - 1)
