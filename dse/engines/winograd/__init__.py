"""The Winograd engine: the tiled engine, with transforms before and after its array."""

from dse.engines.winograd.engine import WinogradDesign

__all__ = ["WinogradDesign"]
