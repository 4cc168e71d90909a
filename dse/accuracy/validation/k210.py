"""The K210's published times: a sweep of one convolution, and the steps of a frame loop."""

from collections.abc import Iterator

from dse.accuracy.validation.measurements import Comparison
from dse.engines.design_files import load_design
from dse.graph import Op, Shape, Window
from dse.graph.builder import GraphBuilder
from dse.hardware import load_platform
from dse.predict.evaluate import evaluate
from dse.search.frames.pipeline import load_pipeline
from dse.search.frames.plan import Plan
from dse.search.frames.scheduler import run

# Sipeed, "MAIX performance and limit for AI models", bbs.sipeed.com/t/topic/691: the time of a
# 3x3 convolution from 128 to 128 channels, with 16-bit weights at 300 MHz, by width and height.
_SWEEP_MS = {
    (4, 4): 0.339,
    (16, 4): 0.339,
    (16, 16): 0.417,
    (32, 16): 0.692,
    (32, 32): 1.138,
    (64, 32): 2.125,
    (64, 64): 3.891,
    (128, 64): 7.709,
    (128, 128): 14.778,
    (256, 256): 57.756,
}
_FITTED = {(4, 4): "the weights' rate", (64, 64): "fill_rows"}
# The source ran a map taller than the data sheet allows.
_SWEEP_DESIGN = {"precision": "int16", "clock_mhz": 300, "max_height": 256}
# Kapernikov's account of the Telraam sensor: 134 ms, 41 less, 10 less, and 13.33 fps.
_FRAME_MS = {"sequential": 134, "camera-overlap": 93, "second-core": 83, "dma": 75}


def convolution_sweep() -> Iterator[Comparison]:
    platform, design = load_platform("k210"), load_design("kpu", _SWEEP_DESIGN)
    for (width, height), measured_ms in _SWEEP_MS.items():
        builder = GraphBuilder()
        source = builder.add("input", Op.INPUT, [], Shape(128, height, width))
        builder.add("conv", Op.CONV, [source], window=Window((3, 3), padding=(1, 1)))
        result = evaluate(builder.finish("sweep"), platform, design)
        fitted = _FITTED.get((width, height))
        note = f"{fitted} is fitted to it" if fitted else "left out of the fit"
        note += "" if result.fits else "; its maps exceed the KPU's memory"
        yield Comparison(f"KPU {width}x{height} (ms)", result.latency_ms, measured_ms, note)


def frame_times() -> Iterator[Comparison]:
    note = "built on stage times inferred from these, so it tests the scheduling alone"
    for step, published_ms in _FRAME_MS.items():
        plan = Plan.as_written(load_pipeline(f"k210-{step}", {}))
        yield Comparison(f"k210-{step} (ms)", run(plan).frame_ms, published_ms, note)
