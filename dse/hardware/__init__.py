"""A board as data: its chip, memory, host and power."""

from dse.hardware.platform import Chip, Hls, HostLink, Logic, Memory, Platform, Power, load_platform

__all__ = ["Chip", "Hls", "HostLink", "Logic", "Memory", "Platform", "Power", "load_platform"]
