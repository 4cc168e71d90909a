"""AXI4 masters: spans of adjacent words cut into bursts, and the channels that carry them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.loops import Nest
from dse.backends.rtl.gateware.parts import Library, fifo, flag, register
from dse.engines.core.hardware import BURST_WORDS

_INCREMENTING = 0b01
# Bufferable and modifiable, so that an interconnect may widen or join the bursts.
_CACHE = 0b0011
_BURST_BITS = BURST_WORDS.bit_length() - 1
_WRITES_IN_FLIGHT = 32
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


class Bursts:
    """Drives an address channel, with a burst every second cycle.

    The caller drives a span's `valid`, `address` and `words`, and may lower `is_allowed`. `base` is
    where the memory image starts, on a page.
    """

    def __init__(self, m: Module, bus: Any, prefix: str, base: Value, count_bits: int) -> None:
        def port(name: str) -> Signal:
            return getattr(bus, prefix + name)

        def state(name: str, bits: int) -> Signal:
            return Signal(bits, name=f"{prefix}_{name}", reset_less=True)

        size = (len(bus.rdata) // 8).bit_length() - 1
        self.valid, self.ready = Signal(name=f"{prefix}_span"), Signal(name=f"{prefix}_takes_span")
        self.address = Signal(32, name=f"{prefix}_span_address")
        self.words = Signal(count_bits, name=f"{prefix}_span_words")
        self.is_allowed = Signal(name=f"{prefix}_is_allowed", init=1)
        # A burst of `length + 1` words goes out.
        self.issues, self.length = Signal(name=f"{prefix}_issues"), state("length", _BURST_BITS)

        word, beyond = state("word", 32 - size), state("beyond", max(count_bits, _BURST_BITS + 1))
        is_final, address = state("is_final", 1), state("address", 32)
        measures, offers = Signal(name=f"{prefix}_measures"), Signal(name=f"{prefix}_offers")
        room = ~word[:_BURST_BITS]
        fits = ~beyond[_BURST_BITS:].any() & (beyond[:_BURST_BITS] <= room)
        m.d.comb += [
            self.issues.eq(offers & self.is_allowed & (port("ready") | ~port("valid"))),
            self.ready.eq(~(measures | offers) | self.issues & is_final),
            port("addr").eq(Cat(address, base[32:])),
            port("size").eq(size),
            port("burst").eq(_INCREMENTING),
            port("cache").eq(_CACHE),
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
                word.eq((word[_BURST_BITS:] + 1) << _BURST_BITS),
                beyond.eq(beyond + (~self.length | -BURST_WORDS)),
                offers.eq(0),
                measures.eq(~is_final),
            ]
        with m.If(self.valid & self.ready):
            m.d.sync += [word.eq(self.address[size:]), beyond.eq(self.words - 1), measures.eq(1)]
        self.is_busy = measures | offers


def block_spans(m: Module, name: str, block: Any, start: Value, taken: Value) -> tuple[Nest, Value]:
    """Return the loops over a block's spans, and the address of each."""
    advance = Signal(name=f"{name}_advance")
    nest = Nest(m, name, block.last, start, advance)
    m.d.comb += advance.eq(taken | ~nest.valid)
    return nest, nest.walk(f"{name}_address", block.address)


def request_block(m: Module, bursts: Bursts, block: Any, start: Value) -> Nest:
    nest, address = block_spans(m, "spans", block, start, bursts.ready)
    m.d.comb += [
        bursts.valid.eq(nest.valid),
        bursts.address.eq(address),
        bursts.words.eq(block.words),
    ]
    return nest


def receive(m: Module, bus: Any, error: Signal) -> tuple[Signal, Signal]:
    """Return whether a word has come, and the word. A read is only asked for if it has room."""
    m.d.comb += bus.rready.eq(1)
    m.d.sync += error.eq(bus.rvalid & bus.rresp[1])
    return flag(m, "has_word", bus.rvalid), register(m, "word", bus.rdata)


def send(m: Module, library: Library, bus: Any, bursts: Bursts, words: Any) -> Value:
    """Write a stream of words in these bursts. Return whether any lacks its response."""
    lengths = fifo(m, library, "lengths", _WRITES_IN_FLIGHT, bursts.issues, bursts.length)
    beat, unanswered = Signal(_BURST_BITS), Signal(range(_WRITES_IN_FLIGHT + 1))
    moves = Signal()
    is_last, is_free = beat == lengths.payload, bus.wready | ~bus.wvalid
    answered = flag(m, "answered", bus.bvalid)
    m.d.comb += [
        bursts.is_allowed.eq(~unanswered[-1]),
        moves.eq(words.valid & lengths.valid & is_free),
        words.ready.eq(moves),
        lengths.ready.eq(moves & is_last),
        bus.wstrb.eq(-1),
        bus.bready.eq(1),
    ]
    m.d.sync += unanswered.eq(unanswered + bursts.issues - answered)
    with m.If(is_free):
        m.d.sync += [bus.wvalid.eq(moves), bus.wlast.eq(is_last)]
        data = register(m, "write_data", words.payload)
    m.d.comb += bus.wdata.eq(data)
    with m.If(moves):
        m.d.sync += beat.eq(Mux(is_last, 0, beat + 1))
    return unanswered.any()
