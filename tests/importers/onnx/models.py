"""Build ONNX models, and run them in onnxruntime and in dse."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from dse.graph.executor import run_graph
from dse.importers.onnx import read

onnxruntime.set_default_logger_severity(4)


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def real(values, terminal):
    """Return what a terminal's numbers in the file stand for."""
    values = np.asarray(values).astype(np.float32)
    return (values - terminal.zero_point) * np.float32(terminal.scale or 1)


def run_frames(graph, feeds):
    """Return the outputs by name, given the file's inputs by name. It runs a frame at a time."""
    first = graph.input_terminals[0]
    count = 1 if first.batch_axis is None else np.shape(feeds[first.name])[first.batch_axis]
    results = []
    for index in range(count):
        inputs = {}
        for terminal in graph.input_terminals:
            x = real(feeds[terminal.name], terminal)
            x = x if terminal.batch_axis is None else x.take([index], terminal.batch_axis)
            inputs[terminal.layer] = terminal.to_layer(x)
        results.append(run_graph(graph, inputs, keep=graph.outputs))
    outputs = {}
    for terminal in graph.output_terminals:
        frames = [terminal.from_layer(each.get(terminal.layer)) for each in results]
        is_single = count == 1 or not terminal.layer
        outputs[terminal.name] = (
            frames[0] if is_single else np.concatenate(frames, terminal.batch_axis)
        )
    return outputs


def rms_error(found, expected):
    assert found.shape == expected.shape
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


class Net:
    """`net.Relu(x)` appends a node. Arrays, lists and numbers become initialisers."""

    def __init__(self, dims=(1, 4, 6, 8), opset=17, dtype=TensorProto.FLOAT):
        self.dims, self.opset, self.dtype, self.nodes, self.constants = dims, opset, dtype, [], []
        self.random = np.random.default_rng(0)

    def weights(self, *dims):
        return self.random.normal(size=dims).astype(np.float32)

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == float else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, **attributes):
            name = f"{kind}{len(self.nodes)}"
            names = [f"{name}_{index}" for index in range(outputs)]
            inputs = list(map(self._name, inputs))
            self.nodes.append(helper.make_node(kind, inputs, names, name, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def conv(self, x, inputs=4, outputs=4, **attributes):
        return self.Conv(
            x, self.weights(outputs, inputs, 3, 3), self.weights(outputs), **attributes
        )

    def model(self, outputs):
        x = helper.make_tensor_value_info("x", self.dtype, self.dims)
        names = [outputs] if isinstance(outputs, str) else outputs
        ys = list(map(helper.make_empty_tensor_value_info, names))
        graph = helper.make_graph(self.nodes, "net", [x], ys, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, outputs, folder):
        onnx.save(self.model(outputs), folder / "net.onnx")
        return folder / "net.onnx"

    def frames(self):
        """A symbolic size is 3. Integers fill their type's range."""
        dims = [3 if isinstance(size, str) else size for size in self.dims]
        dtype, random = helper.tensor_dtype_to_np_dtype(self.dtype), np.random.default_rng(1)
        if dtype.kind == "f":
            return random.normal(size=dims).astype(dtype)
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, dims, dtype, True)

    def run(self, output):
        x = self.frames()
        return x, session(self.model(output)).run(None, {"x": x})[0]

    def compare(self, output, folder, tolerance=1e-4, input_shape=None):
        """Compare with onnxruntime, in the file's own shape and order, and return the graph."""
        x, expected = self.run(output)
        graph = read(self.save(output, folder), input_shape)
        found, expected = (
            run_frames(graph, {"x": x})[output],
            real(expected, *graph.output_terminals),
        )
        assert found.shape == expected.shape
        limit = tolerance * np.abs(expected).max(initial=1, where=np.isfinite(expected))
        np.testing.assert_allclose(found, expected, atol=limit, rtol=0)
        return graph

    def check(self, output, folder, tolerance=1e-4):
        """As `compare`, but return the layers after the input."""
        return self.compare(output, folder, tolerance).layers[1:]
