"""The tiled engine: a Tn x Tm array of multipliers between ping-pong buffers."""

from dse.engines.tiled.engine import TiledDesign

__all__ = ["TiledDesign"]
