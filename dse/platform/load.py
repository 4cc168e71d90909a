"""Read a platform file over the defaults of its family, or of the board that it is based on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dse.errors import InputError, suggest
from dse.files.bundled import bundled, locate
from dse.files.settings import merged, read_toml, validate
from dse.platform.schema import Platform


def load_platform(
    platform: str | Path | Platform, changes: Mapping[str, Any] | None = None
) -> Platform:
    """Return a bundled or user's platform, with `changes` such as {"chip.dsp": 180} applied."""
    if not isinstance(platform, Platform):
        path = locate("platforms", platform)
        own = {"name": path.stem, "title": "", **read_toml(path)}
        platform = validate(Platform, _over_family(own, path), path)
    if not changes:
        return platform
    return validate(Platform, merged(platform.model_dump(), changes), f"{platform.name} with --set")


def _over_family(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Lay a table over its `family`: a bundled family or board, which may have one in turn."""
    name, families = str(table.get("family", "")).lower(), bundled("families")
    if not name:
        return table
    known = bundled("platforms") | families
    if name not in known:
        raise InputError(f"{path}: unknown family '{name}'. {suggest(name, known)}")
    base = _over_family(read_toml(known[name]), known[name])
    family = name if name in families else base.get("family", "")
    return merged(base, {**_with_own_paths(table), "family": family})


def _with_own_paths(table: dict[str, Any]) -> dict[str, Any]:
    """A file that names its own ports does not inherit the paths between the family's."""
    memory = table.get("memory")
    if isinstance(memory, dict) and "ports" in memory:
        return {**table, "memory": {"shared_paths": [], **memory}}
    return table
