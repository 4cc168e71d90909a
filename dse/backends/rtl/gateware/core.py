"""The whole core: the sequencer that starts each step, and the units wired together."""

from functools import reduce
from typing import Any

from amaranth import Cat, ClockDomain, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.axi import master_signature
from dse.backends.rtl.gateware.compute import ComputeUnit
from dse.backends.rtl.gateware.control import ControlRegisters, lite_signature
from dse.backends.rtl.gateware.load import Fetcher, InputReader, WeightReader
from dse.backends.rtl.gateware.parts import Library, descriptor_signature, forward, instantiate
from dse.backends.rtl.gateware.store import StoreUnit
from dse.compiler.program.descriptors import flattened, step_dtype, step_layout
from dse.compiler.program.registers import fingerprint
from dse.engines.core.hardware import CoreHardware

TOP = "dse_core"


class Sequencer(wiring.Component):
    """Starts a step when every unit is idle. A run opens with a step that only fetches."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        super().__init__(
            {
                "run": In(1),
                "entry": In(32),
                "busy": Out(1),
                "finishes": Out(1),
                "error": In(1),
                "has_failed": Out(1),
                "has_word": In(1),
                "index": In(10),
                "word": In(design.word_bits),
                "step": Out(descriptor_signature(step_layout(design))),
                "next_address": Out(32),
                "start": Out(1),
                "units_busy": In(1),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, design, layout = Module(), self.design, step_layout(self.design)
        words = [
            Signal(design.word_bits, name=f"next{n}", reset_less=True)
            for n in range(design.step_words)
        ]
        for index, word in enumerate(words):
            with m.If(self.has_word & (self.index == index)):
                m.d.sync += word.eq(self.word)
        # A program that could not be read must not run, so a bus error ends the run.
        is_idle = self.busy & ~self.start & ~self.units_busy
        stops, takes = self.step.is_last | self.has_failed | self.error, Signal()
        ends = is_idle & ~takes
        m.d.sync += [
            takes.eq(ends & ~stops),
            self.finishes.eq(ends & stops),
            self.start.eq(self.run | takes),
            self.busy.eq(self.run | self.busy & ~(ends & stops)),
            self.has_failed.eq(self.error | self.has_failed & ~self.run),
        ]
        offsets: Any = step_dtype(layout).fields
        for path, field in flattened(layout):
            held = Signal(field.bits, name="_".join(("held", *path)), reset_less=True)
            m.d.comb += reduce(getattr, path, self.step).eq(held)
            word, first = divmod(8 * offsets[".".join(path)][1], design.word_bits)
            with m.If(takes):
                m.d.sync += held.eq(Cat(words[word : word + 9])[first : first + field.bits])
            if path[-1] in ("is_on", "is_last"):
                with m.If(self.run):
                    m.d.sync += held.eq(0)
        with m.If(self.run):
            m.d.sync += self.next_address.eq(self.entry)
        with m.Elif(takes):
            m.d.sync += self.next_address.eq(
                self.next_address + design.step_words * design.word_bytes
            )
        return m


class AcceleratorCore(wiring.Component):
    """`step` pulses as each step starts, for a test bench or a logic analyser."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        ports = {"aclk": In(1), "aresetn": In(1), "s_axi_control": Out(lite_signature())}
        for name in design.masters:
            ports[f"m_axi_{name}"] = Out(master_signature(design.word_bits, name == "output"))
        super().__init__(ports | {"irq": Out(1), "step": Out(1)})

    def elaborate(self, library: Library) -> Module:
        m, design = Module(), self.design
        m.domains.sync = sync = ClockDomain()
        m.d.comb += [sync.clk.eq(self.aclk), sync.rst.eq(~self.aresetn)]

        def add(name: str, component: wiring.Component, kind: str = "") -> Any:
            return instantiate(m, library, name, f"dse_{kind or name}", component)

        control = add("control", ControlRegisters(fingerprint(design)))
        sequencer = add("sequencer", Sequencer(design))
        fetcher, loader = add("fetcher", Fetcher(design)), add("input_loader", InputReader(design))
        weights = [
            add(f"weight_loader{port}", WeightReader(design), "weight_loader")
            for port in range(design.weight_ports)
        ]
        compute, store = add("compute", ComputeUnit(design)), add("store", StoreUnit(design))
        step, masters = sequencer.step, [fetcher, loader, *weights, store]

        units = {"constants": [fetcher], "input": [loader], "weights": weights}
        for name, group in (units | {"compute": [compute], "store": [store]}).items():
            for unit in group:
                forward(m, unit.descriptor, getattr(step, name))
                m.d.comb += unit.start.eq(sequencer.start)
        m.d.comb += [master.base.eq(control.base) for master in masters]
        _expose(m, self.s_axi_control, control.bus)
        _expose(m, self.m_axi_input, loader.bus)
        _expose(m, self.m_axi_output, fetcher.bus)
        _expose(m, self.m_axi_output, store.bus, ("aw", "w", "b"))
        for port, unit in enumerate(weights):
            _expose(m, getattr(self, f"m_axi_weights{port}"), unit.bus)
            forward(m, compute.weights[port], unit.write)
            m.d.comb += unit.address.eq(getattr(step.weights.address, f"port{port}"))
        forward(m, compute.inputs, loader.write)
        forward(m, store.constants, fetcher.write)
        forward(m, fetcher.store, step.store)
        error = Cat(master.error for master in masters).any()
        m.d.comb += [
            sequencer.run.eq(control.start),
            sequencer.entry.eq(control.entry),
            sequencer.error.eq(error),
            sequencer.has_word.eq(fetcher.is_step),
            sequencer.index.eq(fetcher.write.index),
            sequencer.word.eq(fetcher.write.word),
            sequencer.units_busy.eq(Cat(unit.busy for unit in (compute, *masters)).any()),
            fetcher.step_address.eq(sequencer.next_address),
            fetcher.takes_residual.eq(store.takes_residual),
            store.has_residual.eq(fetcher.has_residual),
            store.residual.eq(fetcher.residual),
            store.accumulators.eq(compute.store_accumulators),
            compute.store_address.eq(store.sum_address),
            compute.store_half.eq(step.store.half),
            control.busy.eq(sequencer.busy),
            control.finishes.eq(sequencer.finishes),
            control.has_failed.eq(sequencer.has_failed),
            control.events.cycles.eq(sequencer.busy),
            control.events.steps.eq(sequencer.start),
            control.events.saturations.eq(store.saturates),
            control.events.bus_errors.eq(error),
            self.irq.eq(control.irq),
            self.step.eq(sequencer.start),
        ]
        # A cycle in which the array is idle is blamed on the first of these that is busy.
        causes = {
            "compute_cycles": compute.busy,
            "input_stalls": loader.busy,
            "weight_stalls": Cat(unit.busy for unit in weights).any(),
            "store_stalls": store.busy,
            "program_stalls": sequencer.busy,
        }
        for index, (name, is_busy) in enumerate(causes.items()):
            is_first = ~Cat(list(causes.values())[:index]).any()
            m.d.comb += getattr(control.events, name).eq(is_busy & is_first)
        return m


def _expose(m: Module, outer: Any, inner: Any, channels: tuple[str, ...] = ("",)) -> None:
    """Bring a unit's bus, or some of its channels, out to the core's ports."""
    for name, member in inner.signature.members.items():
        if name.startswith(channels):
            pair = getattr(outer, name), getattr(inner, name)
            sink, source = pair if member.flow is Out else pair[::-1]
            m.d.comb += sink.eq(source)
