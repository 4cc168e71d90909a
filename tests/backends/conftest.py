import numpy as np
import pytest

from dse.engines.hls.engine import TiledDesign
from dse.graph import Op, Shape, Window
from dse.graph.builder import GraphBuilder


class RandomNetwork:
    """Many short branches, each from an input of its own, so that one build checks them all."""

    def __init__(self, seed):
        self.random, self.builder = np.random.default_rng(seed), GraphBuilder()

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def source(self, channels=None, least=1):
        """Inputs are positive, so a batch norm spreads them about zero."""
        shape = Shape(channels or self.between(1, 40), *(self.between(least, 14) for _ in "yx"))
        return self.builder.scale("signed", self.builder.add("input", Op.INPUT, [], shape), 4, -2)

    def window(self, source, dilations=(1, 1, 1, 2)):
        """Return a window that fits, and the size of its output."""
        axes = []
        for size in source.output_shape[1:]:
            kernel, stride, dilation = (
                self.between(1, 5),
                self.pick(1, 1, 2, 3),
                self.pick(*dilations),
            )
            span = (kernel - 1) * dilation + 1
            padding = self.between(0, kernel // 2) if span <= size else span // 2
            outputs = (size + 2 * padding - span) // stride + 1
            axes.append((kernel, stride, dilation, padding, outputs))
        *fields, size = zip(*axes, strict=True)
        return Window(*fields), size

    def activate(self, layer):
        function, *coefficients = self.pick(
            ("linear",), ("relu",), ("leaky_relu", 0.1), ("clip", -0.5, 1.0), ("mish",), ("tanh",)
        )
        return self.builder.add(
            function, Op.ACTIVATION, [layer], function=function, coefficients=tuple(coefficients)
        )

    def convolution(self, groups=None, inputs=None, outputs=None, prepare=lambda source: source):
        groups = groups or self.pick(1, 1, 2, 3, 4)
        source = prepare(self.source(groups * (inputs or self.between(1, 70 // groups))))
        window, size = self.window(source)
        shape = Shape(groups * (outputs or self.between(1, 70 // groups)), *size)
        return self.builder.convolve("conv", Op.CONV, source, shape, groups, window=window)

    def depthwise(self):
        return self.activate(self.convolution(self.between(2, 50), 1, 1))

    def transposed(self):
        groups = self.pick(1, 1, 2)
        source = self.source(groups * self.between(1, 12))
        kernel, stride = ((self.between(1, 4), self.between(1, 4)) for _ in "ks")
        window = Window(
            kernel, stride, padding=tuple(self.between(0, (k - 1) // 2) for k in kernel)
        )
        size = (
            window.span(axis, source.output_shape[1 + axis]) - 2 * window.padding[axis]
            for axis in (0, 1)
        )
        shape = Shape(groups * self.between(1, 12), *size)
        return self.builder.convolve("up", Op.CONV_TRANSPOSE, source, shape, groups, window=window)

    def normalized(self):
        return self.activate(self.builder.add("norm", Op.BATCH_NORM, [self.convolution()]))

    def pooled(self):
        shape = Shape(self.between(1, 30), 2 * self.between(1, 7), 2 * self.between(1, 7))
        source = self.builder.add("input", Op.INPUT, [], shape._replace(channels=5))
        window = Window((3, 3), padding=(1, 1))
        layer = self.activate(self.builder.convolve("conv", Op.CONV, source, shape, window=window))
        halved = Shape(shape.channels, shape.height // 2, shape.width // 2)
        return self.builder.add("pool", Op.MAX_POOL, [layer], halved, window=Window((2, 2), (2, 2)))

    def skipped(self):
        """The map before the pool is read again, and the pool joins one of a wider range."""
        pool = self.pooled()
        self.activate(self.builder.scale("skip", self.builder.layers[pool.inputs[0]], 2))
        wide = self.builder.add("input", Op.INPUT, [], pool.output_shape._replace(channels=8))
        return self.builder.concat("both", [self.builder.scale("wide", wide, 4), pool])

    def residual(self):
        source = self.source()
        layer = self.activate(self.builder.convolve("conv", Op.CONV, source, source.output_shape))
        total = self.activate(self.builder.combine("add", Op.ADD, layer, source))
        return self.activate(self.builder.combine("again", Op.ADD, total, total))

    def pool(self):
        source = self.source()
        window, size = self.window(source, dilations=(1,))
        op, function = self.pick((Op.MAX_POOL, ""), (Op.AVG_POOL, "count_padding"))
        shape = Shape(source.output_shape.channels, *size)
        return self.builder.add("pool", op, [source], shape, window=window, function=function)

    def gated(self):
        return self.convolution(
            *self.pick((), (), (self.between(2, 50), 1, 1)), prepare=self.excited
        )

    def excited(self, source=None):
        source = source or self.source()
        squeezed = self.builder.global_pool("squeeze", self.pick(Op.AVG_POOL, Op.MAX_POOL), source)
        dense = self.builder.add("dense", Op.DENSE, [squeezed])
        operands = self.pick((source, dense), (dense, source))
        return self.builder.add("scale", Op.MULTIPLY, operands, source.output_shape)

    def flattened(self):
        return self.builder.add("dense", Op.DENSE, [self.source()], Shape(self.between(1, 40)))

    def resized(self):
        source = self.source(least=3)
        channels, height, width = source.output_shape
        height, width = self.between(1, height), self.between(1, width)
        cropped = self.builder.crop("crop", source, height, width)
        shape = Shape(channels, height * self.between(1, 3), width * self.between(1, 3))
        return self.builder.add("resize", Op.RESIZE, [cropped], shape, function="nearest")

    def cropped(self):
        layer = self.activate(self.pick(self.convolution, self.transposed)())
        size = (self.between(1, side) for side in layer.output_shape[1:])
        return self.builder.crop("crop", layer, *size)

    def joined(self):
        """The first join is in place; the second holds one map twice, so must be copied."""
        source = self.source(32)
        half = self.builder.split("half", source, 2, self.between(0, 1))
        small = self.builder.scale("small", half, 0.3)
        both = self.builder.concat("both", [source, small])
        odd = self.builder.convolve("odd", Op.CONV, both, both.output_shape._replace(channels=3))
        return self.builder.concat("copied", [small, both, odd])

    def graph(self, rounds):
        kinds = "convolution depthwise transposed normalized pooled skipped residual pool excited"
        for kind in f"{kinds} gated flattened resized cropped joined".split() * rounds:
            getattr(self, kind)()
        return self.builder.finish("random")

    def design(self, precision):
        bits = {"int8": 8, "int16": 16, "fp32": 32}[precision]
        lanes = self.pick(1, 2, 4, 8)
        tn, tm = (lanes * self.between(1, 24 // lanes) for _ in "nm")
        keys = {
            "tr": self.pick(2, 3, 16),
            "tc": self.pick(2, 5, 32),
            "input_depth": self.pick(16, 100, 2048),
            "weight_depth": self.pick(8, 64),
            "ping_pong": self.pick("all", "all", "inputs", "none"),
            "ports": self.between(1, 4),
            "tiles": self.pick("best", "best", "fixed"),
        }
        return TiledDesign(
            tn=tn, tm=tm, port_bits=lanes * bits, precision=precision, clock_mhz=100, **keys
        )


@pytest.fixture(scope="session")
def random_network():
    return RandomNetwork
