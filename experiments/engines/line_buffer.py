"""A user's own engine: whole maps stream from DMAs through line buffers and a 3x3 window.

The structure is that of Yu and Bouganis, ARC 2020, doi 10.1007/978-3-030-44534-8_25.
"""

from typing import Any

from pydantic import PositiveInt

import dse
from dse import Buffer, Op
from dse.schedule import (
    Direction,
    Loop,
    Node,
    Number,
    Overlap,
    Repeat,
    Serial,
    Transfer,
    Work,
    ceil_div,
)

WORD_BITS, SIDE = 64, 3
# The stream ends in one of these stages, or none.
TAILS = (Op.MAX_POOL, Op.RESIZE, Op.DETECT)


class LineBufferDesign(dse.Design):
    # Input and output channels that one launch covers.
    fold: PositiveInt = 32
    # Cycles in which one input word meets all the output channels of a fold.
    ii: PositiveInt = 8
    passes: tuple[str, ...] = ("batch_norm", "activation")

    @property
    def lanes(self) -> int:
        return WORD_BITS // self.precision.bits

    @property
    def multipliers(self) -> Number:
        return self.lanes * SIDE**2 * ceil_div(self.fold, self.ii)

    @property
    def summary(self) -> str:
        return f"line buffers, {self.fold} channels a launch at II {self.ii}"

    def prepare(self, graph: dse.Graph) -> dse.Graph:
        """Fuse each tail into the convolution before it, unless that has another reader."""
        graph = super().prepare(graph)
        tails = {task.layer.name: task for task in graph.tasks if task.layer.op in TAILS}
        heads: dict[str, str] = {}
        for task in graph.tasks:
            readers = graph.readers[task.layers[-1].name]
            if fits_window(task) and len(readers) == 1 and readers[0].name in tails:
                heads |= {layer.name: task.layer.name for layer in tails[readers[0].name].layers}
        return dse.marked(graph, "fused_into", heads)

    def work(self, task: dse.Task, platform: dse.Platform, mapping: dict[str, Number]) -> Work:
        if not fits_window(task) and task.layer.op not in TAILS:
            return dse.host_work(task, platform, self.precision)
        source, target = task.layer.input_shape, task.layer.output_shape
        # A tail by itself keeps its channels apart, so it has one input fold and no kernels.
        output_folds = ceil_div(target.channels, self.fold)
        input_folds = ceil_div(source.channels, self.fold) if task.layer.weights else 1
        inputs = ceil_div(source.channels, input_folds if task.layer.weights else output_folds)
        outputs = ceil_div(target.channels, output_folds)
        kernel_words = ceil_div(SIDE**2, self.lanes) if task.layer.weights else 0

        weights = dma("weights", "read", inputs * outputs * kernel_words)
        maps = dma("input", "read", source.pixels * ceil_div(inputs, self.lanes))
        partial = dma("sums", "read", target.pixels * ceil_div(outputs, self.lanes), port=2)
        spill = dma("store", "write", partial.words)
        store = dma("store", "write", task.output_shape.pixels * ceil_div(outputs, self.lanes))
        # The window passes over the padding too, and needs one more row to drain.
        trips = (source.height + SIDE) * (source.width + SIDE - 1) * ceil_div(inputs, self.lanes)

        def launch(result: Transfer) -> Node:
            return Serial(weights, Overlap(maps, partial, Loop("compute", trips, self.ii), result))

        # The host flushes every buffer before a launch, and invalidates the output after it.
        written = (input_folds - 1) * spill.bytes + store.bytes
        cached = input_folds * (weights.bytes + maps.bytes + partial.bytes) + 2 * written
        host_us = input_folds * platform.host.call_us
        host_us = host_us + cached * platform.host.overhead_ns_per_byte / 1000
        one_fold = Serial(Repeat(input_folds - 1, launch(spill)), launch(store))
        return Work("fabric", Repeat(output_folds, one_fold), host_ms=output_folds * host_us / 1000)

    def resources(self, graph: dse.Graph, platform: dse.Platform) -> dse.Resources:
        bits, kernels = self.precision.bits, self.multipliers // SIDE**2
        width = max(layer.output_shape.width for layer in graph.layers) + SIDE - 1
        row_words = width * ceil_div(self.fold, self.lanes)
        buffers = [
            Buffer("lines", SIDE * self.lanes, row_words, bits),
            Buffer("pool lines", 2 * self.lanes, row_words, bits),
            Buffer("weights", kernels, ceil_div(self.fold**2, kernels), SIDE**2 * bits),
        ]
        parts = [
            dse.mac_array(platform, self.multipliers, self.precision),
            dse.accumulators(platform, self.fold, 2 * bits),
            dse.axi_master(platform, WORD_BITS) * 3,
            *(buffer.resources(platform.chip) for buffer in buffers),
        ]
        return sum(parts, dse.control(platform))

    @classmethod
    def spaces(
        cls, graph: dse.Graph, platform: dse.Platform, pinned: dict[str, Any]
    ) -> list[dse.Space]:
        return [dse.Space(hardware={"fold": [8, 16, 32, 64, 128], "ii": [1, 2, 4, 8, 16, 32]})]


def fits_window(task: dse.Task) -> bool:
    layer = task.layer
    return layer.op is Op.CONV and layer.groups == 1 and max(map(layer.window.span, (0, 1))) <= SIDE


def dma(unit: str, direction: Direction, words: Number, port: int = 0) -> Transfer:
    """Return one burst. On a Zynq-7000, ports 0 and 2 of the platform are HP0 and HP1."""
    return Transfer(unit, direction, words, WORD_BITS // 8, port=port)
