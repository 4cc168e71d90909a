"""A design's sizes and pragmas, for a kernel of the user's own."""

import math
from typing import Any

from dse.backends.hls import Tool
from dse.backends.text import render
from dse.engines.design_files import design_table
from dse.graph import Op, Window
from dse.predict.results import Result

_ARRAY_KEYS = {"tn", "tm", "tr", "tc"}
# The same directives in other spellings, and the kernel that they name.
_AMD_FILES = ("directives.tcl", "hls_config.cfg", "example/conv_tile.cpp")


def project_files(result: Result, tool: Tool) -> dict[str, str]:
    """Return all that dse writes for a design whose kernel it cannot."""
    return pragma_files(result) | {"README.md": render("sizes/README.md", **_values(result))}


def pragma_files(result: Result) -> dict[str, str]:
    values = _values(result)
    names = ("pragmas.h", *(_AMD_FILES if values["dialect"] == "amd" else ()))
    return {name: render(f"sizes/{name}", **values) for name in names}


def _values(result: Result) -> dict[str, Any]:
    table = design_table(result.design)
    sizes = {key: value for key, value in table.items() if type(value) is int}
    windows = [layer.window for layer in result.graph.layers if layer.op is Op.CONV] or [Window()]
    return {
        "result": result,
        "sizes": sizes,
        # Pragmas exist only for a Tn x Tm array.
        "dialect": result.platform.chip.vendor if sizes.keys() >= _ARRAY_KEYS else "",
        "ii": math.ceil(table.get("datapath", {}).get("ii", 1)),
        "kernel": max(max(window.kernel) for window in windows),
        "stride": max(max(window.stride) for window in windows),
    }
