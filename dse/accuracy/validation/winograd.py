"""What two Winograd accelerators publish besides their builds' times and sizes."""

from collections.abc import Iterator
from typing import NamedTuple

from dse.accuracy.validation.measurements import Build, Comparison, families
from dse.engines.winograd.form import Form
from dse.files.bundled import data_folder
from dse.graph import Graph
from dse.importers import load_model

_FORM = Form(2, 3)


class _Rate(NamedTuple):
    latency_ms: float
    fps: float
    fps_per_w: float


class _Srcnn(NamedTuple):
    """A build of github.com/sxf51/90096_CNN_FPGA, whose three layers all run at once."""

    cycles_per_pixel: int
    first_is_winograd: bool
    second_products_per_dsp: int
    published_dsp: int


_SRCNN_BUILDS = {
    "srcnn-wino-cosim": _Srcnn(4, True, 2, 1032),
    "srcnn-wino-t8": _Srcnn(8, True, 1, 644),
    "srcnn-direct-t8": _Srcnn(8, False, 1, 1004),
    "srcnn-wino-t16": _Srcnn(16, True, 1, 326),
    "srcnn-direct-t16": _Srcnn(16, False, 1, 502),
}


def comparisons() -> Iterator[Comparison]:
    builds = {build.id: build for family in families() for build in family.builds}
    rates = {name: _rates(builds[name]) for name in ("cai2021-large", "cai2021-small")}
    for name, (ours, theirs) in rates.items():
        yield Comparison(f"{name} (fps)", ours.fps, theirs.fps, "a reconstruction")
        note = "the board's idle power is assumed"
        yield Comparison(f"{name} (fps/W)", ours.fps_per_w, theirs.fps_per_w, note)
    ours_ms, theirs_ms = (
        large.latency_ms - small.latency_ms for large, small in zip(*rates.values(), strict=True)
    )
    note = "both share one U-Net, so this holds whatever its widths"
    yield Comparison("cai2021 large less small (ms)", ours_ms, theirs_ms, note)
    yield _usual_widths(builds["cai2021-large"])
    yield from _srcnn_multipliers()


def _rates(build: Build) -> list[_Rate]:
    """Return the predicted rate and the published one."""
    sample = build.sample()
    return [
        _Rate(time_ms := figures["latency_ms"], 1000 / time_ms, 1000 / time_ms / figures["power_w"])
        for figures in (sample.figures(sample.result()), build.published)
    ]


def _usual_widths(build: Build) -> Comparison:
    layers = _network("unet-usual-widths").layers
    unet = layers[: [layer.name for layer in layers].index("restored") + 1]
    multiplies = sum(layer.macs / _FORM.saving(layer.window) for layer in unet)
    fps = build.published["dsp"] * build.sample().design.clock_mhz * 1e6 / multiplies
    note = (
        "the usual U-Net widths, 32-64-128-256, cannot reach the published rate: "
        f"this is the U-Net alone, by {_FORM} with every DSP always busy"
    )
    return Comparison(
        "cai2021 at usual widths (fps)", fps, 1000 / build.published["latency_ms"], note
    )


def _srcnn_multipliers() -> Iterator[Comparison]:
    first, second, third = (layer for layer in _network("srcnn-255").layers if layer.weights)
    for name, build in _SRCNN_BUILDS.items():
        products = (
            first.weights / (_FORM.saving(first.window) if build.first_is_winograd else 1)
            + second.weights / build.second_products_per_dsp
            + third.weights
        )
        dsp, note = products / build.cycles_per_pixel, "multiplications a pixel, over its cycles"
        yield Comparison(f"{name} (DSP)", dsp, build.published_dsp, note)


def _network(name: str) -> Graph:
    return load_model(data_folder("experiments") / "networks" / f"{name}.net")
