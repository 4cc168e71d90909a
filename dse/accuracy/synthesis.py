"""`make synth` and `make cosim` of an emitted project: run AMD's HLS tool, and judge its result."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dse.accuracy.hls_modules import IMPLEMENTED_SHARES, Module, read_modules, slow_modules
from dse.accuracy.reports import Report, read_report
from dse.backends.hls.synthesis import EXPECTATIONS_NAME, Burst, Expectations
from dse.files.errors import DseError, InfeasibleError, InputError
from dse.files.settings import validate
from dse.files.text import read_text
from dse.hardware.resources import LABELS, Resources

# Vitis HLS 214-115, in its wordings since 2020.2, and Vivado HLS XFORM 203-811.
_INFERRED_BURST = re.compile(
    r"\[(?:HLS 214-115|XFORM 203-811)\].*?[Bb]urst (?P<direction>read|write)"
    r"(?:.*? in loop '(?P<loop>[^']*)')?.*? on (?:bundle|port) '(?P<port>\w+)"
)
_NOT_PIPELINED = re.compile(r"\[SCHED 204-65\] (.*)")
_MODULE_START = re.compile(r"-- Implementing module '([^']*)'")
# A copy doubles an array's bits. Less than this is taken for padding.
_MOST_PADDING = 1.25
# Vivado HLS cuts a memory's name to this many letters.
_CUT_NAME_LENGTH = 18


def synthesis_faults(expected: Expectations, reports: Sequence[Report], log: str) -> list[str]:
    """Return a sentence for each way in which the tool's hardware is not the predicted one."""
    modules = [module for report in reports for module in read_modules(report, expected.clock_mhz)]
    faults = [
        *(
            f"{loop}."
            for module in modules
            for loop in module.loops
            if loop.ii > max(loop.target_ii, getattr(expected.hls, loop.key))
        ),
        *_unpipelined(log),
        *(f"{module.miss_text}." for module in slow_modules(modules, expected.hls.period_ns)),
        *_lost_bursts(expected.bursts, log),
        *_cloned_arrays(expected, modules),
        *_cloned_functions(expected, modules),
    ]
    return faults + list(_overflows(expected, reports, modules, is_sound=not faults))


def _unpipelined(log: str) -> Iterator[str]:
    """Vivado HLS names the loop only in the line before."""
    module = loop = ""
    for line in log.splitlines():
        if start := _MODULE_START.search(line):
            module, loop = start[1], ""
        elif start := re.search(r"Pipelining loop '([^']*)'", line):
            loop = f" '{start[1]}'"
        elif refusal := _NOT_PIPELINED.search(line):
            loop = "" if "'" in refusal[1] else loop
            yield f"A loop{loop} in {module} is not pipelined. {refusal[1].strip()}"


def _lost_bursts(bursts: Sequence[Burst], log: str) -> Iterator[str]:
    """The tools are silent on a lost burst, and do not always say in which loop they found one."""
    inferred = list(filter(None, map(_INFERRED_BURST.search, log.splitlines())))
    by_port: dict[tuple[str, str], list[Burst]] = defaultdict(list)
    for burst in bursts:
        by_port[burst.direction, burst.bundle].append(burst)
    for (direction, bundle), wanted in by_port.items():
        names = {bundle, *(burst.argument for burst in wanted)}
        names |= {f"{name}_r" for name in names}  # As the tools rename a keyword of Verilog.
        loops = [x["loop"] for x in inferred if x["direction"] == direction and x["port"] in names]
        unseen = [burst.loop for burst in wanted if burst.loop not in loops]
        unplaced = sum(loop not in (burst.loop for burst in wanted) for loop in loops)
        if len(unseen) > unplaced:
            suspects = [" or ".join(map(repr, unseen))] if unplaced else map(repr, unseen)
            for loop in suspects:
                yield f"Loop {loop} lost its burst: it {direction}s {bundle} a word at a time."


def _cloned_arrays(expected: Expectations, modules: Sequence[Module]) -> Iterator[str]:
    """An array is cloned with the function that holds it, or to give it more ports."""
    # The tools number an array's banks, so arrays that differ only in a number count together.
    declared_bits: Counter[str] = Counter()
    for name, size in expected.array_bits.items():
        declared_bits[name.rstrip("_0123456789")] += size
    bits: Counter[str] = Counter()
    holders: dict[str, dict[str, None]] = defaultdict(dict)
    replicated = set()
    for module in modules:
        for memory in module.memories:
            if array := _array_of(memory.name, declared_bits):
                bits[array] += round(memory.bits) * _instances(module.name, modules)
                holders[array][str(module)] = None
                if "1WNR" in memory.core:
                    replicated.add(array)
    for array, declared in declared_bits.items():
        place = f"Array '{array}' in {', '.join(holders[array])} is cloned"
        if bits[array] > _MOST_PADDING * declared:
            yield f"{place}: its memories hold {bits[array]:,} bits, not {declared:,}."
        elif array in replicated:
            yield f"{place} for each reader, as RAM_1WNR."


def _cloned_functions(expected: Expectations, modules: Sequence[Module]) -> Iterator[str]:
    """The tools number the versions of a function that they make for different arguments."""
    for function in expected.single_instances:
        versions = [each for each in modules if re.fullmatch(rf"{function}_?\d*", each.name)]
        if (count := sum(_instances(each.name, modules) for each in versions)) > 1:
            yield f"Function {versions[0]} is cloned: it has {count} instances, not one."


