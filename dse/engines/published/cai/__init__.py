"""The accelerator of Cai et al., Electronics 10(23) 2889, 2021. It is simulated, not emitted."""

from dse.engines.published.cai.engine import CaiDesign

__all__ = ["CaiDesign"]
