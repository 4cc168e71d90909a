"""One Optuna study for each target: its trials and its front, with its row as an attribute."""

import json
import re
import shlex
import sqlite3
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    distribution_to_json,
)
from optuna.exceptions import ExperimentalWarning, OptunaError
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from optuna.study import StudyDirection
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
# One trial's rows in each of those.
_TrialRows: TypeAlias = dict[str, list[tuple[Any, ...]]]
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


def _insert(storage: RDBStorage, study_name: str, trials: Sequence[_TrialRows]) -> None:
    """Write a study's trials in one transaction. Optuna's `add_trials` takes 25 ms for each."""
    study_id, schema = storage.get_study_id_from_name(study_name), _schema(storage)
    with storage.engine.begin() as database:
        table, now = schema.tables["trials"], datetime.now()
        heads = [
            {"study_id": study_id, "number": number}
            | {"state": "COMPLETE" if trial["trial_values"] else "PRUNED"}
            | {"datetime_start": now, "datetime_complete": now}
            for number, trial in enumerate(trials)
        ]
        database.execute(table.insert(), heads)
        ids = select(table.c.trial_id).where(table.c.study_id == study_id).order_by(table.c.number)
        by_id = dict(zip(database.scalars(ids), trials, strict=True))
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


def _trials(sampled: Sequence[tuple[str, Trial]], front: list[dict[str, Any]]) -> list[_TrialRows]:
    """The parameters are the design keys that differ among them."""
    points: list[dict[str, Any]] = [
        {"design": {"engine": engine, **trial.hardware}, "found_by": "optuna", **vars(trial)}
        for engine, trial in sampled
    ]
    points += [point | {"found_by": "bound search"} for point in front]
    params = [(key, each, distribution_to_json(each)) for key, each in _distributions(points)]
    return [
        {
            "trial_params": [
                (key, each.to_internal_repr(value), text)
                for key, each, text in params
                if (value := point["design"].get(key)) is not None
            ],
            "trial_values": [
                (n, point[name], "FINITE")
                for n, name in enumerate(_OBJECTIVES)
                if point["latency_ms"]
            ],
            "trial_user_attributes": [
                (key, json.dumps(point[key])) for key in ("found_by", "resources") if key in point
            ],
        }
        for point in points
    ]


def _distributions(points: list[dict[str, Any]]) -> Iterator[tuple[str, BaseDistribution]]:
    values: dict[str, list[Any]] = {}
    for point in points:
        for key, value in point["design"].items():
            if isinstance(value, str | float | int) and value not in values.setdefault(key, []):
                values[key].append(value)
    for key, seen in values.items():
        if len(seen) > 1 and isinstance(seen[0], str | bool):
            yield key, CategoricalDistribution(seen)
        elif len(seen) > 1:
            yield key, FloatDistribution(min(seen), max(seen))
