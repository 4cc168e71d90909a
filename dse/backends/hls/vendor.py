"""What differs between AMD's tools: the spelling of pragmas, and where their headers are."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from dse.backends.hls import Tool

_VIVADO_MEMORIES = {"bram": "RAM_S2P_BRAM", "lutram": "RAM_S2P_LUTRAM", "uram": "XPM_MEMORY uram"}


@dataclass(frozen=True)
class Pragmas:
    tool: Tool

    def bind_storage(self, variable: str, storage: str) -> str:
        if self.tool == "vivado":
            return f"#pragma HLS RESOURCE variable={variable} core={_VIVADO_MEMORIES[storage]}"
        return f"#pragma HLS BIND_STORAGE variable={variable} type=RAM_S2P impl={storage.upper()}"

    def allocation(self, kind: str, instances: str, limit: int) -> str:
        words = [kind, f"instances={instances} limit={limit}"]
        return "#pragma HLS ALLOCATION " + " ".join(words[:: -1 if self.tool == "vivado" else 1])


def vendor_headers() -> Path | None:
    """Return the folder of hls4ml's ap_int.h and hls_stream.h. Importing it would take seconds."""
    package = find_spec("hls4ml")
    if not package or not package.origin:
        return None
    return Path(package.origin).parent / "templates" / "vivado" / "ap_types"


if __name__ == "__main__":  # A project's Makefile asks.
    print(vendor_headers() or "none")
