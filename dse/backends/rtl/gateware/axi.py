"""AXI4 masters: spans of adjacent words cut into bursts, and the channels that carry them."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.library import Library, instantiate
from dse.backends.rtl.gateware.loops import Nest
from dse.backends.rtl.gateware.parts import fifo, flag, register
from dse.engines.core.hardware import BURST_WORDS, BURSTS_IN_FLIGHT

_INCREMENTING = 0b01
# Bufferable and modifiable, so that an interconnect may widen or join the bursts.
_CACHE = 0b0011
BURST_BITS = BURST_WORDS.bit_length() - 1
PAGE_BITS = 12


def master_signature(bits: int, writes: bool = False) -> wiring.Signature:
    members = _address_channel("ar") | {
        "rid": In(1),
        "rdata": In(bits),
        "rresp": In(2),
        "rlast": In(1),
        "rvalid": In(1),
        "rready": Out(1),
    }
    if writes:
        members |= _address_channel("aw") | {
            "wdata": Out(bits),
            "wstrb": Out(bits // 8),
            "wlast": Out(1),
            "wvalid": Out(1),
            "wready": In(1),
            "bid": In(1),
            "bresp": In(2),
            "bvalid": In(1),
            "bready": Out(1),
        }
    return wiring.Signature(members)


def _address_channel(prefix: str) -> dict[str, Any]:
    widths = {"id": 1, "addr": 64, "len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3}
    members = {name: Out(bits) for name, bits in widths.items()} | {"valid": Out(1), "ready": In(1)}
    return {prefix + name: member for name, member in members.items()}


def read_bus(bits: int) -> wiring.Signature:
    """A unit's own side of a port. It takes every word that it asked for, and at once."""
    members = _request("ar") | {"rvalid": In(1), "rdata": In(bits), "rlast": In(1)}
    return wiring.Signature(members)


def write_bus(bits: int) -> wiring.Signature:
    members = {"wvalid": Out(1), "wdata": Out(bits), "wlast": Out(1), "wready": In(1)}
    return wiring.Signature(_request("aw") | members | {"bvalid": In(1)})


def _request(prefix: str) -> dict[str, Any]:
    members = {"addr": Out(32), "len": Out(BURST_BITS), "valid": Out(1), "ready": In(1)}
    return {prefix + name: member for name, member in members.items()}


def join(m: Module, unit: Any, port: Any, is_chosen: Value | None = None) -> None:
    """Wire a unit's bus to a port. One that has two ports says when each is chosen."""
    for name, member in unit.signature.members.items():
        inner, outer = getattr(unit, name), getattr(port, name)
        if member.flow is Out:
            is_gated = is_chosen is not None and name.endswith("valid")
            m.d.comb += outer.eq(inner & is_chosen if is_gated else inner)
            continue
        with m.If(1 if is_chosen is None else is_chosen):
            m.d.comb += inner.eq(outer)


