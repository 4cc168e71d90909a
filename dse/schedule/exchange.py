"""Copies between a card's memory and its host's."""

from dataclasses import dataclass

from dse.schedule.arithmetic import Number
from dse.schedule.nodes import Node


@dataclass(eq=False)
class Exchange(Node):
    """Buffers that cross the platform's link, both ways at once if the link can do that."""

    to_card_bytes: tuple[Number, ...] = ()
    to_host_bytes: tuple[Number, ...] = ()
    unit: str = "link"
