"""The Verilog writer against Amaranth's own back end, by Yosys and ABC's proof of equivalence."""

import operator
import random
import subprocess

import pytest
from amaranth.back import rtlil
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal
from amaranth.hdl._ir import PortDirection
from amaranth.lib import wiring

from dse.backends.rtl.gateware.core import TOP, AcceleratorCore
from dse.backends.rtl.gateware.library import Part
from dse.backends.rtl.gateware.parts import Ram, Rom
from dse.backends.rtl.verilog import module_texts

from .conftest import design_named

# Each instance's pins become ports of its parent, so that every module is proved on its own.
SIDE = """{read}
hierarchy -top {kind}
proc
memory_collect
memory_map
expose -evert t:dse_*
splitnets -ports
setundef -undriven -init -zero
opt -nodffe -nosdff
wreduce
{change}
dffunmap
techmap
opt_expr
aigmap
write_blif -top {kind} {side}.blif
design -reset
"""


def differing(folder, library, texts, kinds, change=""):
    """Return those of the modules that are not proved to behave as Amaranth's RTLIL does."""
    for kind, text in texts.items():
        (folder / f"{kind}.v").write_text(text)
    found = []
    for kind in kinds:
        directions = PortDirection.Output, PortDirection.Input
        ports = [(pin.name, pin.signal, directions[pin.is_input]) for pin in library[kind].pins]
        text = rtlil.convert(library[kind].component, kind, library, ports=ports, emit_src=False)
        (folder / "theirs.il").write_text(text)
        parts = [f"read_verilog -lib {x}.v\n" for x in texts if f"  {x} " in texts[kind]]
        reads = {"theirs": "read_rtlil theirs.il", "ours": f"read_verilog {kind}.v"}
        script = [
            SIDE.format(read="".join(parts) + read, kind=kind, side=side, change=change)
            for side, read in reads.items()
        ]
        (folder / "script.ys").write_text("".join(script))
        subprocess.run(["yosys", "-qq", "script.ys"], cwd=folder, check=True)
        command = ["yosys-abc", "-q", "dsec -T 60 theirs.blif ours.blif"]
        proof = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
        if "Networks are equivalent" not in proof:
            found.append(kind)
    return found


class Tangle(wiring.Component):
    """Random expressions of every operator and mix of shapes, assigned in every way."""

    def __init__(self, seed):
        self.seed, draw = seed, random.Random(seed)
        ports = {
            f"{name}{n}": flow(Shape(draw.randint(1, most), bool(n % 2)))
            for name, flow, count, most in (("x", wiring.In, 4, 4), ("y", wiring.Out, 60, 9))
            for n in range(count)
        }
        super().__init__(ports)

    def elaborate(self, library):
        m, draw = Module(), random.Random(self.seed)
        inputs = [self.x0, self.x1, self.x2, self.x3, Signal(0), Signal(3, init=5, name="idle")]

        def bits(x):
            start = draw.randint(0, len(x))
            return x[start : draw.randint(start, len(x))]

        def value(depth=3):
            if not depth:
                return draw.choice([*inputs, *inputs[:4], Const(draw.randint(-5, 5))])
            a, b = value(depth - 1), value(draw.randrange(depth))
            names = "add", "sub", "mul", "and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge"
            choices = [getattr(operator, name)(a, b) for name in names]
            choices += [-a, ~a, ~a, a.any(), a.all(), a.bool(), a.as_unsigned(), bits(a), bits(a)]
            choices += [a << b[:2], a >> b[:2], a.replicate(2), Cat(a, b), Cat(1, a).as_signed()]
            return draw.choice([*choices, Mux(value(0), a, b), Mux(b, value(0), a)])

        for n in range(0, 60, 2):
            first, second = getattr(self, f"y{n}"), getattr(self, f"y{n + 1}")
            domain = draw.choice(["comb", "sync"])
            m.d[domain] += [first.eq(value()), second.eq(value())]
            if n % 6 == 0:
                with m.If(value(1).as_unsigned()), m.If(self.x0):
                    m.d[domain] += Cat(first, second).eq(value())
                with m.If(self.x2[0]), m.If(self.x0[0]):
                    m.d[domain] += second.eq(value())
                with m.Elif(self.x1[0]):
                    m.d[domain] += bits(first).eq(value())
                with m.Else(), m.Switch(Cat(self.x1, self.x3)[:2]):
                    with m.Case(0, 3):
                        m.d[domain] += first.eq(value())
                    with m.Case("1-"):
                        m.d[domain] += second.eq(value())
                    with m.Default():
                        m.d[domain] += second[:1].eq(value())
        return m


@pytest.mark.needs("yosys", "yosys-abc")
def test_every_operator_statement_and_memory_is_equivalent_and_a_changed_one_is_not(tmp_path):
    components = {f"tangle{seed}": Tangle(seed) for seed in range(2)}
    components |= {"ram": Ram(2, 3, False), "rom": Rom([5, 1, 7, 2], 3)}
    library = {kind: Part(kind, component) for kind, component in components.items()}
    texts = module_texts(library)
    assert differing(tmp_path, library, texts, components) == []
    unsigned = {"tangle0": texts["tangle0"].replace("$signed", "$unsigned")}
    assert differing(tmp_path, library, unsigned, unsigned) == ["tangle0"]


@pytest.mark.slow
@pytest.mark.needs("yosys", "yosys-abc")
@pytest.mark.parametrize("name", ["arrays", "f2", "f4", "tiled"])
def test_each_module_of_a_core_is_equivalent(tmp_path, name):
    library = {TOP: Part(TOP, AcceleratorCore(design_named(name)))}
    texts = module_texts(library)
    kinds = [kind for kind, part in library.items() if not isinstance(part.component, Ram | Rom)]
    # A proof cannot see through a wide multiplier, so an adder of the same operands stands in.
    assert differing(tmp_path, library, texts, kinds, "chtype -map $mul $add") == []


def test_a_signal_with_two_drivers_is_refused():
    class Clash(wiring.Component):
        x: wiring.In(1)

        def elaborate(self, library):
            m = Module()
            m.d.comb += self.x.eq(0)
            return m

    with pytest.raises(ValueError, match="x is driven both as input and as logic"):
        module_texts({"clash": Part("clash", Clash())})
