"""Each pipelined loop's longest loop-carried chain, from clang's IR.

At II=1, all the logic from one loop-carried variable to the next on a cycle must fit one clock, and
so must the exit test. Logic that feeds no cycle can be pipelined, and is not counted.
"""

import re
import shutil
import subprocess
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

# What Vitis HLS 2024.2 assumes on an XC7Z020-1, in ns, from the schedule reports of
# github.com/zhren711/fastvit_hls. Widths between those listed are interpolated.
ADD_BITS, ADD_NS = (8, 32, 64), (1.92, 2.55, 3.52)
SELECT_NS, LOGIC_NS, WRITE_NS, READ_NS = 0.73, 0.98, 1.59, 3.25
# Not in that table: a multiplier, divider or float operator is taken to fill a 7 ns clock.
SLOW_NS = 7
CLOCK_UNCERTAINTY = 0.27

NAME = r"%[\w.]+"
WIRES = ("wires", "zext", "sext", "trunc", "bitcast", "freeze", "extractvalue", "insertvalue")
SHIFTS, GATES = ("shl", "ashr", "lshr"), ("and", "or", "xor")
# The passes of an HLS front end. Loops are neither rotated nor vectorised.
TIDY = "sroa,early-cse,instcombine,simplifycfg"
PASSES = (
    f"function({TIDY}),cgscc(inline,function({TIDY})),"
    + f"function(loop-unroll<O2;no-partial;no-peeling;no-runtime>,{TIDY})," * 3
    + f"function(loop-mssa(licm),{TIDY},adce)"
)
# In place of the plain type. No pass sees through `wires`, so the IR keeps each value's width.
MARKED_INTEGER = """class PlainInteger {
    int64_t held = 0;
    __attribute__((const)) static int64_t wires(int width, int64_t value) asm("wires");
public:
    static const int width = WIDTH;
    PlainInteger() {}
    template <typename Number> PlainInteger(const Number &number) : held(wires(WIDTH, number)) {}
    operator int64_t() const { return wires(WIDTH, held); }
};"""
OPAQUE_STREAM = "class stream { public: void write(Item); Item read(); };"


class Instruction(NamedTuple):
    opcode: str
    text: str
    block: str

    @property
    def operands(self):
        return re.findall(NAME, self.text)

    @property
    def bits(self):
        return int((re.findall(r"\bi(\d+)\b", self.text) or [32])[0])


def budget_ns(clock_mhz):
    return 1000 / clock_mhz * (1 - CLOCK_UNCERTAINTY)


def longest_chains(project, folder, source="kernel/accelerator.cpp"):
    """Return the delay in ns of each pipelined loop, by its label. `folder` is for a copy."""
    for path in shutil.copytree(project, folder).glob("kernel/*"):
        path.write_text(for_clang(path.read_text()))
    for path in folder.glob("*/plain_types.h"):
        text = re.sub(r"(?s)class PlainInteger .*?\n};", MARKED_INTEGER, path.read_text())
        path.write_text(re.sub(r"(?s)class stream .*?\n};", OPAQUE_STREAM, text))
    flags = ["-std=c++14", "-w", "-DDSE_PLAIN_TYPES", "-D__SYNTHESIS__"]
    flags += ["-O1", "-Xclang", "-disable-llvm-passes", "-fno-exceptions", "-S", "-emit-llvm"]
    ir = subprocess.check_output(["clang++", *flags, "-o-", folder / source], text=True)
    options = [
        "-inline-threshold=1000000",
        "-pragma-unroll-threshold=1000000",
        "-two-entry-phi-node-folding-threshold=64",
    ]
    ir = subprocess.check_output(["opt", "-S", f"-passes={PASSES}", *options], input=ir, text=True)
    chains = defaultdict(float)
    for body in re.findall(r"(?ms)^define .*?\n(.*?)^}", ir):
        for label, delay in Function(body).chains():
            chains[label] = max(chains[label], round(delay, 2))
    return dict(chains)


def for_clang(source):
    """Say in clang's words what the pragmas say, and mark each pipelined loop with its label."""
    loop = r"(\w+):\s*\n(\s*(?:for|while) \(.*\{\n)#pragma HLS "
    source = re.sub(loop + r"UNROLL\n", r"\n#pragma clang loop unroll(full)\n\2", source)
    source = re.sub(loop + r"PIPELINE.*", r'\n#pragma nounroll\n\2asm volatile("# II \1");', source)
    apart = r"(?m)^((?:static )?void [^;{]*\{\n)#pragma HLS INLINE off"
    return re.sub(apart, r"__attribute__((noinline)) \1", source)


