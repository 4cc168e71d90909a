"""`dse.validate`, and the fit of the constants that no source gives to the published builds.

A prior never comes from the builds that are fitted, or leaving a build out would prove nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name

import tomlkit

from dse.accuracy.fitting import Fit, FreeConstant, Metric, Sample, fit
from dse.accuracy.validation.comparisons import rtl_comparisons
from dse.accuracy.validation.core import core_comparisons
from dse.accuracy.validation.measurements import families
from dse.accuracy.validation.scores import (
    SCORED,
    ValidatedBuild,
    Validation,
    build_rows,
    figure_score,
)
from dse.files.bundled import bundled, data_folder
from dse.files.errors import InputError
from dse.files.output import write_atomically
from dse.files.settings import to_toml
from dse.files.text import read_text
from dse.hardware import Platform, load_platform
from dse.predict.error_range import Accuracy, FittedConstant, accuracy_path, stored_accuracy


@dataclass(frozen=True)
class FitScope:
    """Constants that some boards or families share, and the figures that they are fitted to."""

    owners: tuple[str, ...]
    figures: tuple[Metric, ...]
    constants: tuple[FreeConstant, ...]

    def covers(self, platform: Platform) -> bool:
        return platform.name in self.owners or platform.family in self.owners


Fits = dict[FitScope, Fit]

# In the order of fitting: power depends on the sizes and the times.
SCOPES = (
    # What Vivado makes of HLS code is the same on every AMD family.
    FitScope(
        ("zynq-7000", "zynq-ultrascale", "virtex-7", "alveo"),
        ("dsp", "lut", "ff"),
        (
            FreeConstant("logic.control_dsp", 0, 64, 12),
            FreeConstant("logic.activation_dsp_per_bit", 0, 0.5, 0.125),
            # Registers, two loaders and a store: about 7,000 in one design's HLS report.
            FreeConstant("logic.control_lut", 2000, 12000, 6000),
            FreeConstant("logic.accumulator_lut_per_bit", 1, 16, 3),
            FreeConstant("logic.mac_lut_per_bit", 0.5, 10, 2.5),
            FreeConstant("logic.master_lut", 300, 2500, 900),
            FreeConstant("logic.ff_per_lut", 0.5, 2, 1.15),
            # HLS reports give 348 at 100 MHz; faster clocks and adder chains need more.
            FreeConstant("logic.float_mac_ff", 200, 1400, 348),
        ),
    ),
    FitScope(
        ("zynq-7000",),
        ("latency_ms",),
        (
            # A 16-beat read takes 370 ns on a PYNQ-Z2 (github.com/ammrat13/pynqz2-ram-tester).
            FreeConstant("memory.read_latency_ns", 60, 300, 150),
            FreeConstant("memory.write_latency_ns", 30, 250, 100),
            FreeConstant("memory.background_burst_beats", 16, 256, 64),
            # A filter called from Python runs 2 ms over its pixel count (PYNQ-ComputerVision).
            FreeConstant("host.python_call_us", 100, 10000, 2000),
        ),
    ),
    FitScope(
        ("zynq-ultrascale",),
        ("latency_ms",),
        (
            # 64 bytes take 64 cycles to read and 36 to write at 250 MHz (j-marjanovic.io).
            FreeConstant("memory.read_latency_ns", 150, 350, 200),
            FreeConstant("memory.write_latency_ns", 50, 200, 90),
        ),
    ),
    FitScope(
        ("zynq-ultrascale",),
        ("power_w",),
        (
            FreeConstant("power.dsp_pj", 2, 20, 5),
            # Vivado gives 0.07 for a LUT with its flip-flops (Manev et al., FPT 2019).
            FreeConstant("power.lut_pj", 0.01, 0.2, 0.035),
            FreeConstant("power.ff_pj", 0.01, 0.2, 0.035),
        ),
    ),
    FitScope(("zedboard",), ("power_w",), (FreeConstant("power.board_idle_w", 1.5, 3.2, 2),)),
)


def validate(*, refit: bool = False) -> Validation:
    """Predict every published build. `refit` first rewrites the fitted constants of a checkout."""
    if refit:
        _refit()
    compared = {f.title: list(resolve_name(f.comparisons)()) for f in families() if f.comparisons}
    rows = build_rows(stored_accuracy().left_out)
    return Validation(rows, tuple(rtl_comparisons()), compared, core_comparisons())


def _refit() -> None:
    """Rewrite the fitted constants in the platform files, and the stored accuracy."""
    if not (data_folder("experiments").parent / "pyproject.toml").is_file():
        raise InputError(
            "--refit rewrites the files of a source checkout, and this dse is not one. "
            "To fit a platform to your own builds, use dse calibrate."
        )
    rows = build_rows({})
    fits = fit_scopes(rows)
    left_out = left_out_figures(rows)
    for scope, found in fits.items():
        for owner in scope.owners:
            _write_constants((bundled("platforms") | bundled("families"))[owner], found)
    accuracy = _summary(build_rows(left_out), fits)
    text = "# Written by `dse validate --refit`.\n" + to_toml(accuracy.model_dump())
    write_atomically(accuracy_path(), text.encode())
    stored_accuracy.cache_clear()


def fit_scopes(rows: Sequence[ValidatedBuild]) -> Fits:
    fits: Fits = {}
    for scope in SCOPES:
        # Rows that repeat one bitstream's figures count once.
        samples = {
            tuple(measured.items()): replace(
                _with_fits(row.sample, fits),
                measured=measured,
                weight=row.build.weight if "latency_ms" in measured else 1,
            )
            for row in rows
            if scope.covers(row.sample.platform)
            and (measured := {k: v for k, v in row.fitted.items() if k in scope.figures})
        }
        found = fit(list(samples.values()), scope.constants)
        fits[scope] = replace(found, values={k: _rounded(v) for k, v in found.values.items()})
    return fits


def left_out_figures(rows: Sequence[ValidatedBuild]) -> dict[str, dict[Metric, float]]:
    """Predict each fitted build with constants that none of its group has touched."""
    found = {}
    for group in dict.fromkeys(row.build.related_group for row in rows if row.fitted):
        fits = fit_scopes([row for row in rows if row.build.related_group != group])
        for row in rows:
            if row.build.related_group == group and row.trusted:
                sample = _with_fits(row.sample, fits)
                figures = sample.figures(sample.result())
                found[row.build.id] = {name: _rounded(figures[name], 5) for name in row.trusted}
    return found


def _with_fits(sample: Sample, fits: Fits) -> Sample:
    values = {
        key: value
        for scope, found in fits.items()
        if scope.covers(sample.platform)
        for key, value in found.values.items()
    }
    return replace(sample, platform=load_platform(sample.platform, values))


def _write_constants(path: Path, found: Fit) -> None:
    document = tomlkit.parse(read_text(path))
    for key, value in found.values.items():
        table, name = key.split(".")
        item = document.setdefault(table, tomlkit.table())
        item[name] = value
        loosely = " loosely" * (key in found.undetermined)
        item[name].comment(f"fitted{loosely} to published builds by dse validate --refit")
    write_atomically(path, tomlkit.dumps(document).encode())


def _summary(rows: Sequence[ValidatedBuild], fits: Fits) -> Accuracy:
    timed = [row.sample for row in rows if "latency_ms" in row.trusted]
    multipliers = [sample.design.multipliers for sample in timed]
    return Accuracy(
        worst={name: round(figure_score(rows, name).worst, 3) for name in SCORED},
        platforms=tuple(sorted({sample.platform.name for sample in timed})),
        families=tuple(sorted({sample.platform.family for sample in timed})),
        designs=tuple(sorted({type(sample.design).__name__ for sample in timed})),
        most_multipliers=round(max(map(float, multipliers))),
        constants=tuple(
            FittedConstant(
                owners=scope.owners,
                key=constant.key,
                value=found.values[constant.key],
                bounds=(constant.low, constant.high),
                is_determined=constant.key not in found.undetermined,
            )
            for scope, found in fits.items()
            for constant in scope.constants
        ),
        left_out={row.build.id: dict(row.left_out) for row in rows if row.left_out},
    )


def _rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")
