"""Read a platform file over its family's defaults."""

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
        table = {"name": path.stem, **read_toml(path)}
        platform = validate(Platform, merged(_family_defaults(table, path), table), path)
    if not changes:
        return platform
    return validate(Platform, merged(platform.model_dump(), changes), f"{platform.name} with --set")


def _family_defaults(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    family, families = str(table.get("family", "")).lower(), bundled("families")
    if family and family not in families:
        raise InputError(f"{path}: unknown family '{family}'. {suggest(family, families)}")
    return read_toml(families[family]) if family else {}
