"""One target of a sweep, as a value that can be sent to a worker and recognised again."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import dse
from dse.engines.stream.filter import is_image_filter
from dse.files.bundled import data_folder
from dse.files.errors import DseError, InputError
from dse.graph import Graph, Layer
from dse.graph.detectors.tail import origin
from dse.graph.executor.movement import StridedIndex
from dse.graph.graph import remembered
from dse.graph.layer import WEIGHTED
from dse.predict.evaluate import simulate
from dse.search.exploration import Question, TooSlowError

# What `dse sweep --json` prints for a target.
SweepRow: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Target:
    question: Question
    settings: dict[str, Any]
    # The models that share the design, if there are several.
    members: tuple[Graph, ...] = ()

    @cached_property
    def label(self) -> str:
        values = "".join(f", {key}={value}" for key, value in self.settings.items())
        return f"{self.question.graph.name} on {self.question.platform.name}{values}"

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that could change the answer, dse's own code included."""
        question = self.question
        engine = Path(str(question.engine or question.pinned.get("engine")))
        engine_code = engine.read_bytes() if engine.is_file() else b""
        asked = vars(question) | {"graph": _digest(question.graph)}
        described = repr((asked, self.settings, engine_code, code_fingerprint()))
        return hashlib.sha256(described.encode()).hexdigest()[:16]


def answer(target: Target, expected_code: str) -> SweepRow:
    """Explore one target. This is all that a worker runs."""
    if code_fingerprint() != expected_code:
        raise InputError("A worker has another version of dse. Install the same one everywhere.")
    graph = target.question.graph
    question = replace(target.question, graph=_first_seen(graph, _coefficients(graph)))
    row: SweepRow = {
        "model": question.graph.name,
        "platform": question.platform.name,
        "set": target.settings,
    }
    try:
        found = question.answer()
    except DseError as error:
        is_mistake = isinstance(error, InputError)
        row |= {"try": list(error.options)} if isinstance(error, TooSlowError) else {}
        return row | {"best": None, "reason": str(error), "is_mistake": is_mistake}
    row |= found.to_dict() | {"reason": None}
    if target.members:
        design = row["best"]["design"]
        row["members_ms"] = {
            x.name: simulate(x, question.platform, design).latency_ms for x in target.members
        }
    # The store takes these out of the row.
    row["trials"] = [
        (engine, trial)
        for engine, outcome in found.outcomes.items()
        for trial in (outcome.optuna.trials if outcome.optuna else ())
    ]
    return row


@lru_cache(maxsize=8)
def _first_seen(graph: Graph, coefficients: str) -> Graph:
    """Each target arrives with a copy of its graph; the first copy has its passes worked out."""
    return graph


@remembered
def _digest(graph: Graph) -> str:
    return hashlib.sha256((repr(graph) + _coefficients(graph)).encode()).hexdigest()


@remembered
def _coefficients(graph: Graph) -> str:
    """Return a digest of the values that the layers keep, which graphs do not compare."""
    digest = hashlib.sha256()
    for layer in graph.layers:
        if isinstance(layer.parameters, StridedIndex):
            digest.update(repr((layer.name, layer.parameters)).encode())
            continue
        for key, array in layer.load_parameters().items():
            digest.update(repr((layer.name, key, array.dtype, array.shape)).encode())
            digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()


@cache
def code_fingerprint() -> str:
    code = sorted(Path(dse.__file__).parent.rglob("*.py"))
    stored_errors = sorted(data_folder("experiments").glob("*.*"))
    data_folders = {data_folder(name) for name in ("models", "platforms", "experiments")}
    paths = [path for path in code if data_folders.isdisjoint(path.parents)] + stored_errors
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def portable(graph: Graph) -> Graph:
    """Return the graph with no tie to its file, and with every value that a prediction reads.

    A network's weights stay at home. Those of a filter shape its hardware, and those that weigh a
    softmax's bins are a part of a detector's decoding.
    """
    is_network = not is_image_filter(graph)

    def detached(layer: Layer) -> Layer:
        if not layer.parameters or isinstance(layer.parameters, StridedIndex):
            return layer
        is_trained = layer.op in WEIGHTED and origin(graph, layer.inputs[0]).function != "softmax"
        if is_network and is_trained:
            return replace(layer, parameters=None)
        return replace(layer, parameters=partial(dict, layer.parameters()))

    return replace(graph, layers=tuple(map(detached, graph.layers)))


def row_cause(row: SweepRow) -> str:
    """Return why a row has no design, without the advice."""
    reason: str = row["reason"]
    return reason.partition(". ")[0].rpartition(": ")[2]


def members_text(row: SweepRow) -> str:
    """Return each model's own latency, if several share the row's design."""
    return ", ".join(f"{name} {ms:,.2f} ms" for name, ms in row.get("members_ms", {}).items())


def row_label(row: SweepRow) -> str:
    """Return a row's board, with the values that were set."""
    return ", ".join([row["platform"], *(f"{key}={value}" for key, value in row["set"].items())])