class Function:
    def __init__(self, body):
        self.values, self.successors, self.conditions, self.marks = {}, {}, {}, []
        self.memory = []
        block = "%entry"
        for line in re.sub(
            r"(?s)(switch [^\[]*)\[(.*?)\]", lambda x: " ".join(x[0].split()), body
        ).splitlines():
            line = re.sub(r'%"[^"]*"|%(struct|class|union)\.[\w.]+', "type", line)
            if found := re.match(r"([\w.]+):", line):
                block = "%" + found[1]
            elif found := re.search(r'asm sideeffect "# II (\w+)"', line):
                self.marks.append((found[1], block))
            elif found := re.match(rf"\s+({NAME}) = .*@\S*wires\D*32\D*(\d+), (.*)\)", line):
                self.values[found[1]] = Instruction("wires", f"i{found[2]} {found[3]}", block)
            elif found := re.match(rf"\s+({NAME}) = (?:tail )?(\w+) (.*)", line):
                self.values[found[1]] = Instruction(found[2], found[3], block)
            elif found := re.match(r"\s+store (.*)", line):
                self.memory.append(Instruction("store", found[1], block))
            elif re.match(r"\s+(br|switch) ", line):
                self.successors[block] = re.findall(rf"label ({NAME})", line)
                self.conditions[block] = re.findall(rf"(?:br|switch) i\d+ ({NAME})", line)
        self.predecessors = defaultdict(list)
        for block, following in self.successors.items():
            for each in following:
                self.predecessors[each].append(block)
        self.dominators = self.find_dominators()

    def find_dominators(self):
        blocks = {*self.successors, *self.predecessors}
        found = {block: set(blocks) if self.predecessors[block] else {block} for block in blocks}
        before = None
        while found != before:
            before = dict(found)
            for block in (*self.successors, *blocks):
                if self.predecessors[block]:
                    found[block] = {block} | set.intersection(
                        *map(found.get, self.predecessors[block])
                    )
        return found

    def loops(self):
        """Yield each loop's header and blocks."""
        for header, sources in list(self.predecessors.items()):
            waiting, blocks = [x for x in sources if header in self.dominators[x]], {header}
            is_loop = bool(waiting)
            while waiting:
                if (block := waiting.pop()) not in blocks:
                    blocks.add(block)
                    waiting += self.predecessors[block]
            if is_loop:
                yield header, blocks

    def chains(self):
        loops = sorted(self.loops(), key=lambda loop: len(loop[1]))
        for label, block in self.marks:
            header, blocks = next(loop for loop in loops if block in loop[1])
            assert not any(inner < blocks for _, inner in loops), f"{label} holds a rolled loop"
            yield label, Loop(self, header, blocks).longest_ns()


