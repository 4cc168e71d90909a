"""What hardware does for a layer, as a small tree that the formula and the simulation both read."""

from dse.schedule.arithmetic import Number, ceil_div, maximum, minimum, total, where
from dse.schedule.dataflow import Dataflow, Fifo, Process
from dse.schedule.exchange import Exchange
from dse.schedule.nodes import (
    NOTHING,
    Direction,
    Loop,
    Node,
    Overlap,
    Repeat,
    Serial,
    Transfer,
    Wait,
)
from dse.schedule.pipeline import pieces, pipelined
from dse.schedule.totals import leaves, moved_bytes
from dse.schedule.work import Place, Work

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
