"""Pragmas against the vendors' grammar, and declared buffers against the resource model."""

import math
import re
import subprocess
from collections import Counter

import pytest

import dse
from dse.backends.hls import project_files
from dse.engines.tiled.size import buffers
from dse.engines.winograd.size import tile_buffers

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
    rf"DEPENDENCE variable={NAME} inter RAW distance={COUNT} true",
]
ANYWHERE = [
    "DATAFLOW",
    "INLINE( off)?",
    rf"ARRAY_(PARTITION|RESHAPE) variable={NAME} (complete|cyclic factor={COUNT}) dim=\d",
    rf"STREAM variable={NAME} depth={COUNT}",
    rf"INTERFACE m_axi port={NAME} offset=slave bundle={NAME}( depth={COUNT})?{BURSTS}",
    rf"INTERFACE s_axilite port={NAME} bundle=control",
]
BY_TOOL = {
    "vitis": [
        rf"BIND_STORAGE variable={NAME} type=RAM_(S2P|2P) impl=(BRAM|LUTRAM|URAM)",
        rf"BIND_OP variable={NAME} op=mul impl=(dsp|fabric)",
        rf"ALLOCATION (function|operation) instances={NAME} limit={COUNT}",
    ],
    "vivado": [
        rf"RESOURCE variable={NAME} core=(RAM_S?2P_(BRAM|LUTRAM)|XPM_MEMORY uram|DSP48|Mul_LUT)",
        rf"ALLOCATION instances={NAME} limit={COUNT} (function|operation)",
    ],
}
DESIGNS = [
    {},
    {"precision": "int8", "tn": 24, "ports": 3, "ping_pong": "inputs", "input_in_uram": True},
    {"precision": "fp32", "tn": 3, "tm": 5, "ping_pong": "none"},
    {"engine": "winograd"},
    {"engine": "winograd", "precision": "int8", "tile": 4, "winograd_share": 0.5},
]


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
def graph(random_network):
    return random_network(3).graph(rounds=3)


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
def test_every_pragma_is_well_formed_and_every_loop_is_labelled(graph, design, tool, keys):
    files = project_files(
        dse.simulate(graph, "zcu102", design(**keys), method="formula"), tool=tool
    )
    sources = [text for name, text in files.items() if name.startswith("kernel/")]
    assert sum(len([*pragmas(source)]) for source in sources) > 100
    assert [fault for source in sources for fault in faults(source, tool)] == []
    for source in sources:
        loops = re.findall(r"(.*)\n *(?:for|while) \(", source)
        assert all(re.fullmatch(r" *\w+:", line) for line in loops)


def declared_buffers(files):
    """Count (name, banks, depth, bits, storage) of every bound array, from the C alone."""
    source = "".join(text for name, text in files.items() if name.startswith("kernel/"))
    constants = {}
    for name, value in re.findall(r"^const int (\w+) = (.*?);", source, re.MULTILINE)[::-1] * 4:
        value = re.sub(r"(.*) \? (.*) : (.*)", r"\2 if \1 else \3", value).replace("/", "//")
        if set(re.findall(r"[A-Z_]{2,}", value)) <= constants.keys():
            constants[name] = eval(value, {}, constants)
    widths = {"Value": constants["BITS"], "Wide": 32, "Accumulator": constants["ACCUMULATOR_BITS"]}
    widths["Word"] = constants["LANES"] * constants["BITS"]
    for width, kind in re.findall(r"typedef ap_int<(.+)> (\w+);", source):
        widths[kind] = eval(width, {}, constants)
    found = Counter()
    for name, storage in re.findall(r"BIND_STORAGE variable=(\w+) .* impl=(\w+)", source):
        kind, sizes = re.search(rf"static (\w+) {name}(\[.*\]|);", source).groups()
        if kind not in widths:
            kind, inner = re.search(rf"typedef (\w+) {kind}(\[.*\]);", source).groups()
            sizes += inner
        axes = dict(enumerate((eval(size, {}, constants) for size in sizes[1:-1].split("][")), 1))
        banks, lanes = (
            math.prod(
                axes.pop(int(axis))
                for axis in re.findall(rf"ARRAY_{way} variable={name} complete dim=(\d)", source)
            )
            for way in ("PARTITION", "RESHAPE")
        )
        (depth,) = axes.values()
        # These lie in templates, which each port instantiates.
        banks *= {"gates": constants["INPUT_PORTS"], "constants": constants["OUTPUT_PORTS"]}.get(
            name, 1
        )
        found[
            re.sub("_p[io]ng", "", name), banks, depth, lanes * widths[kind], storage.lower()
        ] += 1
    return found


@pytest.mark.parametrize("keys", DESIGNS)
def test_declared_buffers_are_those_of_the_resource_model(graph, design, keys):
    result = dse.simulate(graph, "zcu102", design(**keys), method="formula")
    jobs = result.design.jobs(result.design.prepare(graph))
    transposers = tile_buffers(result.design) if "engine" in keys else []
    modelled = {
        (each.name, each.banks, each.depth, each.bits, each.storage): each.copies
        for each in buffers(result.design, jobs) + transposers
        if each.banks and each.copies
    }
    assert len(modelled) >= 5
    assert declared_buffers(project_files(result)) == modelled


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
