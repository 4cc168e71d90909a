"""Makers of nodes that give the same node for the same plain numbers.

Many layers have equal steps. If those are one node, a reader works out its time only once.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

from numpy import ndarray

from dse.schedule.nodes import Loop, Node, Overlap, Serial, Wait

Maker = TypeVar("Maker", bound=Callable[..., Node])


def shared(make: Maker) -> Maker:
    """Its arguments go by position. A node that holds an array is made anew, and not kept."""

    @lru_cache(maxsize=2**13)
    def kept(*arguments: Any) -> Node:
        node = make(*arguments)
        node.is_shared = True
        return node

    def call(*arguments: Any) -> Node:
        for each in arguments:
            if isinstance(each, ndarray) or (isinstance(each, Node) and not each.is_shared):
                return make(*arguments)
        return kept(*arguments)

    return cast(Maker, call)


wait, loop, serial, overlap = shared(Wait), shared(Loop), shared(Serial), shared(Overlap)
