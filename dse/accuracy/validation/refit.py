"""Fit the constants to the published builds, and again without each group of related builds."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import tomlkit

from dse.accuracy.fitting import Figure, Fit, Sample, fit
from dse.accuracy.validation.constants import SCOPES, Scope
from dse.accuracy.validation.rows import SCORED, Row
from dse.accuracy.validation.study import build_rows, figure_score
from dse.files.bundled import bundled
from dse.files.output import write_atomically
from dse.files.settings import to_toml
from dse.files.text import read_text
from dse.hardware import load_platform
from dse.predict.error_range import Accuracy, FittedConstant, accuracy_path, stored_accuracy

Fits = dict[Scope, Fit]


def refit_constants() -> None:
    """Rewrite the fitted constants in the platform files, and the stored accuracy."""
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


def fit_scopes(rows: Sequence[Row]) -> Fits:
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


def left_out_figures(rows: Sequence[Row]) -> dict[str, dict[Figure, float]]:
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


def _summary(rows: Sequence[Row], fits: Fits) -> Accuracy:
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
