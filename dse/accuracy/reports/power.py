"""Vivado's `report_power`: an estimate for the chip, without DRAM, regulators or board."""

import re

from dse.accuracy.reports.report import Stage, Values
from dse.accuracy.reports.scanning import identity, numbers, require, vivado_stage, words

KIND = "Vivado power"
SIGNATURE = re.compile(r"^\| Total On-Chip Power \(W\)", re.MULTILINE)


def read(text: str) -> tuple[Stage, Values]:
    watts = numbers(
        text,
        total_power_w=r"Total On-Chip Power \(W\)",
        dynamic_power_w=r"Dynamic \(W\)",
        static_power_w=r"Device Static \(W\)",
        processor_power_w="PS[789]",
    )
    require(watts, "total_power_w", "dynamic_power_w", "static_power_w")
    confidence = words(text, confidence="Confidence Level")
    return vivado_stage(text), {**identity(text), **watts, **confidence}
