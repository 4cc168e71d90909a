"""A board as data: its chip, memory, host and power."""

from dse.platform.load import load_platform
from dse.platform.schema import Chip, Host, HostLink, Logic, Memory, Platform, Power

__all__ = ["Chip", "Host", "HostLink", "Logic", "Memory", "Platform", "Power", "load_platform"]
