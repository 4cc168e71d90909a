"""`dse.validate`, and the rewriting of all that is fitted to the published builds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import tomlkit

from dse.accuracy.fitting import Fit
from dse.accuracy.validation.comparisons import rtl_comparisons
from dse.accuracy.validation.constants import SCOPES, Fitter, values_of
from dse.accuracy.validation.core import core_comparisons
from dse.accuracy.validation.dpu import dpu_comparisons, refit_dpu
from dse.accuracy.validation.measurements import families
from dse.accuracy.validation.ranges import range_factors, timed_platforms
from dse.accuracy.validation.rows import ValidatedBuild, build_rows
from dse.accuracy.validation.scores import Validation
from dse.files.bundled import bundled, data_folder
from dse.files.errors import InputError
from dse.files.output import write_atomically
from dse.files.settings import to_toml
from dse.files.text import read_text
from dse.predict.error_range import Accuracy, FittedConstant, Folds, accuracy_path, stored_accuracy


def validate(*, refit: bool = False) -> Validation:
    """Predict every published build. `refit` first rewrites the fitted constants of a checkout."""
    rows = _refit() if refit else build_rows(stored_accuracy().folds)
    compared = {f.title: list(resolve_name(f.comparisons)()) for f in families() if f.comparisons}
    return Validation(
        rows, tuple(rtl_comparisons()), compared, core_comparisons(), dpu_comparisons()
    )


def _refit() -> tuple[ValidatedBuild, ...]:
    """Rewrite the platforms' fitted constants and the stored accuracy. Return the new rows."""
    if not (data_folder("experiments").parent / "pyproject.toml").is_file():
        raise InputError(
            "--refit rewrites the files of a source checkout, and this dse is not one. "
            "To fit a platform to your own builds, use dse calibrate."
        )
    rows = build_rows({})
    fitter = fitter_for(rows)
    fits, folds = fitter.without(), fit_folds(rows, fitter)
    for name, found in fits.items():
        for owner in SCOPES[name].owners:
            _write_constants((bundled("platforms") | bundled("families"))[owner], found)
    rows = build_rows(folds)
    summary = _summary(rows, fits, folds)
    text = "# Written by `dse validate --refit`.\n" + to_toml(summary.model_dump())
    write_atomically(accuracy_path(), text.encode())
    stored_accuracy.cache_clear()
    refit_dpu()
    return rows


def fitter_for(rows: Sequence[ValidatedBuild]) -> Fitter:
    return Fitter({row.build.id: replace(row.sample, measured=row.fitted) for row in rows})


def fit_folds(rows: Sequence[ValidatedBuild], fitter: Fitter) -> Folds:
    """Fit the constants without each family, and without each core."""
    members: dict[str, set[str]] = {}
    for row in rows:
        for fold in (row.family_fold, row.core_fold) if row.fitted else ():
            members.setdefault(fold, set()).add(row.build.id)
    return {fold: values_of(fitter.without(ids)) for fold, ids in members.items()}


def _write_constants(path: Path, found: Fit) -> None:
    document = tomlkit.parse(read_text(path))
    for key, value in found.values.items():
        table, name = key.split(".")
        item = document.setdefault(table, tomlkit.table())
        item[name] = value
        loosely = " loosely" * (key in found.undetermined)
        item[name].comment(f"fitted{loosely} to published builds by dse validate --refit")
    write_atomically(path, tomlkit.dumps(document).encode())


def _summary(rows: Sequence[ValidatedBuild], fits: Mapping[str, Fit], folds: Folds) -> Accuracy:
    timed = [row.result for row in rows if "latency_ms" in row.trusted]
    return Accuracy(
        platforms=tuple(sorted({result.platform.name for result in timed})),
        families=tuple(sorted({result.platform.family for result in timed})),
        most_multipliers=round(max(float(result.design.multipliers) for result in timed)),
        timed_platforms=timed_platforms(rows),
        factors=range_factors(rows, dpu_comparisons()["dpu_latency"]),
        constants=tuple(
            FittedConstant(
                owners=SCOPES[name].owners,
                key=constant.key,
                value=found.values[constant.key],
                bounds=(constant.low, constant.high),
                is_determined=constant.key not in found.undetermined,
            )
            for name, found in fits.items()
            for constant in SCOPES[name].constants
        ),
        folds=folds,
    )
