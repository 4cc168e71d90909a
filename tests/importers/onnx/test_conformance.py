"""The ONNX package's own cases, for every operator that dse reads: each is right or refused."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from dse.files.errors import InputError
from dse.importers.onnx import read
from dse.importers.onnx.node import OPERATORS

from .models import real, run_frames


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    return [
        case
        for case in found
        if all(node.op_type in OPERATORS for node in case.model.graph.node)
        and all(
            info.type.HasField("tensor_type")
            and info.type.tensor_type.elem_type != TensorProto.STRING
            for info in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


def dequantized(node, integers, feeds):
    """dse gives real values, also where no one scale describes the integers."""
    if feeds[node.input[1]].size == 1:
        return integers
    kept = {a.name: a.i for a in node.attribute if a.name in ("axis", "block_size")}
    inverse = helper.make_node("DequantizeLinear", node.input, ["real"], **kept)
    return ReferenceEvaluator(inverse).run(None, feeds | {node.input[0]: integers})[0]


def outcome(case, has_initializers, path):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = case.data_sets[0]
    feeds = {info.name: as_array(x) for info, x in zip(model.graph.input, inputs, strict=True)}
    for name in list(feeds)[1:] if has_initializers else ():
        model.graph.initializer.append(numpy_helper.from_array(feeds[name], name))
    if [node.op_type for node in model.graph.node] == ["QuantizeLinear"]:
        outputs = [dequantized(model.graph.node[0], as_array(outputs[0]), feeds)]
    onnx.save(model, path)
    try:
        graph = read(path)
        found = run_frames(graph, feeds)
    except InputError:
        return "refused"
    if list(found) != [info.name for info in model.graph.output]:
        # Only picking boxes changes the outputs, and then it says so.
        return "refused" if "picking" in " ".join(graph.notes) else "other outputs"
    for terminal, y in zip(graph.output_terminals, map(as_array, outputs), strict=True):
        with np.errstate(over="ignore"):
            expected = real(y, terminal)
        # The cases in 16-bit floats round after every step.
        relative = {"float16": 2e-3, "bfloat16": 2e-2}.get(y.dtype.name, 1e-5)
        absolute = relative * np.abs(expected).max(initial=0, where=np.isfinite(expected))
        if found[terminal.name].shape != y.shape:
            return f"{terminal.name} is {found[terminal.name].shape}"
        if not np.allclose(found[terminal.name], expected, 1e-3, absolute, equal_nan=True):
            return f"{terminal.name} differs"
    return "right"


@pytest.mark.parametrize("has_initializers", [True, False])
def test_no_case_is_silently_different(cases, has_initializers, tmp_path):
    outcomes = {
        case.name: outcome(case, has_initializers, tmp_path / "case.onnx") for case in cases
    }
    assert {name: text for name, text in outcomes.items() if text not in ("right", "refused")} == {}
    # Refusing everything would pass the line above.
    counts = Counter(outcomes.values())
    assert counts["right"] > counts["refused"] * (3 if has_initializers else 1)