def drive_master(m: Module, master: Any, base: Value) -> Value:
    """Set the pins that no unit drives. Return whether a response is an error."""
    size, errors = (len(master.rdata) // 8).bit_length() - 1, [master.rvalid & master.rresp[1]]
    m.d.comb += master.rready.eq(1)
    if writes := "wdata" in master.signature.members:
        m.d.comb += [master.wstrb.eq(-1), master.bready.eq(1)]
        errors.append(master.bvalid & master.bresp[1])
    for prefix in ("ar", "aw")[: 1 + writes]:
        m.d.comb += getattr(master, f"{prefix}addr")[32:].eq(base[32:])
        for name, value in {"size": size, "burst": _INCREMENTING, "cache": _CACHE}.items():
            m.d.comb += getattr(master, prefix + name).eq(value)
    return Cat(errors).any()


class ReadArbiter(wiring.Component):
    """Several units take turns on one port, a burst at a time. Answers come in order."""

    def __init__(self, units: int, bits: int) -> None:
        super().__init__({"units": In(read_bus(bits)).array(units), "port": Out(read_bus(bits))})

    def elaborate(self, library: Library) -> Module:
        m, port, units = Module(), self.port, self.units
        # One-hot: who was served last, and whose request goes out next.
        last = Signal(len(units), init=1)
        granted = Signal(len(units))
        has_grant = Signal()
        in_flight = Signal(range(BURSTS_IN_FLIGHT + 1))
        takes = has_grant & (port.arready | ~port.arvalid)
        with m.If(~has_grant & ~in_flight[-1]):
            m.d.sync += has_grant.eq(Cat(unit.arvalid for unit in units).any())
            for before in range(len(units)):
                for index in ((before - skip) % len(units) for skip in range(len(units))):
                    with m.If(last[before] & units[index].arvalid):
                        m.d.sync += granted.eq(1 << index)
        with m.If(port.arready):
            m.d.sync += port.arvalid.eq(0)
        with m.If(takes):
            m.d.sync += [port.arvalid.eq(1), last.eq(granted), has_grant.eq(0), granted.eq(0)]
            requests = [Cat(unit.araddr, unit.arlen) for unit in units]
            chosen = reduce(or_, (Mux(bit, x, 0) for bit, x in zip(granted, requests, strict=True)))
            request = register(m, "request", chosen)
        owners = fifo(m, library, "owners", BURSTS_IN_FLIGHT, takes, granted)
        m.d.comb += [
            Cat(port.araddr, port.arlen).eq(request),
            owners.ready.eq(port.rvalid & port.rlast),
        ]
        m.d.sync += in_flight.eq(in_flight + takes - flag(m, "answered", owners.ready))
        for unit, is_granted, is_owner in zip(units, granted, owners.payload, strict=True):
            m.d.comb += [
                unit.arready.eq(is_granted & (port.arready | ~port.arvalid)),
                unit.rvalid.eq(port.rvalid & is_owner),
                unit.rdata.eq(port.rdata),
            ]
        return m


def share(m: Module, library: Library, name: str, port: Any, count: int) -> list[Any]:
    """Return that many read buses, which all lead to the port."""
    if count == 1:
        return [port]
    bits = len(port.rdata)
    arbiter = instantiate(m, library, name, f"dse_arbiter_{count}", ReadArbiter, count, bits)
    join(m, arbiter.port, port)
    return list(arbiter.units)


class Bursts:
    """Drives an address channel, with a burst every second cycle.

    The caller drives a span's `valid`, `address` and `words`, and may lower `is_allowed`. `base` is
    where the memory starts, on a page.
    """

    def __init__(self, m: Module, bus: Any, prefix: str, base: Value, count_bits: int) -> None:
        def port(name: str) -> Signal:
            return getattr(bus, prefix + name)

        def state(name: str, bits: int) -> Signal:
            return Signal(bits, name=f"{prefix}_{name}", reset_less=True)

        size = (len(bus.rdata if prefix == "ar" else bus.wdata) // 8).bit_length() - 1
        self.valid, self.ready = Signal(name=f"{prefix}_span"), Signal(name=f"{prefix}_takes_span")
        self.address = Signal(32, name=f"{prefix}_span_address")
        self.words = Signal(count_bits, name=f"{prefix}_span_words")
        self.is_allowed = Signal(name=f"{prefix}_is_allowed", init=1)
        # A burst of `length + 1` words goes out.
        self.issues, self.length = Signal(name=f"{prefix}_issues"), state("length", BURST_BITS)

        word, beyond = state("word", 32 - size), state("beyond", max(count_bits, BURST_BITS + 1))
        is_final, address = state("is_final", 1), state("address", 32)
        measures, offers = Signal(name=f"{prefix}_measures"), Signal(name=f"{prefix}_offers")
        room = ~word[:BURST_BITS]
        fits = ~beyond[BURST_BITS:].any() & (beyond[:BURST_BITS] <= room)
        m.d.comb += [
            self.issues.eq(offers & self.is_allowed & (port("ready") | ~port("valid"))),
            self.ready.eq(~(measures | offers) | self.issues & is_final),
            port("addr").eq(address),
        ]
        with m.If(port("ready")):
            m.d.sync += port("valid").eq(0)
        with m.If(measures):
            m.d.sync += [is_final.eq(fits), self.length.eq(Mux(fits, beyond, room))]
            m.d.sync += [measures.eq(0), offers.eq(1)]
        with m.If(self.issues):
            offset = (word << size)[:32]
            m.d.sync += [
                address.eq(Cat(offset[:PAGE_BITS], offset[PAGE_BITS:] + base[PAGE_BITS:32])),
                port("len").eq(self.length),
                port("valid").eq(1),
                word.eq((word[BURST_BITS:] + 1) << BURST_BITS),
                beyond.eq(beyond + (~self.length | -BURST_WORDS)),
                offers.eq(0),
                measures.eq(~is_final),
            ]
        with m.If(self.valid & self.ready):
            m.d.sync += [word.eq(self.address[size:]), beyond.eq(self.words - 1), measures.eq(1)]
        self.is_busy = measures | offers


def request_block(m: Module, bursts: Bursts, block: Any, addresses: Any, start: Value) -> Nest:
    """Ask for a block's spans, at the addresses of a walk. Return the loops over them."""
    advance = Signal(name="spans_advance")
    nest = Nest(m, "spans", block.last, start, advance)
    m.d.comb += [
        advance.eq(bursts.ready | ~nest.valid),
        bursts.valid.eq(nest.valid),
        bursts.address.eq(nest.walk("spans_address", addresses)),
        bursts.words.eq(block.words),
    ]
    return nest


def receive(m: Module, bus: Any) -> tuple[Signal, Signal]:
    """Return whether a word has come, and the word. A read is only asked for if it has room."""
    return flag(m, "has_word", bus.rvalid), register(m, "word", bus.rdata)


def send(m: Module, library: Library, bus: Any, bursts: Bursts, words: Any) -> Value:
    """Write a stream of words in these bursts. Return whether any lacks its response."""
    lengths = fifo(m, library, "lengths", BURSTS_IN_FLIGHT, bursts.issues, bursts.length)
    beat = Signal(BURST_BITS)
    unanswered = Signal(range(BURSTS_IN_FLIGHT + 1))
    moves = Signal()
    is_last, is_free = beat == lengths.payload, bus.wready | ~bus.wvalid
    answered = flag(m, "answered", bus.bvalid)
    m.d.comb += [
        bursts.is_allowed.eq(~unanswered[-1]),
        moves.eq(words.valid & lengths.valid & is_free),
        words.ready.eq(moves),
        lengths.ready.eq(moves & is_last),
    ]
    m.d.sync += unanswered.eq(unanswered + bursts.issues - answered)
    with m.If(is_free):
        m.d.sync += [bus.wvalid.eq(moves), bus.wlast.eq(is_last)]
        data = register(m, "write_data", words.payload)
    m.d.comb += bus.wdata.eq(data)
    with m.If(moves):
        m.d.sync += beat.eq(Mux(is_last, 0, beat + 1))
    return unanswered.any()
