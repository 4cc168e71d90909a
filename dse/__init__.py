"""Find, explain and emit the FPGA accelerator for a network and a board.

The names below are the public API. Each loads on first use, so that a command pays only for the
libraries that it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
