"""Read a platform file over the defaults of its family, or of the board that it is based on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dse.errors import InputError, suggest
from dse.files.bundled import bundled, locate
from dse.files.settings import merged, read_toml, validate
from dse.platform.schema import Platform

_PREFIX = "platform."


def load_platform(
    platform: str | Path | Platform, changes: Mapping[str, Any] | None = None
) -> Platform:
    """Return a bundled or user's platform, with `changes` such as {"chip.dsp": 180} applied."""
    if not isinstance(platform, Platform):
        path, *bases = lineage(platform)
        table: dict[str, Any] = {}
        for base in reversed(bases):
            table = _laid_over(table, read_toml(base))
        table = _laid_over(table, {"name": path.stem, "title": "", **read_toml(path)})
        family = next((base.stem for base in bases if base.parent.name == "families"), "")
        platform = validate(Platform, table | {"family": family}, path)
    if not changes:
        return platform
    table = _laid_over(platform.model_dump(), merged({}, changes))
    return validate(Platform, table, f"{platform.name} with --set")


def lineage(platform: str | Path) -> list[Path]:
    """Return a platform's file, then the bundled family or board that each names as `family`."""
    paths = [locate("platforms", platform)]
    known = bundled("platforms") | bundled("families")
    while name := str(read_toml(paths[-1]).get("family", "")).lower():
        if name not in known:
            raise InputError(f"{paths[-1]}: unknown family '{name}'. {suggest(name, known)}")
        if known[name] in paths:
            raise InputError(f"{paths[-1]}: family '{name}' is based on this file. Name another.")
        paths.append(known[name])
    return paths


def split_changes(changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the platform's keys of `--set`, without their prefix, and then the design's."""
    return (
        {key.removeprefix(_PREFIX): changes[key] for key in changes if key.startswith(_PREFIX)},
        {key: changes[key] for key in changes if not key.startswith(_PREFIX)},
    )


def _laid_over(base: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
    """A table that names its own ports does not inherit the paths between the old ones."""
    memory = table.get("memory")
    if isinstance(memory, dict) and "ports" in memory:
        base = merged(base, {"memory.shared_paths": []})
    return merged(base, table)
