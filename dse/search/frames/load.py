"""Read a pipeline file over the one that it is based on, and give every stage a time."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dse.files.bundled import locate
from dse.files.errors import DseError, InfeasibleError, InputError
from dse.files.settings import merged, read_toml, validate
from dse.search.frames.schema import Pipeline, Stage

if TYPE_CHECKING:
    from dse.predict.results import Result

_MAX_BASES = 8
_SIMULATION_KEYS = {"model", "platform", "design", "input_shape", "changes"}


def load_pipeline(source: str | Path, changes: Mapping[str, Any]) -> Pipeline:
    """Return a bundled or user's pipeline, in which every stage has its `ms`."""
    table = _read(locate("pipelines", source))
    pipeline = validate(Pipeline, table, source)
    if changes:
        pipeline = validate(Pipeline, merged(table, changes), f"{source} with options")
    table = pipeline.model_dump(exclude_unset=True)
    for name, stage in pipeline.stages.items():
        if not stage.model:
            continue
        try:
            result = _simulate(stage)
        except DseError as error:
            raise type(error)(f"{source}: stage '{name}': {error}") from error
        timed = stage.model_dump(exclude_unset=True, exclude=_SIMULATION_KEYS)
        table["stages"][name] = timed | {"ms": result.latency_ms}
        table["notes"] = (*table.get("notes", ()), _origin(name, result))
    return validate(Pipeline, table, source)


def _read(path: Path, depth: int = 0) -> dict[str, Any]:
    table = read_toml(path)
    stages = table.get("stages")
    for stage in stages.values() if isinstance(stages, dict) else ():
        for key in ("model", "platform", "design"):
            if isinstance(stage, dict) and isinstance(stage.get(key), str):
                stage[key] = _beside(path, stage[key])
    if "base" not in table:
        return table
    if depth == _MAX_BASES:
        raise InputError(
            f"{path}: its bases form a cycle, or nest over {_MAX_BASES} deep. Remove one base."
        )
    try:
        base = locate("pipelines", _beside(path, str(table.pop("base"))))
    except InputError as error:
        raise InputError(f"{path}: base: {error}") from error
    return merged(_read(base, depth + 1) | {"title": ""}, table)


def _beside(path: Path, name: str) -> str:
    """Return a bundled name as it is, and a file's path as seen from the pipeline's folder."""
    return str(path.parent / name) if Path(name).suffix else name


def _simulate(stage: Stage) -> "Result":
    # Imported here, since a pipeline of given times needs none of the engines.
    from dse.engines.design_files import load_design
    from dse.predict.evaluate import evaluate
    from dse.predict.inputs import load_target
    from dse.search import Goal
    from dse.search.exploration import Question

    graph, board, keys = load_target(stage.model, stage.platform, stage.changes, stage.input_shape)
    if not stage.design:
        return Question(graph, board, Goal(), keys).answer().best
    result = evaluate(graph, board, load_design(stage.design, keys))
    if not result.fits:
        raise InfeasibleError(
            f"the design {result.shortfalls[0]} on {board.name}. "
            "Name another, or none to have one found."
        )
    return result


def _origin(name: str, result: "Result") -> str:
    design = result.design
    return (
        f"The {result.latency_ms:,.4g} ms of {name} are predicted for {result.graph.name} on "
        f"{result.platform.name}: {design.summary}, {design.precision} at {design.clock_mhz:g} MHz."
    )
