"""The program's set-up run and its fingerprint, where a step's fields are at their limits."""

import numpy as np
import pytest

import dse
from dse.compiler.golden import GoldenModel
from dse.compiler.program.descriptors import step_dtype, step_layout
from dse.compiler.program.image import compile_program
from dse.compiler.program.registers import fingerprint
from dse.compiler.program.table import StepFormat
from dse.engines.core.schedule import target_spans
from dse.graph import Op
from dse.predict.mapping import plan

KEYS = {"flow": "rtl", "precision": "int8", "tn": 8, "tm": 8, "clock_mhz": 100, "ports": 1}


@pytest.mark.parametrize("loaders", [1, 2])
def test_kept_weights_that_fill_both_halves_load_in_two_steps(tmp_path, loaders):
    (tmp_path / "model.net").write_text("format 1\ninput(24, 1, 1)\nconv(8, 5)\n")
    keys = KEYS | {"keeps_weights": True, "paired": True, "weight_depth": 1, "fold_channels": 0}
    result = dse.simulate(
        tmp_path / "model.net", "rtl-bench", keys | {"ports": loaders, "weight_loaders": loaders}
    )
    design = result.design
    program = compile_program(GoldenModel(result.graph, design, ()), design, result.platform)
    start = program.setup_entry - program.constants_address
    steps = np.frombuffer(program.constants, step_dtype(design), 3, start)
    # Each of 25 taps in 3 slices is an entry of 8 words, which the loaders share.
    words = 8 // loaders
    assert design.weight_depth == 38
    assert steps["is_last"].tolist() == [0, 0, 1]
    assert steps["weights.words"].tolist() == [38 * words, 37 * words, 0]
    assert steps["weights.words"].max() < 2 ** step_layout(design)["weights"]["words"].bits
    assert steps["weights.buffer_address"][:2].tolist() == [0, 38]
    for port in range(loaders):
        offsets = steps[f"weights.address.port{port}"][:2] - program.constants_address
        assert offsets.tolist() == [8 * words * (75 * port + entry) for entry in (0, 38)]
    assert steps["compute.weight.start"][1:].tolist() == [0, 38]
    assert steps["compute.last_entry"][1:].tolist() == [37, 36]


def test_cores_that_count_a_load_in_other_bits_have_other_fingerprints():
    # Both have 10 address bits. A load takes up to 10,800 words in one and 18,432 in the other.
    keys = KEYS | {"tn": 12, "tm": 12}
    shallow, deep = (dse.load_design(keys | {"weight_depth": depth}) for depth in (300, 512))
    assert fingerprint(shallow) != fingerprint(deep)
    assert fingerprint(deep) == fingerprint(deep.replace(weight_depth=500, clock_mhz=50))


def test_a_table_takes_shared_values_and_each_arrays_own():
    form = StepFormat(dse.load_design(KEYS | {"tp": 2, "ports": 2}))
    steps = form.empty(4)
    form.put(steps[1::2], compute={"zero": -3, "y": {"start": np.array([[1, -1], [5, 6]])}})
    form.put(steps[:2], store={"half": True})
    assert steps["compute.zero"].tolist() == [0, -3, 0, -3]
    assert steps["compute.y.start"].tolist() == [0, 1, 0, 2**16 - 1]
    assert steps["array1.compute.y.start"].tolist() == [0, 5, 0, 6]
    assert steps["store.half"].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    "fields",
    [{"zero": 128}, {"zero": -129}, {"half": np.array([0, 2])}, {"half": -1}, {"last_entry": 1}],
)
def test_a_value_that_the_hardware_would_lose_is_refused(fields):
    form = StepFormat(dse.load_design(KEYS))
    with pytest.raises(AssertionError, match=r"compute\."):
        form.put(form.empty(2), compute=fields)


def test_the_planes_of_one_gathered_token_are_scheduled_as_one_span(shared):
    result = dse.simulate(shared / "numerics/tokens.onnx", "zcu102", KEYS, method="formula")
    design = result.design
    picks = [
        design.cut(design.job(x.task).calls[0], x.mapping)
        for x in plan(design, design.prepare(result.graph), result.platform)
        if x.task.layer.op is Op.GATHER and x.task.output_shape.pixels == 1
    ]
    assert max(cut.outputs.planes for cut in picks) > 1
    assert {target_spans(cut).number for cut in picks} == {1}
