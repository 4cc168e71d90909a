"""Pragmas against the vendors' grammar, and declared buffers against the resource model."""

import math
import re
import subprocess
from collections import Counter
from functools import cache

import pytest

import dse
from dse.backends.hls import project_files
from dse.backends.hls.interface import registers
from dse.engines.hls.size import buffers
from dse.files.output import write_files

NAME, COUNT = r"[A-Za-z_][\w.]*", r"[1-9]\d*"
BURSTS = "".join(
    rf"( max_{way}_burst_length=(2|4|8|16|32|64|128|256) num_{way}_outstanding={COUNT})?"
    for way in ("read", "write")
)
# AMD's UG1399, and UG902 for Vivado HLS.
IN_LOOPS = [
    rf"PIPELINE II={COUNT}",
    rf"UNROLL( factor={COUNT})?",
    rf"LOOP_TRIPCOUNT min=\d+ max={COUNT}",
    rf"DEPENDENCE variable={NAME} inter (RAW distance={COUNT} true|false)",
    "LOOP_FLATTEN off",
    "EXPRESSION_BALANCE off",
]
ANYWHERE = [
    "DATAFLOW",
    "INLINE( off)?",
    rf"ARRAY_(PARTITION|RESHAPE) variable={NAME} (complete|cyclic factor={COUNT}) dim=\d",
    rf"STREAM variable={NAME} depth={COUNT}",
    rf"INTERFACE m_axi port={NAME} offset=slave bundle={NAME}( depth={COUNT})?{BURSTS}",
    rf"INTERFACE s_axilite port={NAME} bundle=control( offset=0x[0-9a-f]+)?",
]
BY_TOOL = {
    "vitis": [
        rf"BIND_STORAGE variable={NAME} type=RAM_(S2P|2P) impl=(BRAM|LUTRAM|URAM)",
        rf"ALLOCATION (function|operation) instances={NAME} limit={COUNT}",
    ],
    "vivado": [
        rf"RESOURCE variable={NAME} core=(RAM_S?2P_(BRAM|LUTRAM)|XPM_MEMORY uram)",
        rf"ALLOCATION instances={NAME} limit={COUNT} (function|operation)",
    ],
}
DESIGNS = [
    {},
    {"precision": "int8", "tn": 24, "ports": 3, "input_in_uram": True, "tp": 2, "fold_channels": 3},
    {"precision": "fp32", "tn": 3, "tm": 5},
    {"engine": "winograd"},
    {"engine": "winograd", "precision": "int8", "tile": 4},
]


SHAPES = """
#include <cstdio>
#include "kernel/types.h"
template <int N, bool S> int bits(PlainInteger<N, S> *) { return N; }
int bits(float *) { return 32; }
template <class W> int bits(W *word) {
    return bits(word->lanes) * std::extent_v<decltype(W::lanes)>;
}
template <class T> void show(const char *name) {
    std::printf("%s ", name);
    if constexpr (std::rank_v<T>) std::printf("%zu", std::extent_v<T>),
        show<std::remove_extent_t<T>>("");
    else std::printf("%d\\n", bits(new T));
}
int main() { SHOW }
"""


def pragmas(source):
    """Yield each pragma with the headings of the blocks around it, and its function's code."""
    source = re.sub(r"//.*", "", source)
    blocks, start = [], 0
    for token in re.finditer(r"#pragma HLS (.*)|[{}]", source):
        if token[0] == "{":
            blocks.append((start, source[start : token.start()]))
        elif token[0] == "}":
            blocks.pop()
        else:
            code = re.sub(r"#pragma.*", "", source[blocks[0][0] : token.start()])
            yield token[1].strip(), blocks[-1][1], code
        start = token.end()


def faults(source, tool):
    for pragma, heading, code in pragmas(source):
        if not any(re.fullmatch(rule, pragma) for rule in IN_LOOPS + ANYWHERE + BY_TOOL[tool]):
            yield f"grammar: {pragma}"
        is_in_loop = re.search(r"\w+:\s+(for|while) \([^{}]*\)\s*$", heading)
        if any(re.fullmatch(rule, pragma) for rule in IN_LOOPS) and not is_in_loop:
            yield f"no labelled loop: {pragma}"
        for name in re.findall(r"(?:variable|port)=(?!return)(\w+)", pragma):
            if not re.search(rf"[\w>] [*&]?{name} ?[\[;,)=]", code):
                yield f"not declared: {pragma}"
        for function in re.findall(r"instances=(?!mul)(\w+)", pragma):
            if f"void {function}(" not in source:
                yield f"no function: {pragma}"


