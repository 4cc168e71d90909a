"""One Optuna study for each target: its Pareto front as trials, and its row as an attribute."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.exceptions import ExperimentalWarning, OptunaError
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from dse.files.errors import InputError
from dse.search.sweep.target import Row, Target

DATABASE_NAME = "studies.db"
_OBJECTIVES = ("latency_ms", "power_w")
_DATABASE_ERRORS = (OSError, ImportError, RuntimeError, ValueError, SQLAlchemyError, OptunaError)


class Store:
    def __init__(self, folder: Path | None, url: str | None) -> None:
        """Open the database at `url`, or else a file in `folder`, or else keep all in memory."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # A URL may hold a password, so errors never repeat it.
        self._place = "--storage" if url else f"{folder}/{DATABASE_NAME}"
        with self._failing("open"):
            if folder and not url:
                folder.mkdir(parents=True, exist_ok=True)
                url = URL.create("sqlite", database=str(folder / DATABASE_NAME)).render_as_string()
            self._storage = optuna.storages.get_storage(url)
            self._names = set(optuna.get_all_study_names(self._storage))

    def row(self, target: Target) -> Row | None:
        """Return the stored answer to exactly this target, if its study was finished."""
        if (name := _study_name(target)) not in self._names:
            return None
        row: Row | None = optuna.load_study(study_name=name, storage=self._storage).user_attrs.get(
            "row"
        )
        return row

    def add(self, target: Target, row: Row) -> None:
        name, directions = _study_name(target), [StudyDirection.MINIMIZE] * len(_OBJECTIVES)
        trials = _trials(row.get("pareto", []))
        with self._failing("write to"):
            if name in self._names:
                optuna.delete_study(study_name=name, storage=self._storage)
            study = optuna.create_study(
                study_name=name, storage=self._storage, directions=directions, load_if_exists=True
            )
            with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
                study.set_metric_names(list(_OBJECTIVES))
            study.add_trials(trials)
            # Written last, so that a study cut short is done again.
            study.set_user_attr("row", row)

    @contextmanager
    def _failing(self, action: str) -> Iterator[None]:
        try:
            yield
        except _DATABASE_ERRORS as error:
            raise InputError(
                f"{self._place}: cannot {action} the database ({type(error).__name__}). Choose "
                "another --out, or give --storage a URL such as sqlite:///studies.db."
            ) from error


def _study_name(target: Target) -> str:
    # A file's name need not be text that a database can hold.
    return f"{target.label[:200].encode(errors='replace').decode()} [{target.fingerprint}]"


def _trials(points: list[dict[str, Any]]) -> list[FrozenTrial]:
    """The parameters are the design keys that differ along the front."""
    values: dict[str, list[Any]] = {}
    for point in points:
        for key, value in point["design"].items():
            if isinstance(value, str | float | int) and value not in values.setdefault(key, []):
                values[key].append(value)
    distributions = {
        key: CategoricalDistribution(seen)
        if isinstance(seen[0], str | bool)
        else FloatDistribution(min(seen), max(seen))
        for key, seen in values.items()
        if len(seen) > 1
    }
    return [
        optuna.trial.create_trial(
            params={key: point["design"][key] for key in keys},
            distributions={key: distributions[key] for key in keys},
            values=[point[name] for name in _OBJECTIVES],
            user_attrs={"resources": point["resources"]},
        )
        for point in points
        for keys in [distributions.keys() & point["design"].keys()]
    ]
