"""What differs between AMD's tools: the spelling of pragmas, and where their headers are."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from dse.backends.hls import Tool

_VIVADO_MEMORIES = {"bram": "RAM_{}_BRAM", "lutram": "RAM_{}_LUTRAM", "uram": "XPM_MEMORY uram"}


@dataclass(frozen=True)
class Pragmas:
    tool: Tool

    def bind_storage(self, variable: str, storage: str, ports: str = "S2P") -> str:
        if self.tool == "vivado":
            core = _VIVADO_MEMORIES[storage].format(ports)
            return f"#pragma HLS RESOURCE variable={variable} core={core}"
        return (
            f"#pragma HLS BIND_STORAGE variable={variable} type=RAM_{ports} impl={storage.upper()}"
        )

    def bind_dsp(self, variable: str) -> str:
        if self.tool == "vivado":
            return f"#pragma HLS RESOURCE variable={variable} core=DSP48"
        return f"#pragma HLS BIND_OP variable={variable} op=mul impl=dsp"

    def bind_luts(self, variable: str) -> str:
        if self.tool == "vivado":
            return f"#pragma HLS RESOURCE variable={variable} core=Mul_LUT"
        return f"#pragma HLS BIND_OP variable={variable} op=mul impl=fabric"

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
