"""Darknet cfg files, as pjreddie's and AlexeyAB's Darknet read them."""

from collections.abc import Sequence
from pathlib import Path

from dse.files.errors import InputError
from dse.graph import Graph, Op, Shape
from dse.importers.cutting import check_names, cut
from dse.importers.darknet.layers import convert
from dse.importers.darknet.network import Network
from dse.importers.darknet.sections import read_sections
from dse.importers.darknet.weights import WeightsFile
from dse.importers.place import located


def read(path: Path, input_shape: Shape | None = None, outputs: Sequence[str] = ()) -> Graph:
    sections = read_sections(path)
    if not sections or sections[0].kind not in ("net", "network"):
        raise InputError(f"{path}: a Darknet cfg starts with a [net] section. Check the file.")
    net, *body = sections
    weights = WeightsFile(path.with_suffix(".weights"))
    with located(f"{path}: line {net.line}: [{net.kind}]"):
        shape = input_shape or Shape(*map(net.size, ("channels", "height", "width")))
        network = Network(sections, shape, weights)
    for section in body:
        with located(f"{path}: line {section.line}: [{section.kind}]"):
            network.results.append(convert(network, section))
        if outputs and all(name in network.builder.layers for name in outputs):
            return cut(network.builder.finish(path.stem), outputs)
    with located(path):
        check_names(outputs, network.builder.layers)
    weights.check_size()
    heads = [layer for layer in network.results if layer.op is Op.DETECT]
    return network.builder.finish(path.stem, heads or [network.last])