def _instances(name: str, modules: Sequence[Module]) -> int:
    parents = [module for module in modules if name in module.children and module.name != name]
    return sum(p.children.count(name) * _instances(p.name, modules) for p in parents) or 1


def _array_of(memory: str, arrays: Iterable[str]) -> str | None:
    stem = memory.removesuffix("_U")
    names = [
        name
        for name in arrays
        if name in stem or (len(stem) >= _CUT_NAME_LENGTH and name.startswith(stem))
    ]
    return max(names, key=len, default=None)


def _overflows(
    expected: Expectations, reports: Sequence[Report], modules: Sequence[Module], is_sound: bool
) -> Iterator[str]:
    counts = {str(report.values["top"]): report.resources for report in reports}
    free = Resources.of(expected.chip) - Resources.of(expected.shell)
    lut_share = expected.hls.lut_per_estimated_lut
    if lut_share == 1 and is_sound and _is_predicted_size(expected, counts[expected.top]):
        lut_share = IMPLEMENTED_SHARES["lut"].median
    for name, label in LABELS.items():
        count, available = getattr(counts[expected.top], name), getattr(free, name)
        if count * (lut_share if name == "lut" else 1) <= available:
            continue
        own = {
            str(module): getattr(counts[module.name], name)
            - sum(getattr(counts[child], name) for child in module.children if child in counts)
            for module in modules
        }
        yield (
            f"The chip is overfull: {count:,.10g} {label}s are estimated, and {available:,} are "
            f"free. The most are in {max(own, key=own.__getitem__)}."
        )


def _is_predicted_size(expected: Expectations, estimate: Resources) -> bool:
    """Whether an estimate is what the tool would give for a kernel in the predicted range."""
    luts = estimate.lut * IMPLEMENTED_SHARES["lut"].median
    return bool(estimate.dsp <= expected.most_dsp and luts <= expected.most_lut)


def synthesise(expected: Expectations, tool: Sequence[str]) -> str:
    folder = Path(expected.solution, "syn", "report")
    shutil.rmtree(folder, ignore_errors=True)
    log = _run([*tool, expected.script], Path("build/synth.log"))
    _written(folder / f"{expected.top}_csynth.rpt")
    reports = [read_report(path) for path in sorted(folder.glob("*_csynth.rpt"))]
    if faults := synthesis_faults(expected, reports, log):
        raise InfeasibleError(
            "\n  ".join(["this is not the hardware that was predicted.", *faults])
            + "\nTo search again with the II, period and size that the tool achieved, run:\n"
            f"  dse calibrate {shlex.quote(str(folder.absolute()))}/*_csynth.rpt "
            "-p PLATFORM -m MODEL -d DESIGN --out my-board.toml"
        )
    verdict = "PASS: the IIs, period, bursts, arrays and size are as predicted."
    luts = next(x.resources.lut for x in reports if x.values["top"] == expected.top)
    if luts > expected.chip.lut - expected.shell.lut:
        verdict += (
            f"\nThe estimate of {luts:,.10g} LUTs would overfill the chip, but such estimates run "
            "high. Only Vivado's count can show that the kernel fits."
        )
    return verdict


def cosimulate(expected: Expectations, tool: Sequence[str]) -> str:
    solution = Path(expected.solution)
    if not (solution / "syn" / "report" / f"{expected.top}_csynth.rpt").is_file():
        raise InputError("there is no RTL to simulate. Run make synth first.")
    path = solution / "sim" / "report" / f"{expected.top}_cosim.rpt"
    path.unlink(missing_ok=True)
    _run([*tool, "cosim.tcl"], Path("build/cosim.log"))
    values = read_report(_written(path)).values
    if values["status"] != "Pass":
        raise InfeasibleError(f"{path}: the co-simulation failed. See build/cosim.log.")
    cycles = values["latency_cycles"]
    return f"PASS: the RTL gives the test bench's answers. Its longest call took {cycles} cycles."


def _run(command: Sequence[str], log: Path) -> str:
    """Show the tool's output as it comes, keep it in a file, and return it."""
    if not shutil.which(command[0]):
        raise InputError(
            f"{command[0]} is not on the PATH. Source the tool's settings64.sh, or set HLS."
        )
    with (
        log.open("w") as file,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as tool,
    ):
        for line in tool.stdout or ():
            file.write(line)
            print(line, end="", flush=True)
    if tool.returncode:
        raise InfeasibleError(f"{command[0]} failed with status {tool.returncode}. See {log}.")
    return log.read_text()


def _written(report: Path) -> Path:
    if not report.is_file():
        raise InfeasibleError(
            f"{report}: the tool did not write this report. See its log in build/."
        )
    return report


def main(target: str, *tool: str) -> None:
    """Make a target of the project in the working directory. `tool` takes a Tcl file last."""
    try:
        path = Path(EXPECTATIONS_NAME)
        expected = validate(Expectations, json.loads(read_text(path)), path)
        print({"synth": synthesise, "cosim": cosimulate}[target](expected, tool))
    except DseError as error:
        print(f"dse: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main(*sys.argv[1:])
