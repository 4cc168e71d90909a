"""Write the gateware as Verilog-2001, with a file for each module.

Amaranth's own back end goes through a netlist of single bits and then through Yosys, which takes
seconds and loses the statements' form. This one prints the statements as they stand. It knows only
what the gateware uses, and the tests prove it equivalent to Amaranth's.
"""

import sys
from inspect import cleandoc

from amaranth.lib import wiring

from dse.backends.rtl.gateware.core import TOP, AcceleratorCore
from dse.backends.rtl.gateware.library import Library, Part
from dse.backends.rtl.verilog.modules import module_text
from dse.engines.core.hardware import CoreHardware


def verilog_files(design: CoreHardware) -> dict[str, str]:
    """Return each module's text, by its file's name."""
    library = {TOP: Part(TOP, AcceleratorCore(design))}
    return {f"{kind}.v": text for kind, text in module_texts(library).items()}


def module_texts(library: Library) -> dict[str, str]:
    """Write the library's parts, and add to it and write those that they instantiate."""
    texts: dict[str, str] = {}
    while waiting := [part for kind, part in library.items() if kind not in texts]:
        texts |= {x.kind: _heading(x.component) + module_text(x, library) for x in waiting}
    return texts


def _heading(component: wiring.Component) -> str:
    """Say what the module is, and where its source lies."""
    source = sys.modules[type(component).__module__]
    paragraphs = filter(None, [source.__doc__, vars(type(component)).get("__doc__")])
    text = "\n\n".join([*map(cleandoc, paragraphs), f"Written by dse from {source.__name__}."])
    return "".join(f"// {line}".rstrip() + "\n" for line in text.splitlines())
