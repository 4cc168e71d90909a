"""Cut a model at named tensors."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import TypeAlias, TypeVar

from dse.files.errors import InputError
from dse.graph import Graph, Terminal

# "NAME,NAME", or the names one by one.
Outputs: TypeAlias = str | Sequence[str] | None
Step = TypeVar("Step")


def parse_outputs(outputs: Outputs) -> tuple[str, ...]:
    """Return each name once. None leaves the model whole, and gives no names."""
    names = [name.strip() for name in outputs.split(",")] if isinstance(outputs, str) else outputs
    if names and not any(names):
        raise InputError("--outputs names no tensor. Give NAME,NAME, or leave it out.")
    return tuple(dict.fromkeys(filter(None, names or ())))


def check_names(wanted: Iterable[str], known: Collection[str]) -> None:
    for name in wanted:
        if name not in known:
            nearest = get_close_matches(name, known, n=3, cutoff=0)
            raise InputError(
                f"--outputs: no tensor or layer is named {name!r}. "
                f"The nearest names are {', '.join(map(repr, nearest))}."
            )


def leading_to(
    ends: Iterable[Hashable],
    steps: Sequence[Step],
    reads: Callable[[Step], Iterable[Hashable]],
    writes: Callable[[Step], Iterable[Hashable]],
) -> list[Step]:
    """Return those of the steps, which are in running order, that these tensors depend on."""
    needed, kept = set(ends), []
    for step in reversed(steps):
        if not needed.isdisjoint(writes(step)):
            kept.append(step)
            needed.update(reads(step))
    return kept[::-1]


def cut(graph: Graph, names: Sequence[str]) -> Graph:
    """Return the part of a graph that computes these layers, or outputs; all of it for none."""
    if not names:
        return graph
    known = {layer.name: Terminal.of(layer) for layer in graph.layers}
    known |= {terminal.name: terminal for terminal in graph.output_terminals}
    check_names(names, known)
    return ending_at(graph, [known[name] for name in names])


def ending_at(graph: Graph, outputs: Sequence[Terminal]) -> Graph:
    """Return the graph with these outputs, and only the layers and inputs that they need."""
    ends = tuple(dict.fromkeys(terminal.layer for terminal in outputs if terminal.layer))
    layers = leading_to(ends, graph.layers, lambda each: each.inputs, lambda each: [each.name])
    kept = {layer.name for layer in layers}
    inputs = tuple(terminal for terminal in graph.input_terminals if terminal.layer in kept)
    terminals = (inputs, tuple(outputs))
    return replace(graph, layers=tuple(layers), outputs=ends, terminals=terminals, source=None)
