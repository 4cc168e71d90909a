"""What hardware does for a layer, as a small tree that the formula and the simulation both read."""

from dse.hardware.arithmetic import Number, ceil_div, maximum, minimum, total, where
from dse.schedule.dataflow import Dataflow, Fifo, Process
from dse.schedule.nodes import (
    NOTHING,
    Direction,
    Exchange,
    Loop,
    Node,
    Overlap,
    Place,
    Repeat,
    Serial,
    Transfer,
    Wait,
    Work,
    leaves,
    moved_bytes,
)
from dse.schedule.pipeline import pieces, pipelined

__all__ = [
    "NOTHING",
    "Dataflow",
    "Direction",
    "Exchange",
    "Fifo",
    "Loop",
    "Node",
    "Number",
    "Overlap",
    "Place",
    "Process",
    "Repeat",
    "Serial",
    "Transfer",
    "Wait",
    "Work",
    "ceil_div",
    "leaves",
    "maximum",
    "minimum",
    "moved_bytes",
    "pieces",
    "pipelined",
    "total",
    "where",
]
