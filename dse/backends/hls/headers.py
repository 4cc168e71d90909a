"""Print the folder of hls4ml's copy of ap_int.h and hls_stream.h, or "none", for a Makefile."""

from importlib.util import find_spec
from pathlib import Path


def vendor_headers() -> Path | None:
    """Finding the package takes a millisecond; importing it takes seconds."""
    package = find_spec("hls4ml")
    if not package or not package.origin:
        return None
    return Path(package.origin).parent / "templates" / "vivado" / "ap_types"


if __name__ == "__main__":
    print(vendor_headers() or "none")
