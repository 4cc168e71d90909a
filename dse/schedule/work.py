"""Everything that one task costs: the fabric's schedule and the host's share."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from dse.schedule.arithmetic import Number
from dse.schedule.nodes import NOTHING, Node

Place: TypeAlias = Literal["fabric", "host", "fused", "in place"]


@dataclass(frozen=True)
class Work:
    runs_on: Place
    fabric: Node = NOTHING
    host_ms: Number = 0.0
    host_read_bytes: Number = 0
    host_write_bytes: Number = 0
    # The host's share runs beside later tasks, and only the end of the frame waits for it.
    host_in_background: bool = False
    # Useful multiplications on the array; None if they are the layer's MACs.
    multiplies: Number | None = None
    # The fabric's schedule among the host's calls and copies. What it adds is the host's time.
    hosted: Node | None = None

    @property
    def whole(self) -> Node:
        return self.hosted or self.fabric
