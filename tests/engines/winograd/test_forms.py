"""The transforms, the splitting of kernels, and what they cost in accuracy."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.engines.winograd.error import MAX_ERROR, measured_error, transformed_fullness
from dse.engines.winograd.form import Form
from dse.engines.winograd.transforms import transform
from dse.graph import Precision, Window

FORMS = [Form(tile, kernel) for tile in (2, 4, 6) for kernel in (2, 3, 5)]


def direct(inputs, weights, stride=(1, 1)):
    patches = np.lib.stride_tricks.sliding_window_view(inputs, weights.shape[2:], (1, 2))
    return np.einsum("oiuv,iyxuv->oyx", weights, patches[:, :: stride[0], :: stride[1]])


@given(st.sampled_from([2, 4, 6]), st.integers(1, 5), st.data())
def test_a_transform_filters_any_fractions_exactly(tile, taps, data):
    def fractions(count):
        return np.array(data.draw(st.lists(st.fractions(), min_size=count, max_size=count)))

    inputs, weights, matrices = fractions(tile + taps - 1), fractions(taps), transform(tile, taps)
    outputs = matrices.outputs @ ((matrices.weights @ weights) * (matrices.inputs @ inputs))
    assert list(outputs) == [sum(inputs[at : at + taps] * weights) for at in range(tile)]
    assert all(isinstance(output, Fraction) for output in outputs)


@pytest.mark.parametrize("form", FORMS, ids=str)
@settings(max_examples=15, deadline=None)
@given(
    kernel=st.tuples(st.integers(1, 7), st.integers(1, 7)),
    stride=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    size=st.tuples(st.integers(7, 14), st.integers(7, 14)),
)
def test_every_form_equals_direct_convolution(form, kernel, stride, size):
    random = np.random.default_rng([*kernel, *stride, *size])
    inputs = random.integers(-(2**15), 2**15, (2, *size))
    weights = random.integers(-(2**15), 2**15, (2, 2, *kernel))
    outputs = form.convolve(inputs, weights, Window(kernel, stride))
    assert outputs.tolist() == direct(inputs, weights, stride).tolist()


@pytest.mark.parametrize(
    ("side", "stride", "multiplies"), [(2, 1, 9), (3, 1, 16), (5, 1, 36), (3, 2, 25), (5, 2, 49)]
)
def test_multiply_counts_are_those_of_cai_et_al(side, stride, multiplies):
    assert Form(2, 5).multiplies(Window((side, side), (stride, stride))) == multiplies


def test_a_9x9_kernel_is_nine_parts_of_sixteen_multiplies():
    assert Form(2, 3).multiplies(Window((9, 9))) == 9 * 16


def test_each_transformed_input_of_the_smallest_form_joins_two_inputs():
    assert abs(transform(2, 3).inputs).tolist() == [
        [1, 0, 1, 0],
        [0, 1, 1, 0],
        [0, 1, 1, 0],
        [0, 1, 0, 1],
    ]


@pytest.mark.parametrize(("tile", "bits"), [(2, 2), (4, 7), (6, 12)])
def test_inputs_grow_by_the_square_of_the_largest_row_sum(tile, bits):
    # The rows sum to 2, 10 and 50.
    assert Form(tile, 3).input_growth_bits == bits


def test_weights_take_a_step_at_which_their_transforms_just_fit():
    # Nine equal weights transform to 9 times one of them by F(2,3), and 49 times by F(4,3).
    weights, window = np.full((1, 1, 3, 3), 32767), Window((3, 3))
    for tile, gain in ((2, 9), (4, 49)):
        (fullness,) = transformed_fullness(Form(tile, 3), weights, window)
        assert fullness == pytest.approx(gain, rel=1e-3)
        assert gain * round(32767 / fullness) <= 32767


@pytest.mark.parametrize("precision", [Precision.INT8, Precision.INT16])
def test_only_the_forms_of_5x5_kernels_are_too_coarse(precision):
    coarse = {form for form in FORMS if measured_error(form, precision) > MAX_ERROR}
    assert coarse == {Form(2, 5), Form(4, 5), Form(6, 5)}


def test_the_limit_adds_a_tenth_to_the_noise_of_int8():
    random = np.random.default_rng(0)
    exact = [random.normal(size=shape) for shape in ((16, 6, 6), (16, 16, 3, 3))]
    rounded = [np.rint(x / abs(x).max() * 127) * abs(x).max() / 127 for x in exact]
    error = np.linalg.norm(direct(*rounded) - direct(*exact)) / np.linalg.norm(direct(*exact))
    assert (MAX_ERROR / error) ** 2 < 0.1
