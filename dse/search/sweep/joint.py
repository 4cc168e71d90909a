"""One design for several models, judged on a frame of each in turn.

Some passes look at a whole model, as those that find a detector's decoding or a quantised file's
floats do. So each model is prepared and scheduled alone, as `simulate` does it, and then joined.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby

from dse.engines import Design
from dse.engines.design import MappedTask
from dse.engines.stream.engine import StreamDesign
from dse.files.errors import InputError
from dse.graph import Graph, Task
from dse.graph.graph import remembered
from dse.predict.inputs import Progress
from dse.schedule.formula import Formula
from dse.search.baseline import Baseline, dpu_baseline
from dse.search.exploration import Exploration, Question


@dataclass(frozen=True)
class JointGraph(Graph):
    """Each layer's name starts with its model's, and a slash."""

    members: tuple[Graph, ...] = ()


class _PreparedGraph(JointGraph):
    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        """Each model hands over its own frame, and ends with its own decoding."""
        return tuple(task for member in self.members for task in member.tasks)


def joint_graph(graphs: Sequence[Graph]) -> Graph:
    """Return one graph that runs each of these in turn, at the highest precision among them."""
    return _joined(JointGraph, tuple(map(_prefixed, graphs)))


class JointQuestion(Question):
    def answer(self, progress: Progress = lambda fraction: None) -> Exploration:
        return _JointExploration(**vars(super().answer(progress)))

    def _asked_engines(self) -> dict[str, type[Design]]:
        engines = super()._asked_engines()
        shared = {x: _model_by_model(y) for x, y in engines.items() if y is not StreamDesign}
        if not shared:
            raise InputError(
                "a stream design is the pipeline of one filter, which other models cannot share. "
                "Leave out --joint or --engine."
            )
        return shared


class _JointExploration(Exploration):
    @cached_property
    def baseline(self) -> Baseline | None:
        return dpu_baseline(self.best, lambda dpu: _model_by_model(type(dpu))(**dict(dpu)))


@cache
def _model_by_model(engine: type[Design]) -> type[Design]:
    """Return the engine for joint graphs."""

    class JointDesign(engine):  # type: ignore[misc, valid-type]
        def prepare(self, graph: Graph) -> Graph:
            prepare = super().prepare
            if not isinstance(graph, JointGraph):
                return prepare(graph)  # type: ignore[no-any-return]
            return _prepared(graph, tuple(map(prepare, graph.members)))

        def overlapped(self, tasks: list[MappedTask], formula: Formula) -> list[MappedTask]:
            overlapped = super().overlapped
            models = groupby(tasks, lambda each: each.task.layer.name.partition("/")[0])
            return [step for _, own in models for step in overlapped(list(own), formula)]

    return JointDesign


def _prepared(graph: JointGraph, members: tuple[Graph, ...]) -> Graph:
    """Passes remember their graphs, so these are known by their identity, which is quick."""
    known, key = _preparations(graph), tuple(map(id, members))
    if key not in known:
        known[key] = _joined(_PreparedGraph, members)
    return known[key]


@remembered
def _preparations(graph: JointGraph) -> dict[tuple[int, ...], Graph]:
    return {}


def _joined(kind: type[JointGraph], members: tuple[Graph, ...]) -> JointGraph:
    precisions = [member.precision for member in members if member.precision]
    return kind(
        "+".join(member.name for member in members),
        tuple(layer for member in members for layer in member.layers),
        tuple(name for member in members for name in member.outputs),
        max(precisions, key=lambda x: x.bits) if len(precisions) == len(members) else None,
        members=members,
    )


def _prefixed(graph: Graph) -> Graph:
    def named(name: str) -> str:
        return name and f"{graph.name.replace('/', '|')}/{name}"

    layers = (
        replace(layer, name=named(layer.name), inputs=tuple(map(named, layer.inputs)))
        for layer in graph.layers
    )
    inputs, outputs = (
        tuple(replace(terminal, layer=named(terminal.layer)) for terminal in terminals)
        for terminals in (graph.input_terminals, graph.output_terminals)
    )
    return replace(
        graph,
        layers=tuple(layers),
        outputs=tuple(map(named, graph.outputs)),
        terminals=graph.terminals and (inputs, outputs),
    )
