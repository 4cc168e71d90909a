"""Find, explain and emit the FPGA accelerator for a network and a board.

The names in `__init__.pyi` are the public API. Each loads on first use, so that a command pays only
for the libraries that it needs.
"""

import inspect

import lazy_loader

from dse.files.arguments import checked

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# The arguments of these are not checked. An engine calls them in its inner loops, and a mistake
# there is reported with the line of the engine's own file.
_ENGINE_PARTS = (
    "accumulators",
    "axi_master",
    "call_ms",
    "control",
    "host_work",
    "mac_array",
    "marked",
)


def __getattr__(name: str) -> object:
    found = _load(name)
    is_checked = inspect.isfunction(found) and name not in _ENGINE_PARTS
    globals()[name] = checked(found) if is_checked else found
    return globals()[name]
