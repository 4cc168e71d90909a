"""One Optuna study for each target: its trials and its front, with its row as an attribute."""

import json
import re
import shlex
import sqlite3
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, distribution_to_json
from optuna.exceptions import ExperimentalWarning, OptunaError
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import MetaData, select
from sqlalchemy.exc import SQLAlchemyError

from dse.files.errors import InputError
from dse.files.output import file_lock
from dse.graph.graph import remembered
from dse.search.sampling import Trial
from dse.search.sweep.target import SweepRow, Target

DATABASE_NAME = "studies.db"
_OBJECTIVES = ("latency_ms", "power_w")
# Optuna's tables, with the columns that follow `trial_id`.
_TRIAL_TABLES = {
    "trial_params": ("param_name", "param_value", "distribution_json"),
    "trial_values": ("objective", "value", "value_type"),
    "trial_user_attributes": ("key", "value_json"),
}
_DATABASE_ERRORS = (OSError, RuntimeError, ValueError, SQLAlchemyError, OptunaError)
# A ? begins a URL's options only if one follows; otherwise it is a part of the file's name.
_SQLITE_URL = re.compile(
    r"sqlite(?:\+pysqlite)?:///(?P<file>.+?)"
    r"(?P<options>\?(?:timeout|uri|mode|cache|check_same_thread|nolock|isolation_level)=.*)?"
)
# The drivers whose package is not named as their module is.
_DRIVER_PACKAGES = {
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
    "psycopg": "psycopg[binary]",
    "psycopg2": "psycopg2-binary",
}


