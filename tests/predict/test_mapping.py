"""The choice of tiles, against trying them one at a time."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dse
from dse.predict.mapping import plan, stacks, work_cost

DESIGNS = [
    {"engine": "winograd", "tn": 8, "tm": 12, "ports": 4, "tr": 8, "weight_depth": 64},
    {"engine": "tiled", "flow": "rtl", "tn": 4, "tm": 20, "tp": 2, "ports": 4, "paired": True},
    {"engine": "winograd", "flow": "rtl", "tn": 12, "tm": 4, "tp": 3, "map_depth": 512, "batch": 2},
]
LAYERS = st.builds(
    "conv({}, {}){}".format,
    st.integers(1, 70),
    st.sampled_from([1, 3]),
    st.sampled_from(["", "", " | max_pool(2)"]),
)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    def write(*layers):
        path = tmp_path_factory.mktemp("model") / "model.net"
        path.write_text("\n".join(["format 1", "input(5, 64, 32)", *layers]))
        return dse.load_model(path)

    return write


@settings(max_examples=6)
@given(st.lists(LAYERS, min_size=4, max_size=5), st.sampled_from(DESIGNS))
def test_no_number_of_slices_beats_the_choice_of_a_stack(network, layers, keys):
    """Each layer alone tries its tiles with slices that the candidates leave out as repeats."""
    result = dse.simulate(network(*layers), "zedboard", keys | {"clock_mhz": 100}, method="formula")
    design, board = result.design, result.platform
    for step in plan(design, design.prepare(result.graph), board):
        offered = design.mappings(step.task)
        shapes = set(zip(offered["rows"], offered["columns"], offered["winograd"], strict=True))
        rows = [(*x, *pair) for x in shapes for pair in product((1, 2, 3, 4, 6), (1, 2, 3, 4))]
        names = "rows", "columns", "winograd", "input_slices", "output_slices"
        every = dict(zip(names, np.array(rows).T, strict=True))
        times_ms = work_cost(design.work(step.task, board, every), design, board).time_ms
        chosen = work_cost(design.work(step.task, board, step.mapping), design, board).time_ms
        assert design.holds(step.task, step.mapping)
        assert chosen <= times_ms[design.holds(step.task, every)].min() * (1 + 1e-9)


def test_only_layers_of_one_shape_are_stacked(network):
    graph = network(*(f"conv({8 * n}, {k})" for n, k in enumerate([3, 3, 1, 3, 1, 3], 1)))
    design = dse.load_design(DESIGNS[0] | {"clock_mhz": 100})
    tasks = design.prepare(graph).tasks
    places = [[tasks.index(task) for task in stack.tasks] for stack in stacks(design, tasks)]
    # The first and the last also hand the frame over.
    assert places == [[0], [1, 3], [2, 4], [5]]


@pytest.mark.parametrize("tiles", ["best", "fixed"])
@pytest.mark.parametrize("keys", DESIGNS[:2])
def test_a_grid_in_many_batches_is_each_design_alone(network, monkeypatch, keys, tiles):
    monkeypatch.setattr("dse.search.grid.BATCH_VALUES", 2 if tiles == "fixed" else 400)
    monkeypatch.setattr("dse.search.grid._MOST_COSTS", 40)
    graph = network(
        "conv(20, 3) | max_pool(2)", "conv(24, 3, 2)", "conv(40, 3)", "conv(24, 3)", "conv(9, 1)"
    )
    design = keys | {"clock_mhz": 100, "tiles": tiles}
    axes = {"tn": [4, 6, 16], "tr": [2, 16, 40], "input_depth": [64, 1024]}
    arrays = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    grid = dse.latency_grid(graph, "zedboard", design, **arrays)
    assert np.isnan(grid[1]).all()
    for index in product((0, 2), range(3), range(2)):
        changes = {key: int(values[index]) for key, values in arrays.items()}
        alone = dse.simulate(graph, "zedboard", design, method="formula", changes=changes)
        assert grid[index] == pytest.approx(dse.latency_grid(graph, "zedboard", design | changes))
        # A grid leaves out what a layer's first weights add to the last store of the layer before.
        assert 0.98 * alone.latency_ms <= grid[index] <= alone.latency_ms + 1e-9