@pytest.fixture(scope="module")
def simulate(random_network, design):
    graph = random_network(3).graph(rounds=3)
    return cache(lambda **keys: dse.simulate(graph, "zcu102", design(**keys), method="formula"))


def test_the_checker_finds_faults():
    source = """void f(int a[4]) {
        #pragma HLS ARRAY_PARTITION variable=a type=complete dim=1
        #pragma HLS ARRAY_PARTITION variable=b complete dim=1
        for (;;) {
        #pragma HLS PIPELINE II=1
        }}"""
    found = [fault.split(":")[0] for fault in faults(source, "vitis")]
    assert found == ["grammar", "not declared", "no labelled loop"]


@pytest.mark.parametrize("tool", BY_TOOL)
@pytest.mark.parametrize("keys", DESIGNS)
def test_every_pragma_is_well_formed_and_every_loop_is_labelled(simulate, tool, keys):
    files = project_files(simulate(**keys), tool=tool)
    sources = [text for name, text in files.items() if name.startswith("kernel/")]
    assert sum(len([*pragmas(source)]) for source in sources) > 80
    assert [fault for source in sources for fault in faults(source, tool)] == []
    for source in sources:
        loops = re.findall(r"(.*)\n *(?:for|while) \(", source)
        assert all(re.fullmatch(r" *\w+:", line) for line in loops)


@pytest.mark.parametrize("keys", DESIGNS)
def test_declared_buffers_are_those_of_the_resource_model(tmp_path, simulate, need, keys):
    """The C++ compiler gives the shape of each array, and the pragmas cut it into memories."""
    need("g++")
    result = simulate(**keys)
    write_files(tmp_path, project_files(result))
    source = (tmp_path / "kernel" / "accelerator.cpp").read_text()
    arrays = re.findall(r"BUFFER (\w+) (\w+);", source)
    lines = "".join(f'show<{kind}>("{name}");' for kind, name in arrays)
    (tmp_path / "shapes.cpp").write_text(SHAPES.replace("SHOW", lines))
    subprocess.run(["g++", "-DDSE_PLAIN_TYPES", "shapes.cpp"], cwd=tmp_path, check=True)
    declared = Counter()
    shapes = subprocess.check_output([tmp_path / "a.out"], text=True)
    for name, *sizes in map(str.split, shapes.splitlines()):
        *banks, depth, bits = map(int, sizes)
        cuts = re.findall(rf"ARRAY_PARTITION variable={name} complete dim=(\d)", source)
        assert cuts == [str(axis + 1) for axis in range(len(banks))]
        assert f"BIND_STORAGE variable={name} " in source
        declared[name.split("_")[0], math.prod(banks), depth, bits] += 1
    modelled = {(x.name, x.banks, x.depth, x.bits): x.copies for x in buffers(result.design)}
    assert declared == modelled


def test_the_pragmas_state_the_drivers_register_offsets(simulate):
    result = simulate(ports=4)
    source = project_files(result)["kernel/accelerator.cpp"]
    stated = re.findall(r"s_axilite port=(\w+) bundle=control offset=(\w+)", source)
    arguments = registers(result.design)
    assert {name: int(offset, 16) for name, offset in stated} == arguments
    assert len(arguments) == 9


def test_the_header_and_both_directive_files_say_the_same(tmp_path, make):
    dse.emit("yolov4-tiny-coal", "zedboard", "xu2022", tmp_path)
    example = tmp_path / "example" / "conv_tile.cpp"
    subprocess.run(["g++", "-fsyntax-only", example], check=True)
    source = subprocess.check_output(["g++", "-E", "-P", example], text=True)
    source = source[source.index("void conv_tile") :]
    assert [*faults(source, "vitis")] == []

    def words(text):
        ignored = {"variable", "port", "type", "mode", "conv_tile"}
        return sorted(word for word in re.findall(r"\w+", text.lower()) if word not in ignored)

    wanted = sorted(
        words(" ".join([pragma, *re.findall(r"(\w+):\s+for [^:]*$", heading)]))
        for pragma, heading, _ in pragmas(source)
    )
    assert ["32", "factor", "output_channels", "unroll"] in wanted
    assert ["4", "factor", "input_channels", "unroll"] in wanted
    for file, prefix in (
        ("directives.tcl", "set_directive_"),
        ("hls_config.cfg", "syn.directive."),
    ):
        lines = re.findall(rf"^{prefix}(.*)", (tmp_path / file).read_text(), re.MULTILINE)
        assert sorted(map(words, lines)) == wanted
