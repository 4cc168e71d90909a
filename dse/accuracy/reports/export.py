"""`<top>_export.rpt` and `export_impl.rpt`: Vivado's counts for the kernel by itself."""

import re

from dse.accuracy.reports.report import Stage, Values
from dse.accuracy.reports.scanning import identity, numbers, require

KIND = "HLS export"
SIGNATURE = re.compile(
    r"#=== (Post-\w+ )?Resource usage ===|== (Place & Route|RTL Synthesis) Resource Summary"
)


def read(text: str) -> tuple[Stage, Values]:
    counts = numbers(text, bram_18k="BRAM", dsp="DSP", ff="FF", lut="LUT", uram="URAM")
    clocks = numbers(
        text,
        clock_ns="CP required|Target",
        synthesized_clock_ns="CP achieved post-synthesis|Post-Synthesis",
        achieved_clock_ns="CP achieved post-implementation|CP achieved|Post-Route",
    )
    return Stage.KERNEL, identity(text) | clocks | require(counts, "bram_18k", "dsp", "ff", "lut")