class Store:
    def __init__(self, folder: Path | None, url: str | None) -> None:
        """Open the database at `url`, or else a file in `folder`, or else keep all in memory."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # A URL may hold a password, so errors never repeat it.
        self._place = "--storage" if url else f"{folder}/{DATABASE_NAME}"
        self._lock: AbstractContextManager[object] = nullcontext()
        self._storage: BaseStorage = InMemoryStorage()
        with self._explained("open"):
            if url:
                self._open_url(url)
            elif folder:
                folder.mkdir(parents=True, exist_ok=True)
                self._open_file(folder / DATABASE_NAME)
            self._names = set(optuna.get_all_study_names(self._storage))

    def row(self, target: Target) -> SweepRow | None:
        """Return the stored answer to exactly this target, if its study was finished."""
        if (name := _study_name(target)) not in self._names:
            return None
        with self._explained("read"), self._lock:
            study = optuna.load_study(study_name=name, storage=self._storage)
            row: SweepRow | None = study.user_attrs.get("row")
        return row

    def add(self, target: Target, row: SweepRow, sampled: Sequence[tuple[str, Trial]]) -> None:
        """`sampled` has the trials that Optuna ran, each with its engine."""
        name, directions = _study_name(target), [StudyDirection.MINIMIZE] * len(_OBJECTIVES)
        trials = _trials(sampled, row.get("pareto", []))
        with self._explained("write to"), self._lock:
            study = optuna.create_study(
                study_name=name, storage=self._storage, directions=directions, load_if_exists=True
            )
            with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
                study.set_metric_names(list(_OBJECTIVES))
            # An interrupted sweep, or another at work, may have stored them.
            if isinstance(self._storage, RDBStorage) and trials and not study.trials:
                _insert(self._storage, name, trials)
            # Written last, so that a study cut short is done again.
            study.set_user_attr("row", row)

    def _open_url(self, url: str) -> None:
        sqlite = _SQLITE_URL.fullmatch(url)
        if sqlite and sqlite["file"] != ":memory:" and not sqlite["options"]:
            self._open_file(Path(sqlite["file"]))
            return
        if sqlite and sqlite["options"]:
            self._lock = _lock_beside(Path(sqlite["file"].removeprefix("file:")))
        with self._lock:
            # Optuna passes the URL through str.format.
            self._storage = RDBStorage(url.replace("{", "{{").replace("}", "}}"))

    def _open_file(self, path: Path) -> None:
        """Connect directly, since not every path can be written as a URL."""
        connect = partial(sqlite3.connect, path.absolute(), check_same_thread=False)
        self._lock = _lock_beside(path)
        with self._lock:
            self._storage = RDBStorage(f"sqlite:///{DATABASE_NAME}", {"creator": connect})

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            module = getattr(error.__cause__, "name", None) or error.name or "the driver"
            install = shlex.join(["pip", "install", _DRIVER_PACKAGES.get(module, module)])
            raise InputError(
                f"{self._place}: the database's driver, {module}, is missing. Run: {install}"
            ) from error
        except _DATABASE_ERRORS as error:
            raise InputError(
                f"{self._place}: cannot {action} the database ({type(error).__name__}). Choose "
                "another --out, or give --storage a URL such as sqlite:///studies.db."
            ) from error


def _lock_beside(database: Path) -> AbstractContextManager[object]:
    """Optuna creates tables and studies in many steps, which two sweeps must not interleave."""
    return file_lock(database.with_name(f".{database.name}.lock"))


def _study_name(target: Target) -> str:
    # A file's name need not be text that a database can hold.
    return f"{target.label[:200].encode(errors='replace').decode()} [{target.fingerprint}]"


def _insert(storage: RDBStorage, study_name: str, trials: Sequence[FrozenTrial]) -> None:
    """Write a study's trials in one transaction. Optuna's `add_trials` takes 25 ms for each."""
    study_id, schema = storage.get_study_id_from_name(study_name), _schema(storage)
    with storage.engine.begin() as database:
        table = schema.tables["trials"]
        heads = [
            {"study_id": study_id, "number": number, "state": trial.state.name}
            | {"datetime_start": trial.datetime_start, "datetime_complete": trial.datetime_complete}
            for number, trial in enumerate(trials)
        ]
        database.execute(table.insert(), heads)
        ids = select(table.c.trial_id).where(table.c.study_id == study_id).order_by(table.c.number)
        by_id = dict(zip(database.scalars(ids), map(_rows, trials), strict=True))
        for name, columns in _TRIAL_TABLES.items():
            rows = [
                dict(zip(("trial_id", *columns), (trial_id, *row), strict=True))
                for trial_id, trial in by_id.items()
                for row in trial[name]
            ]
            if rows:
                database.execute(schema.tables[name].insert(), rows)


@remembered
def _schema(storage: RDBStorage) -> MetaData:
    schema = MetaData()
    schema.reflect(storage.engine, only=["trials", *_TRIAL_TABLES])
    return schema


def _rows(trial: FrozenTrial) -> dict[str, list[tuple[Any, ...]]]:
    return {
        "trial_params": [
            (key, each.to_internal_repr(trial.params[key]), distribution_to_json(each))
            for key, each in trial.distributions.items()
        ],
        "trial_values": [(n, value, "FINITE") for n, value in enumerate(trial.values or ())],
        "trial_user_attributes": [(k, json.dumps(value)) for k, value in trial.user_attrs.items()],
    }


def _trials(sampled: Sequence[tuple[str, Trial]], front: list[dict[str, Any]]) -> list[FrozenTrial]:
    """The parameters are the design keys that differ among them."""
    points: list[dict[str, Any]] = [
        {"design": {"engine": engine, **trial.hardware}, "found_by": "optuna", **vars(trial)}
        for engine, trial in sampled
    ]
    points += [point | {"found_by": "bound search"} for point in front]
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
            state=TrialState.COMPLETE if point["latency_ms"] else TrialState.PRUNED,
            params={key: point["design"][key] for key in keys},
            distributions={key: distributions[key] for key in keys},
            values=[point[name] for name in _OBJECTIVES] if point["latency_ms"] else None,
            user_attrs={key: point[key] for key in ("found_by", "resources") if key in point},
        )
        for point in points
        for keys in [[key for key in distributions if point["design"].get(key) is not None]]
    ]
