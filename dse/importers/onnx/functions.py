"""Replace the calls of an ONNX file's own functions by their nodes."""

from onnx import ModelProto, checker, inliner

from dse.files.errors import InputError
from dse.importers.onnx.order import check_node_count

_MAX_NESTING = 32


def inlined(model: ModelProto) -> ModelProto:
    if not model.functions:
        return model
    sizes: dict[str, int] = {}
    for _ in range(_MAX_NESTING):
        sizes = {
            function.name: sum(sizes.get(node.op_type, 1) for node in function.node) + 1
            for function in model.functions
        }
    check_node_count(sum(sizes.get(node.op_type, 1) for node in model.graph.node))
    try:
        return inliner.inline_local_functions(model)
    except (checker.ValidationError, RuntimeError) as error:
        raise InputError("its functions are malformed. Export it without them.") from error
