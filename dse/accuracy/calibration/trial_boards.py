"""Boards that differ in a few constants, and one fold of a design's schedule for them all."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dse.engines import Design
from dse.engines.design import Cost
from dse.files.settings import Settings
from dse.graph import Graph
from dse.hardware.platform import Host, HostLink, Memory, Platform, load_platform
from dse.predict.evaluate import overlapped_ms
from dse.predict.mapping import best_times_ms, stacks
from dse.schedule import Numbers


# Timings are shared by their tables' hashes, and arrays have none.
class _Memories(Memory):
    __hash__ = object.__hash__


class _Links(HostLink):
    __hash__ = object.__hash__


class TrialBoards:
    def __init__(self, boards: Sequence[Platform]) -> None:
        self.each = boards
        self._changed: dict[str, TrialBoards] = {"{}": self}

    def changed(self, changes: Mapping[str, Any]) -> "TrialBoards":
        """Return them all with these changes. Builds that have the same ones share the result."""
        if (key := json.dumps(changes, sort_keys=True, default=str)) not in self._changed:
            self._changed[key] = TrialBoards([load_platform(x, changes) for x in self.each])
        return self._changed[key]

    @property
    def with_free_host(self) -> "TrialBoards":
        """With a host and a link that take no time, which leaves the fabric's."""
        changes = {f"host.{key}": 0.0 for key in Host.model_fields if "_us" in key or "_ns" in key}
        if self.each[0].link:
            changes["link.setup_us"] = changes["link.duplex_gb_s"] = 0
            changes["link.to_card_gb_s"] = changes["link.to_host_gb_s"] = 1e9
        return self.changed(changes)

    def latencies_ms(self, design: Design, graph: Graph) -> Numbers:
        """Return the formula's latency on each board, for a sized design and a prepared graph."""
        costs: dict[str, Cost] = {}
        for stack in stacks(design, graph.distinct_tasks.values(), len(self.each)):
            costs |= stack.by_task(best_times_ms(design, stack, self._stacked))
        return np.broadcast_to(np.ravel(overlapped_ms(graph, costs)), len(self.each))

    @cached_property
    def _stacked(self) -> Platform:
        """One board whose constants of time are columns, with an entry for each of these."""
        links = [board.link for board in self.each if board.link]
        tables = {
            "memory": _stack(_Memories, [board.memory for board in self.each]),
            "host": _stack(Host, [board.host for board in self.each]),
            "link": _stack(_Links, links) if links else None,
        }
        return self.each[0].model_copy(update=tables)


def _stack(kind: type[Settings], tables: Sequence[Settings]) -> Settings:
    columns = {key: [getattr(table, key) for table in tables] for key in kind.model_fields}
    values: dict[str, Any] = {
        key: np.array(column, float)[:, None] if len(set(column)) > 1 else column[0]
        for key, column in columns.items()
    }
    return kind.model_construct(**values)
