"""The Kendryte K210's fixed-function accelerator, with a core for the layers it cannot take."""

from dse.engines.kpu.engine import KpuDesign

__all__ = ["KpuDesign"]