class Loop:
    def __init__(self, function, header, blocks):
        self.function, self.header, self.blocks = function, header, blocks
        self.values = {k: v for k, v in function.values.items() if v.block in blocks}
        self.carried = {k for k, v in self.values.items() if (v.opcode, v.block) == ("phi", header)}
        self.arrivals, self.filled_bits = cache(self.arrivals), cache(self.filled_bits)
        self.users = defaultdict(list)
        for value in self.values.values():
            for operand in value.operands:
                self.users[operand].append(value)

    def longest_ns(self):
        # State at a fixed address would be carried where this analysis does not look.
        for store in self.function.memory:
            is_fixed = store.block in self.blocks and store.operands[-1] not in self.values
            assert not (is_fixed and self.users[store.operands[-1]]), f"state in memory: {store}"
        feeders = {
            name: self.latest(x for x, block in self.incoming(name) if block in self.blocks)
            for name in self.carried
        }
        chains = [
            delay + WRITE_NS
            for name, sources in feeders.items()
            for source, delay in sources.items()
            if name in upstream(source, feeders)
        ]
        exits = (x for x in self.blocks if not self.blocks.issuperset(self.function.successors[x]))
        tests = self.latest(name for block in exits for name in self.function.conditions[block])
        return max([*chains, *tests.values()])

    def incoming(self, name):
        return re.findall(rf"\[ ([^,]+), ({NAME}) \]", self.values[name].text)

    def latest(self, names):
        found = {}
        for name in names:
            for source, delay in self.arrivals(name).items():
                found[source] = max(found.get(source, 0), delay)
        return found

    def arrivals(self, name):
        """Return the longest delay to a value from each loop-carried variable that feeds it."""
        if name in self.carried:
            return {name: 0}
        if name not in self.values:
            return {}
        value = self.values[name]
        operands = value.operands
        if value.opcode == "phi":
            operands = [x for x, _ in self.incoming(name)] + self.choosers(value.block)
        return {k: delay + self.delay_ns(name) for k, delay in self.latest(operands).items()}

    def choosers(self, block):
        """Return the conditions of the branches that decide how a block is reached."""
        function = self.function
        waiting, seen = list(function.predecessors[block]), set()
        while waiting:
            if (each := waiting.pop()) not in seen:
                seen.add(each)
                waiting += [] if each in function.dominators[block] else function.predecessors[each]
        return [name for each in seen for name in function.conditions[each]]

    def delay_ns(self, name):
        value = self.values[name]
        opcode, is_constant = value.opcode, not value.text.split(", ")[-1].startswith("%")
        if opcode in WIRES or (opcode in (*SHIFTS, *GATES) and is_constant):
            return 0
        if opcode == "icmp" and re.fullmatch(r"(slt .*, 0|sgt .*, -1)", value.text):
            return 0  # The sign bit.
        if opcode == "icmp" and is_constant and self.is_flag(value.operands[0]):
            return 0
        if opcode in ("select", "phi"):
            is_flag = re.match(r"i1 \S+ i1 " if opcode == "select" else "i1 ", value.text)
            return LOGIC_NS if is_flag else SELECT_NS
        if opcode in GATES:
            return LOGIC_NS
        if opcode in ("add", "sub", "icmp", "getelementptr", *SHIFTS):
            return float(np.interp(self.needed_bits(name), ADD_BITS, ADD_NS))
        return READ_NS if opcode == "load" else SLOW_NS

    def is_flag(self, name):
        """Return whether a value of any type is always 0 or 1."""
        if not (value := self.function.values.get(name)):
            return False
        if value.opcode in ("zext", "trunc", "and"):
            return any(map(self.is_flag, value.operands))
        is_sign = value.opcode == "lshr" and value.text.endswith(f", {value.bits - 1}")
        return is_sign or value.opcode == "icmp" or value.bits == 1

    def needed_bits(self, name):
        """An operation is no wider than its operands are, or than its users keep."""
        value = self.values[name]
        bits = max(map(self.filled_bits, value.operands)) + (value.opcode != "icmp")
        if value.opcode != "icmp" and all(user.opcode == "wires" for user in self.users[name]):
            bits = min(bits, max((user.bits for user in self.users[name]), default=bits))
        return min(bits, value.bits) - min(map(self.low_zeros, value.operands))

    def low_zeros(self, name):
        """LLVM narrows a sum by shifting it up and then down."""
        value = self.function.values.get(name)
        amount = value and value.opcode == "shl" and re.search(r", (\d+)$", value.text)
        return int(amount[1]) if amount else 0

    def filled_bits(self, name):
        """Return the bits of a value above which all are alike."""
        if not (value := self.function.values.get(name)):
            return 64
        opcode, amount = value.opcode, re.search(r", (\d+)$", value.text)
        if opcode not in ("zext", "sext", "select", "add", "sub", *SHIFTS, *GATES):
            return 1 if opcode == "icmp" else value.bits
        bits = max(map(self.filled_bits, value.operands), default=1)
        if opcode == "and" and amount:
            bits = min(bits, int(amount[1]).bit_length())
        if opcode in SHIFTS and amount:
            moved = int(amount[1]) * (1 if opcode == "shl" else -1)
            bits = max(1, (value.bits if opcode == "lshr" else bits) + moved)
        return bits if opcode == "select" else min(bits + (opcode in ("add", "sub")), value.bits)


def upstream(name, feeders):
    """Return a variable, and all whose earlier values reach it."""
    seen, waiting = set(), [name]
    while waiting:
        if (each := waiting.pop()) not in seen:
            seen.add(each)
            waiting += feeders[each]
    return seen
