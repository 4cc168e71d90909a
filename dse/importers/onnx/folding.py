"""Evaluate nodes whose inputs are all constant, with ONNX's own shape inference and evaluator."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from onnx import NodeProto, checker, defs, helper, numpy_helper, shape_inference

from dse.graph.executor.functions import Array
from dse.importers.onnx.node import unsupported
from dse.importers.tracing.constant import SMALL, Constant, derive

_MAX_EVALUATED_SIZE = 2**20


def _evaluate(node: NodeProto, opset: int, output: int, *arrays: Array) -> Array:
    from onnx.reference import ReferenceEvaluator  # slow to load, and few models need it

    feeds = dict(zip(filter(None, node.input), arrays, strict=True))
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    inputs = [helper.make_empty_tensor_value_info(name) for name in feeds]
    graph = helper.make_graph([node], "constant", inputs, outputs)
    results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    return np.asarray(list(results)[output])


def fold(node: NodeProto, operands: Sequence[Constant], opset: int) -> list[Constant]:
    """Return the outputs. Their shapes come first, so that a huge one is never built here."""
    named = dict(zip(filter(None, node.input), operands, strict=True))
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(each.dtype), each.dims)
        for name, each in named.items()
    }
    data = {
        name: numpy_helper.from_array(each.value)
        for name, each in named.items()
        if each.load and each.size <= SMALL
    }
    try:
        schema = defs.get_schema(node.op_type, opset)
        inferred = shape_inference.infer_node_outputs(schema, node, types, data)
    except (checker.ValidationError, defs.SchemaError, shape_inference.InferenceError) as error:
        raise ValueError(error) from error
    outputs = []
    for index, name in enumerate(node.output):
        evaluate, tensor = partial(_evaluate, node, opset, index), inferred[name].tensor_type
        if tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim):
            dims = [dim.dim_value for dim in tensor.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            outputs.append(derive(evaluate, operands, dims, dtype))
        elif any(each.size > _MAX_EVALUATED_SIZE for each in operands):
            raise unsupported(f"a shape that depends on over {_MAX_EVALUATED_SIZE:,} constants")
        else:  # such as NonZero, whose shape depends on the values
            outputs.append(Constant.of(evaluate(*(each.value for each in operands))))
    return outputs
