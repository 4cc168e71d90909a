"""Design files: read one into its engine's class, and write one back."""

from collections.abc import Mapping
from functools import cache, reduce
from pathlib import Path
from typing import Any

from pydantic import create_model

from dse.engines import ENGINES, Design, engine_class
from dse.engines.design import is_rtl
from dse.engines.own import own_engine
from dse.files.bundled import locate
from dse.files.errors import InputError, suggest
from dse.files.settings import Settings, lineage, merged, to_toml, validate


def load_design(
    design: str | Path | Design | Mapping[str, Any], changes: Mapping[str, Any] | None = None
) -> Design:
    """Return a bundled or user's design, with `changes` such as {"tn": 8} applied."""
    source = "design"
    if not isinstance(design, Design):
        if isinstance(design, Mapping):
            tables = lineage(Path(source), "like", "designs", table=merged({}, design))
        else:
            tables, source = lineage(locate("designs", design), "like", "designs"), str(design)
        table: dict[str, Any] = reduce(merged, tables.values(), {})
        # An engine's path counts from the file that names it.
        folder = next((p.parent for p in reversed(tables) if "engine" in tables[p]), Path())
        name, design_class = find_engine(str(table.get("engine", "tiled")), folder, source)
        schema = design_class.class_for(table)
        lacks_engine = "engine" not in table and table.keys() - schema.model_fields.keys()
        place = f"{source}, which names no engine and so is tiled" if lacks_engine else source
        design = validate(schema, {**table, "engine": name}, place)
    if not (changes := _without_batch_of_one(changes or {}, type(design))):
        return design
    if is_rtl(merged({}, changes)):
        from dse.engines.core.twin import twin

        design = twin(design)
    table = merged(design.model_dump(exclude_unset=True), changes)
    if table.get("engine", design.engine) != design.engine:
        raise InputError(f"{source}: --set cannot change the engine. Start from a design of it.")
    return validate(type(design), table, f"{source} with --set")


def find_engine(name: str, folder: Path, source: str) -> tuple[str, type[Design]]:
    """Return the full name and class of a built-in engine, or of the one in a user's file."""
    if name.lower() in ENGINES:
        return name.lower(), engine_class(name.lower())
    if not name.endswith(".py"):
        raise InputError(f"{source}: unknown engine '{name}'. {suggest(name, ENGINES)}")
    path = (folder / name).resolve()
    if not path.is_file():
        raise InputError(f"{source}: the engine {path} does not exist. Check the path.")
    return str(path), own_engine(path)


def pinned_keys(table: Mapping[str, Any], *engines: type[Design]) -> dict[str, Any]:
    """Return a few of a design's keys, each read as the first engine that has it would."""
    table = merged({}, _without_batch_of_one(table, *engines))
    checked = validate(_any_keys_of(engines), table, "--set")
    return {key: getattr(checked, key) for key in table}


def _without_batch_of_one(keys: Mapping[str, Any], *engines: type[Design]) -> dict[str, Any]:
    """An engine that has no batches takes one frame at a time, so it may be asked for that."""
    if keys.get("batch") in (1, "1") and any("batch" not in x.model_fields for x in engines):
        return {key: value for key, value in keys.items() if key != "batch"}
    return dict(keys)


@cache
def _any_keys_of(engines: tuple[type[Design], ...]) -> type[Settings]:
    optional: dict[str, Any] = {
        key: (field.rebuild_annotation(), None)
        for engine in reversed(engines)
        for key, field in engine.model_fields.items()
    }
    return create_model("Pinned", __base__=Settings, **optional)


def design_table(design: Design) -> dict[str, Any]:
    """Return the design's keys as plain values."""
    table = design.model_dump(mode="json", exclude_none=True)
    return {key: value for key, value in table.items() if value != ""}


def design_toml(design: Design) -> str:
    return to_toml(design_table(design))
