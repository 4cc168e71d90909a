"""Tiled designs as others have built them. They can be simulated, but dse does not emit them."""

from dse.engines.published.tiled.engine import PublishedDesign

__all__ = ["PublishedDesign"]
