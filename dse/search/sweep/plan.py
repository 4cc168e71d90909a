"""A study: which targets to explore, and for what."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from dse.files.bundled import bundled, locate
from dse.files.errors import InputError
from dse.files.settings import Settings, parse_assignments, read_toml, validate
from dse.graph import Graph
from dse.hardware import load_platform
from dse.importers import load_model
from dse.predict.inputs import load_target
from dse.search.exploration import Question
from dse.search.goal import Goal
from dse.search.outcomes import Strategy
from dse.search.sweep.joint import JointQuestion, joint_graph
from dse.search.sweep.target import Target, portable

MAX_TARGETS = 10_000
_NOT_BOARDS = ("rtl-bench",)
# A list is one value of these keys, and a list of lists is several.
_LIST_KEYS = ("passes", "units", "platform.memory.ports")


class Study(Settings):
    """Every combination of model, platform and `set` values is one target."""

    models: tuple[str, ...] = Field(min_length=1)
    platforms: tuple[str, ...] = Field(min_length=1)
    # For each design or platform key: a value, a list, or a text such as "4,8" or "100:200:25".
    set: dict[str, Any] = Field(default_factory=dict)
    goal: Goal = Goal()
    # One design for all the models, judged on a frame of each in turn.
    joint: bool = False
    engine: str | None = None
    search: Strategy = "auto"
    seed: int = Field(default=0, ge=0, lt=2**32)
    input_shape: str | None = None
    outputs: str | tuple[str, ...] | None = None

    @field_validator("models", "platforms", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        """A lone name may hold a comma, so it is not split."""
        return [names] if isinstance(names, str) else names

    @classmethod
    def read(cls, name_or_path: str | Path) -> Self:
        """Return a bundled or user's study. Paths in it count from its own folder."""
        path = locate("studies", name_or_path)
        study = validate(cls, read_toml(path), path)

        def beside(name: str) -> str:
            return str(path.parent / name) if Path(name).suffix else name

        names = {key: tuple(map(beside, getattr(study, key))) for key in ("models", "platforms")}
        return study.model_copy(update={**names, "engine": study.engine and beside(study.engine)})

    def targets(self) -> list[Target]:
        """Read every input now, so that a mistake shows before any search starts."""
        axes = {key: _values(key, value) for key, value in _flattened(self.set)}
        boards = list(dict.fromkeys(board for name in self.platforms for board in _boards(name)))
        count = len(self.models) * len(boards) * math.prod(map(len, axes.values()))
        if count > MAX_TARGETS:
            raise InputError(
                f"The sweep has {count:,} targets; the limit is {MAX_TARGETS:,}. Split it."
            )
        sources = list(dict.fromkeys(self.models))
        graphs = [portable(load_model(model, self.input_shape, self.outputs)) for model in sources]
        names = _distinct([graph.name for graph in graphs], sources)
        named = [replace(graph, name=name) for graph, name in zip(graphs, names, strict=True)]
        groups: list[tuple[Graph, tuple[Graph, ...]]] = [(graph, ()) for graph in named]
        kind = Question
        if self.joint and len(named) > 1:
            groups, kind = [(joint_graph(named), tuple(named))], JointQuestion
        loaded = [load_platform(board) for board in boards]
        names = _distinct([board.name for board in loaded], boards)
        platforms = [b.model_copy(update={"name": n}) for b, n in zip(loaded, names, strict=True)]
        targets = []
        for (model, members), platform, values in product(
            groups, platforms, product(*axes.values())
        ):
            settings = dict(zip(axes, values, strict=True))
            graph, board, pinned = load_target(model, platform, settings)
            question = kind(graph, board, self.goal, pinned, self.engine, self.search, self.seed)
            question.held_keys()
            targets.append(Target(question, settings, members))
        return targets


def _boards(name: str) -> list[str]:
    if "," in name and not Path(name).suffix:
        return [board for part in name.split(",") for board in _boards(part.strip())]
    if name.lower() != "all":
        return [name.lower() if name.lower() in bundled("platforms") else name]
    return [board for board in bundled("platforms") if board not in _NOT_BOARDS]


def _distinct(names: list[str], sources: list[str]) -> list[str]:
    """Two files of one name go by their paths."""
    return [s if names.count(name) > 1 else name for name, s in zip(names, sources, strict=True)]


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _values(key: str, given: Any) -> list[Any]:
    is_nested = isinstance(given, list | tuple) and any(isinstance(v, list | tuple) for v in given)
    if key.lower() in _LIST_KEYS and not is_nested:
        return [given]
    if not isinstance(given, str):
        values = list(given) if isinstance(given, list | tuple) else [given]
    elif ":" in given:
        values = _range(key, given)
    else:
        values = [parse_assignments([f"{key}={text}"])[key.lower()] for text in given.split(",")]
    if not values:
        raise InputError(f"set {key}: there is no value. Give at least one.")
    return list({repr(value): value for value in values}.values())


def _range(key: str, text: str) -> list[float]:
    try:
        first, last, step = map(float, [*text.split(":"), "1"][: max(3, text.count(":") + 1)])
        steps = math.floor((last - first) / step + 1e-9)
    except (ValueError, ArithmeticError):
        steps = -1
    if not 0 <= steps < MAX_TARGETS:
        raise InputError(f"set {key}={text}: write a range as FIRST:LAST:STEP, such as 100:200:25.")
    values = (round(first + index * step, 9) for index in range(steps + 1))
    return [int(value) if value.is_integer() else value for value in values]
