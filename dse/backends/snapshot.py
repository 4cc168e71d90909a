"""Keep a project's model, board and design beside its sources, for make to quantise later."""

import io
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from dse.engines import Design
from dse.engines.design_files import design_table, find_engine
from dse.files.errors import InputError, emit_again
from dse.files.text import read_text
from dse.graph import Graph, Parameters
from dse.graph.graph import marked
from dse.hardware import Platform
from dse.importers import load_model
from dse.predict.results import Result

_FORMAT = 2
_SNAPSHOT, _TRAINED = "project.json", "trained.npz"


class Snapshot(NamedTuple):
    graph: Graph
    platform: Platform
    design: Design


def snapshot_files(result: Result) -> dict[str, str | bytes]:
    """Trained values stay in the model's file; only a graph that has no file brings them along."""
    graph = result.graph
    is_trained = any(layer.parameters for layer in graph.layers)
    bare = replace(
        graph,
        layers=tuple(replace(layer, parameters=None) for layer in graph.layers),
        source=graph.source if is_trained else None,
    )
    document = {
        "format": _FORMAT,
        "graph": asdict(bare),
        "design": design_table(result.design),
        "platform": result.platform.model_dump(mode="json"),
        "has_trained_file": is_trained and not graph.source,
    }
    files: dict[str, str | bytes] = {_SNAPSHOT: json.dumps(document) + "\n"}
    if document["has_trained_file"]:
        files[_TRAINED] = _archive(graph)
    return files


def python_files() -> dict[str, str]:
    """Tell make which interpreter has dse, and keep that path out of version control."""
    return {".python": sys.executable + "\n", ".gitignore": "build/\nhls_project/\n.python\n"}


def read_snapshot(folder: Path) -> Snapshot:
    path = folder / _SNAPSHOT
    try:
        document = json.loads(read_text(path))
        if document["format"] != _FORMAT:
            raise ValueError(f"format {document['format']}")
        graph = TypeAdapter(Graph).validate_python(document["graph"])
        table = document["design"]
        _, engine = find_engine(table["engine"], folder, str(path))
        design = engine.class_for(table).model_validate(table)
        platform = Platform.model_validate(document["platform"])
        graph = _unarchive(graph, folder / _TRAINED) if document["has_trained_file"] else graph
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise InputError(
            f"{path}: damaged, or from another version of dse. {emit_again(folder)}"
        ) from error
    return Snapshot(_reload(graph, path) if graph.source else graph, platform, design)


def _archive(graph: Graph) -> bytes:
    arrays = {
        f"{index}.{key}": values
        for index, layer in enumerate(graph.layers)
        for key, values in layer.load_parameters().items()
    }
    data = io.BytesIO()
    np.savez(data, **arrays)  # type: ignore[arg-type]
    return data.getvalue()


def _unarchive(graph: Graph, path: Path) -> Graph:
    trained: dict[str, Parameters] = {}
    with np.load(path) as archive:
        for name, values in archive.items():
            index, _, key = name.partition(".")
            trained.setdefault(graph.layers[int(index)].name, {})[key] = values
    return marked(graph, "parameters", {name: each.copy for name, each in trained.items()})


def _reload(graph: Graph, snapshot: Path) -> Graph:
    assert graph.source
    try:
        loaded = load_model(*graph.source)
    except InputError as error:
        raise InputError(f'{snapshot}: its "source" holds the weights, but {error}') from error
    if loaded.layers != graph.layers:
        raise InputError(
            f"{graph.source[0]}: its layers have changed since this project was written. "
            "Emit the project again."
        )
    return loaded
