"""The golden model's sums, against Python's integers."""

from dataclasses import replace

import numpy as np
import pytest

import dse
from dse.compiler.golden import GoldenModel


@pytest.mark.parametrize("layer", ["conv(2, 3)", "dense(2)"])
@pytest.mark.parametrize("channels", [8, 600, 4001])
def test_int8_sums_stay_exact_past_the_reach_of_float32(tmp_path, layer, channels):
    (tmp_path / "m.net").write_text(f"input({channels}, 3, 3)\n{layer}\n")
    keys = {"tn": 4, "tm": 4, "clock_mhz": 100, "precision": "int8", "exact_requantizer": True}
    graph, design = dse.load_model(tmp_path / "m.net"), dse.load_design(keys)
    random, name = np.random.default_rng(0), graph.layers[0].name
    frame = {name: random.uniform(0.8, 1, (channels, 3, 3)).astype("f4")}
    golden = GoldenModel(graph, design, [frame])
    ((operation, numbers),) = golden.numbers.items()
    weights = random.integers(100, 128, numbers.weights.shape, np.int8)
    inputs = golden.formats[name].encode(frame[name]).astype(int) - numbers.source_zero
    sums = weights.reshape(2, -1).astype(int) @ inputs.ravel()
    # The bias cancels the sum, and each count that is left becomes one step of the output.
    widths, stage = design.widths, replace(numbers.activations[0], zero=0)
    halves = np.full(2, 2 ** (widths.multiplier - 1))
    golden.numbers[operation] = replace(
        numbers,
        weights=weights,
        biases=[7, -7] - sums << widths.bias_fraction,
        shifts=np.full(2, widths.bias_fraction - widths.guard - 1),
        multipliers=halves,
        negative_multipliers=halves,
        activations=(stage, stage),
    )
    found = golden.run(frame)[operation.target].reshape(2, -1)
    assert found[:, found.shape[1] // 2].tolist() == [7, -7]
