"""The registers that a host sees over AXI4-Lite, with the interrupt and the counters."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.axi import PAGE_BITS
from dse.backends.rtl.gateware.library import Library
from dse.backends.rtl.gateware.parts import choose, register
from dse.compiler.program.registers import COUNTERS, REGISTERS, Status, fingerprint
from dse.engines.core.hardware import CoreHardware

_ADDRESS_BITS = 12


def lite_signature() -> wiring.Signature:
    """Of the slave."""
    inputs = {
        "awaddr": _ADDRESS_BITS,
        "awprot": 3,
        "awvalid": 1,
        "wdata": 32,
        "wstrb": 4,
        "wvalid": 1,
        "bready": 1,
        "araddr": _ADDRESS_BITS,
        "arprot": 3,
        "arvalid": 1,
        "rready": 1,
    }
    outputs = {
        "awready": 1,
        "wready": 1,
        "bresp": 2,
        "bvalid": 1,
        "arready": 1,
        "rdata": 32,
        "rresp": 2,
        "rvalid": 1,
    }
    return wiring.Signature(
        {name: In(bits) for name, bits in inputs.items()}
        | {name: Out(bits) for name, bits in outputs.items()}
    )


class ControlRegisters(wiring.Component):
    def __init__(self, design: CoreHardware) -> None:
        self.fingerprint = fingerprint(design)
        super().__init__(
            {
                "bus": Out(lite_signature()),
                "irq": Out(1),
                "start": Out(1),
                "base": Out(64),
                "entry": Out(32),
                "busy": In(1),
                "finishes": In(1),
                "has_failed": In(1),
                # Each counts the cycles in which it is high.
                "events": In(wiring.Signature({name: Out(1) for name in COUNTERS})),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, bus = Module(), self.bus
        is_done = Signal()
        interrupts = Signal()
        base_low = Signal(32)
        base_high = Signal(32)
        m.d.comb += self.base.eq(Cat(Const(0, PAGE_BITS), base_low[PAGE_BITS:], base_high))

        writes = Signal()
        m.d.sync += writes.eq(bus.awvalid & bus.wvalid & ~writes & ~bus.bvalid)
        m.d.sync += bus.bvalid.eq(writes | bus.bvalid & ~bus.bready)
        m.d.comb += [bus.awready.eq(writes), bus.wready.eq(writes)]

        def is_written(name: str) -> Value:
            return writes & (bus.awaddr[2:] == REGISTERS[name] // 4)

        for name, word in {"base": base_low, "base_high": base_high, "entry": self.entry}.items():
            for byte, is_chosen in enumerate(bus.wstrb):
                with m.If(is_written(name) & is_chosen & ~self.busy):
                    m.d.sync += word.word_select(byte, 8).eq(bus.wdata.word_select(byte, 8))
        with m.If(is_written("interrupt_enable") & bus.wstrb[0]):
            m.d.sync += interrupts.eq(bus.wdata[0])
        clears = is_written("status") & bus.wstrb[0] & (bus.wdata & Status.DONE).any()
        m.d.sync += [
            self.start.eq(is_written("start") & bus.wstrb[0] & bus.wdata[0] & ~self.busy),
            is_done.eq(self.finishes | is_done & ~clears & ~self.start),
            self.irq.eq(is_done & interrupts),
        ]

        values = {
            "start": Const(0, 32),
            "status": Cat(self.busy, is_done, self.has_failed),
            "interrupt_enable": interrupts,
            "fingerprint": Const(self.fingerprint, 32),
            "base": self.base[:32],
            "base_high": base_high,
            "entry": self.entry,
        }
        for name in COUNTERS:
            count = values[name] = Signal(32, name=name)
            happened = register(m, f"{name}_event", getattr(self.events, name))
            with m.If(self.start | happened):
                m.d.sync += count.eq(Mux(self.start, 0, count + 1))
        m.d.sync += bus.arready.eq(bus.arvalid & ~bus.arready & ~bus.rvalid)
        m.d.sync += bus.rvalid.eq(bus.arready | bus.rvalid & ~bus.rready)
        with m.If(bus.arready):
            choices = [*(values[name] for name in REGISTERS), Const(0)]
            data = choose(m, "read_data", bus.araddr[2:], choices)
        m.d.comb += bus.rdata.eq(data)
        return m
