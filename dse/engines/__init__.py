"""Accelerator architectures. Each is a subclass of `Design`, imported only when it is needed."""

from importlib import import_module

from dse.engines.design import Design, LayerMapping, Space

ENGINES = {
    "tiled": "dse.engines.tiled:TiledDesign",
    "winograd": "dse.engines.winograd:WinogradDesign",
    "cai": "dse.engines.published.cai:CaiDesign",
    "stream": "dse.engines.stream:StreamDesign",
    "kpu": "dse.engines.kpu:KpuDesign",
}


def engine_class(name: str) -> type[Design]:
    module, _, attribute = ENGINES[name].partition(":")
    design_class: type[Design] = getattr(import_module(module), attribute)
    return design_class


__all__ = ["ENGINES", "Design", "LayerMapping", "Space", "engine_class"]
