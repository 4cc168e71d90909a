"""The whole core: the sequencer that starts each step, and the units wired together."""

from collections import defaultdict
from functools import reduce
from types import SimpleNamespace
from typing import Any

from amaranth import Cat, ClockDomain, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.array import walk_bits
from dse.backends.rtl.gateware.axi import drive_master, join, master_signature, share
from dse.backends.rtl.gateware.compute import ComputeUnit
from dse.backends.rtl.gateware.control import ControlRegisters, lite_signature
from dse.backends.rtl.gateware.library import Library, instantiate
from dse.backends.rtl.gateware.load import Fetcher, InputReader, ResidualReader, WeightReader
from dse.backends.rtl.gateware.loops import fields
from dse.backends.rtl.gateware.maps import MapMemory, probe_signature
from dse.backends.rtl.gateware.operand import OperandReader
from dse.backends.rtl.gateware.parts import descriptor_signature, flag, forward, register
from dse.backends.rtl.gateware.store import StoreUnit
from dse.compiler.program.descriptors import flattened, step_dtype, step_layout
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
        stops, takes = self.step.is_last | self.has_failed | self.error, Signal(name="takes")
        ends = is_idle & ~takes
        m.d.sync += [
            takes.eq(ends & ~stops),
            self.finishes.eq(ends & stops),
            self.start.eq(self.run | takes),
            self.busy.eq(self.run | self.busy & ~(ends & stops)),
            self.has_failed.eq(self.error | self.has_failed & ~self.run),
        ]
        offsets: Any = step_dtype(design).fields
        loads, clears = [], []
        for path, field in flattened(layout):
            held = Signal(field.bits, name="_".join(("held", *path)), reset_less=True)
            m.d.comb += reduce(getattr, path, self.step).eq(held)
            word, first = divmod(8 * offsets[".".join(path)][1], design.word_bits)
            last = first + field.bits
            loads.append(
                held.eq(Cat(words[word : word + last // design.word_bits + 1])[first:last])
            )
            if path[-1] in ("is_on", "is_last"):
                clears.append(held.eq(0))
        with m.If(takes):
            m.d.sync += loads
        with m.If(self.run):
            m.d.sync += clears
        with m.If(self.run):
            m.d.sync += self.next_address.eq(self.entry)
        with m.Elif(takes):
            m.d.sync += self.next_address.eq(
                self.next_address + design.step_words * design.word_bytes
            )
        return m


class AcceleratorCore(wiring.Component):
    """`step` pulses as each step starts. It and the probes are for a test bench."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        ports = {"aclk": In(1), "aresetn": In(1), "s_axi_control": Out(lite_signature())}
        for name in design.masters:
            writes = name in design.writing_masters
            ports[f"m_axi_{name}"] = Out(master_signature(design.word_bits, writes))
        if design.map_depth:
            ports["probe"] = Out(probe_signature(design)).array(design.tp)
        super().__init__(ports | {"irq": Out(1), "step": Out(1)})

    def elaborate(self, library: Library) -> Module:
        m, design = Module(), self.design
        m.domains.sync = sync = ClockDomain()
        m.d.comb += [sync.clk.eq(self.aclk), sync.rst.eq(~self.aresetn)]
        self._m, self._library = m, library
        # For each master and each port of the map memory: who reads through it, and when.
        self._readers: dict[Any, list[tuple[Any, Value | None]]] = defaultdict(list)
        self._masters = [getattr(self, f"m_axi_{name}") for name in design.masters]

        self._control = control = self._add("control", ControlRegisters)
        self._sequencer = sequencer = self._add("sequencer", Sequencer)
        self._maps: Any = self._add("map_memory", MapMemory) if design.map_depth else None
        fetcher = self._unit("fetcher", Fetcher, "constants")
        self._connect(fetcher, design.first_ports.output)
        compute = self._unit("compute", ComputeUnit, "compute")
        weights = [self._weight_loader(compute, port) for port in range(design.weight_ports)]
        if design.has("product"):
            weights.append(self._operand_loader(weights))
        loaders = [self._input_loader(compute, array) for array in range(design.tp)]
        stores = [self._store(compute, fetcher, array) for array in range(design.tp)]
        self._share_ports()
        for outer, inner in zip(self.probe, self._maps.probes, strict=True) if self._maps else ():
            forward(m, outer, inner)
        join(m, control.bus, self.s_axi_control)

        errors = Cat(drive_master(m, master, control.base) for master in self._masters)
        error = flag(m, "errors", errors).any()
        # A cycle in which the arrays are idle is blamed on the first of these that is busy.
        causes = {
            "compute_cycles": [compute],
            "input_stalls": loaders,
            "weight_stalls": weights,
            "store_stalls": stores,
            "program_stalls": [sequencer],
        }
        busy = Cat(Cat(unit.busy for unit in units).any() for units in causes.values())
        for index, name in enumerate(causes):
            m.d.comb += getattr(control.events, name).eq(busy[index] & ~busy[:index].any())
        m.d.comb += [
            sequencer.run.eq(control.start),
            sequencer.entry.eq(control.entry),
            sequencer.error.eq(error),
            sequencer.has_word.eq(fetcher.is_step),
            sequencer.index.eq(fetcher.write.index),
            sequencer.word.eq(fetcher.write.word),
            sequencer.units_busy.eq(busy[:-1].any() | fetcher.busy),
            fetcher.step_address.eq(sequencer.next_address),
            control.busy.eq(sequencer.busy),
            control.finishes.eq(sequencer.finishes),
            control.has_failed.eq(sequencer.has_failed),
            control.events.cycles.eq(sequencer.busy),
            control.events.steps.eq(sequencer.start),
            control.events.saturations.eq(Cat(store.saturates for store in stores).any()),
            control.events.bus_errors.eq(error),
            self.irq.eq(control.irq),
            self.step.eq(sequencer.start),
        ]
        return m

    def _add(self, kind: str, build: Any, index: int | str = "", **inputs: Any) -> Any:
        name = f"{kind}{index}"
        return instantiate(
            self._m, self._library, name, f"dse_{kind}", build, self.design, **inputs
        )

    def _unit(self, kind: str, build: Any, name: str, index: int | str = "") -> Any:
        """Add a unit that takes the descriptor `name` of each step."""
        descriptor = getattr(self._sequencer.step, name)
        if name in ("input", "store") and index:
            descriptor = _overlaid(descriptor, getattr(self._own_fields(int(index)), name))
        return self._add(kind, build, index, descriptor=descriptor, start=self._sequencer.start)

    def _own_fields(self, array: int) -> Any:
        step = self._sequencer.step
        return getattr(step, f"array{array}") if array else step

    def _weight_loader(self, compute: Any, port: int) -> Any:
        m, design = self._m, self.design
        unit = self._unit("weight_loader", WeightReader, "weights", port)
        m.d.comb += unit.address.eq(getattr(self._sequencer.step.weights.address, f"port{port}"))
        forward(m, compute.weights[port], unit.write)
        self._connect(unit, design.first_ports.weights + port)
        return unit

    def _operand_loader(self, weight_loaders: list[Any]) -> Any:
        m, design = self._m, self.design
        unit = self._unit("operand_loader", OperandReader, "operand")
        for port, loader in enumerate(weight_loaders):
            forward(m, loader.operand, unit.write)
            m.d.comb += loader.operand.rows.eq(unit.write.rows[port * len(loader.write.rows) :])
        self._connect(unit, design.first_ports.weights)
        return unit

    def _input_loader(self, compute: Any, array: int) -> Any:
        m, design, own = self._m, self.design, self._own_fields(array).compute
        unit = self._unit("input_loader", InputReader, "input", array)
        forward(m, compute.inputs[array], unit.write)
        for name in walk_bits(design):
            m.d.comb += getattr(compute, f"first_{name}")[array].eq(getattr(own, name).start)
        self._connect(unit, design.first_ports.input + array, array, "is_on_chip")
        return unit

    def _store(self, compute: Any, fetcher: Any, array: int) -> Any:
        m, design, port = self._m, self.design, self.design.first_ports.output + array
        unit = self._unit("store", StoreUnit, "store", array)
        forward(m, unit.constants, fetcher.write)
        m.d.comb += [
            unit.must_wait.eq(compute.stores_wait),
            unit.accumulators.eq(compute.store_accumulators[array]),
            compute.store_address[array].eq(Cat(unit.accumulator_address, unit.descriptor.half)),
        ]
        self._connect(unit, port, array, "is_on_chip")
        if design.has("residual"):
            reader = self._unit("residual_loader", ResidualReader, "store", array)
            m.d.comb += [
                unit.has_residual.eq(reader.words.valid),
                unit.residual.eq(reader.words.payload),
                reader.words.ready.eq(unit.takes_residual),
            ]
            self._connect(reader, port, array, "residual_is_on_chip")
        return unit

    def _connect(self, unit: Any, master: int, array: int = 0, choice: str = "") -> None:
        """Give a unit its master, and its array's port of the map memory when `choice` is set."""
        m, base = self._m, self._control.base[:32]
        ways: dict[tuple[str, int], Value | None] = {("master", master): None}
        if choice and self._maps:
            is_on_chip = getattr(unit.descriptor, choice)
            base = register(m, f"{unit.base.name}_held", Mux(is_on_chip, 0, base))
            ways = {("master", master): ~is_on_chip, ("maps", array): is_on_chip}
        m.d.comb += unit.base.eq(base)
        for (kind, index), is_chosen in ways.items():
            if "wdata" in unit.bus.signature.members:
                port = self._masters[index] if kind == "master" else self._maps.writes[index]
                join(m, unit.bus, port, is_chosen)
            else:
                self._readers[kind, index].append((unit.bus, is_chosen))

    def _share_ports(self) -> None:
        for (kind, index), readers in self._readers.items():
            port = self._masters[index] if kind == "master" else self._maps.reads[index]
            buses = share(self._m, self._library, f"{kind}{index}_arbiter", port, len(readers))
            for (bus, is_chosen), shared in zip(readers, buses, strict=True):
                join(self._m, bus, shared, is_chosen)


def _overlaid(descriptor: Any, own: Any) -> Any:
    """Return a descriptor in which an array's own fields replace those of the first array."""
    if isinstance(own, Signal):
        return own
    shared = fields(descriptor)
    replaced = {name: _overlaid(shared[name], field) for name, field in fields(own).items()}
    return SimpleNamespace(**shared | replaced)
