"""The accelerator of Cai et al., Electronics 10(23) 2889, 2021. It is simulated, not emitted."""

from dse.engines.winograd.cai.design import CaiDesign

__all__ = ["CaiDesign"]
