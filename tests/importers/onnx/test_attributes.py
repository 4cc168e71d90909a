"""Every attribute is honoured, with onnxruntime as the judge, or refused by name."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import TensorProto

from dse.files.errors import InputError
from dse.importers.onnx import read

from .models import Net

FLAG, AXIS = [0, 1], range(-3, 4)
PAIR = [[1, 1], [2, 1], [2, 3]]
WINDOW = {
    "strides": PAIR,
    "dilations": [[1, 1], [2, 1]],
    "pads": [[1, 0, 0, 1], [1, 1, 1, 1]],
    "auto_pad": ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"],
}
POOL = WINDOW | {"ceil_mode": FLAG}
RESIZE = {
    "mode": ["nearest", "linear", "cubic"],
    "coordinate_transformation_mode": [
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"),
        *("asymmetric", "tf_crop_and_resize"),
    ],
    "nearest_mode": ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
    "cubic_coeff_a": [-0.5, -0.75],
    "exclude_outside": FLAG,
    "antialias": FLAG,
    "keep_aspect_ratio_policy": ["stretch", "not_larger"],
}
REDUCE = {"keepdims": FLAG, "noop_with_empty_axes": FLAG}
SQUARE = {"kernel_shape": [2, 3]}


def ties(n):
    return n.Round("x")


def counts(n, to=TensorProto.INT32):
    return n.Cast(n.Mul("x", 40.0), to=to)


# The opset, a node's builder, and the choices for each attribute, which may also be left out.
CASES = {
    "Conv": (19, lambda n, **a: n.conv("x", **a), WINDOW),
    "ConvTranspose": (
        19,
        lambda n, **a: n.ConvTranspose("x", n.weights(4, 2, 3, 3), **a),
        WINDOW | {"output_padding": [[1, 0]], "output_shape": [[12, 9], [7, 9]]},
    ),
    "MaxPool": (19, lambda n, **a: n.MaxPool("x", **SQUARE, **a), POOL),
    "AveragePool": (
        19,
        lambda n, **a: n.AveragePool("x", **SQUARE, **a),
        POOL | {"count_include_pad": FLAG},
    ),
    "LpPool": (19, lambda n, **a: n.LpPool("x", **SQUARE, **a), POOL | {"p": [1, 3]}),
    "Resize by scales": (19, lambda n, **a: n.Resize("x", "", [1, 1, 2.5, 0.75], **a), RESIZE),
    "Resize to sizes": (19, lambda n, **a: n.Resize("x", "", "", [1, 4, 1, 16], **a), RESIZE),
    "Resize of opset 10": (
        10,
        lambda n, **a: n.Resize("x", [1, 1, 0.7, 1.5], **a),
        {"mode": ["nearest", "linear"]},
    ),
    "Gemm": (
        19,
        lambda n, **a: n.Gemm(n.Reshape("x", [12, 16]), n.weights(16, 12), [0.5], **a),
        {"alpha": [0.5], "beta": [3.0], "transA": FLAG, "transB": FLAG},
    ),
    "ArgMax": (
        19,
        lambda n, **a: n.ArgMax(ties(n), **a),
        {"axis": AXIS, "keepdims": FLAG, "select_last_index": FLAG},
    ),
    "TopK": (
        19,
        lambda n, **a: n.TopK(ties(n), [2], outputs=2, **a)[1],
        {"axis": [1, 2, -1], "largest": FLAG},
    ),
    "ReduceL2": (19, lambda n, **a: n.ReduceL2("x", [1, -1], **a), REDUCE),
    "ReduceMean": (19, lambda n, **a: n.ReduceMean(counts(n), [2], **a), REDUCE),
    "ReduceLogSumExp": (19, lambda n, **a: n.ReduceLogSumExp(n.Mul("x", 99.0), **a), REDUCE),
    "Softmax of opset 11": (11, lambda n, **a: n.Softmax("x", **a), {"axis": AXIS}),
    "LRN": (19, lambda n, **a: n.LRN("x", size=3, **a), {"alpha": [2.0], "bias": [0.5]}),
    "LpNormalization": (
        19,
        lambda n, **a: n.LpNormalization(n.Relu("x"), **a),
        {"axis": AXIS, "p": [1, 2]},
    ),
    "Mod": (
        19,
        lambda n, **a: n.Mod(-70, n.Sub(n.Mul(counts(n, TensorProto.INT64), 2), 1), **a),
        {"fmod": FLAG},
    ),
    "Mod by a constant": (19, lambda n, **a: n.Mod(counts(n), np.int32(-7), **a), {"fmod": FLAG}),
    "Pad": (
        19,
        lambda n, **a: n.Pad("x", [0, 1, 2, -1, 0, 0, 1, 3], 0.5, **a),
        {"mode": ["constant", "reflect", "edge", "wrap"]},
    ),
    "Cast": (
        19,
        lambda n, to=TensorProto.FLOAT: n.Cast(n.Mul(counts(n), np.int32(53)), to=to),
        {"to": [getattr(TensorProto, name) for name in ("INT8", "UINT8", "UINT16", "FLOAT16")]},
    ),
    "Attention": (
        23,
        lambda n, **a: n.Attention(
            "x", y := n.Slice(n.Sin("x"), [0], [2], [1]), y, n.weights(6, 6), **a
        ),
        {"is_causal": FLAG, "scale": [0.7], "softcap": [1.5]},
    ),
}


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=40)
@given(st.data())
def test_attributes_are_honoured_or_refused(tmp_path_factory, case, data):
    opset, build, choices = CASES[case]
    optional = {name: st.sampled_from(values) for name, values in choices.items()}
    attributes = data.draw(st.fixed_dictionaries({}, optional=optional))
    net = Net(opset=opset)
    y = build(net, **attributes)
    try:
        net.run(y)
    except Exception:  # ONNX forbids this combination.
        assume(False)
    try:
        net.compare(y, tmp_path_factory.getbasetemp(), 1e-5)
    except InputError as error:
        refusal = str(error)
    else:
        return
    assert any(name in refusal or str(value) in refusal for name, value in attributes.items())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n: n.Relu("x", slope=0.5), "'Relu0'.* attribute 'slope', as 0.5, is not supported"),
        (lambda n: n.Relu("x", 2.0), "'Relu0'.* input 2 is not supported"),
        (lambda n: n.BatchNormalization("x", *np.ones((4, 4)), training_mode=1), "training_mode"),
        (lambda n: n.Cast("x", to=TensorProto.FLOAT8E5M2), "a cast to float8_e5m2"),
        (lambda n: n.Quant("x", 1.0, 0.0, 4.0, rounding_mode="LUCKY"), "rounding_mode 'LUCKY'"),
        (lambda n: n.MaxPool("x", kernel_shape=[1, 1], pads=[1] * 4), "wholly in the padding"),
    ],
)
def test_what_no_operator_reads_is_refused(build, message, tmp_path):
    net = Net()
    with pytest.raises(InputError, match=message):
        read(net.save(build(net), tmp_path))


def test_an_unread_attribute_may_have_its_default(tmp_path):
    net = Net()
    net.compare(net.BatchNormalization("x", *np.ones((4, 4)), training_mode=0), tmp_path)
