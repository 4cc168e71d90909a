"""Quartus's fitter summary, and the `acl_quartus_report.txt` that OpenCL makes from it."""

import re

from dse.accuracy.reports.report import Stage, Values
from dse.accuracy.reports.scanning import numbers, require, words

KIND = "Quartus"
SIGNATURE = re.compile(r"^[; ]{0,4}Logic utilization( \(in ALMs\))? *[:;]", re.MULTILINE)


def read(text: str) -> tuple[Stage, Values]:
    counts = numbers(
        text,
        alut="ALUTs|Combinational ALUT usage for logic",
        alm=r"Logic utilization(?: \(in ALMs\))?",
        ff="Registers|Total registers|Total dedicated logic registers",
        dsp="DSP blocks|Total DSP Blocks",
        ram_blocks="RAM blocks|Total RAM Blocks",
        memory_bits="Memory bits|Total block memory bits",
        clock_mhz="Actual clock freq",
        fmax_mhz="Kernel fmax",
    )
    head = words(text, part="Device", top="Top-level Entity Name")
    return Stage.IMPLEMENTED, {**head, **require(counts, "alm", "ff", "dsp")}
