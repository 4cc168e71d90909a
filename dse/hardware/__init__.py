"""A board as data: its chip, memory, host and power."""

from dse.hardware.platform import (
    Achieved,
    Chip,
    Hls,
    HostLink,
    Logic,
    Memory,
    Platform,
    Power,
    load_platform,
)

__all__ = [
    "Achieved",
    "Chip",
    "Hls",
    "HostLink",
    "Logic",
    "Memory",
    "Platform",
    "Power",
    "load_platform",
]
