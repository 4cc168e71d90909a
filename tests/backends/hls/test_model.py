"""The engine's model of the emitted kernel, on the layers that the C simulation is tried on."""

from hypothesis import given, settings
from hypothesis import strategies as st

import dse
from dse.predict.mapping import floor_cost, plan, work_cost


def steps(design, graph, board):
    graph = design.prepare(graph)
    return plan(design.sized_for(graph, board), graph, board)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), precision=st.sampled_from(["int8", "int16", "fp32"]))
def test_no_layer_beats_its_floor(random_network, seed, precision):
    random, board = random_network(seed), dse.load_platform("zcu102")
    design = random.design(precision)
    for step in steps(design, random.graph(rounds=1), board):
        floor, cost = floor_cost(design, step.task, board), work_cost(step.work, design, board)
        assert floor.time_ms <= cost.time_ms
        assert floor.traffic_bytes <= cost.traffic_bytes * (1 + 1e-9)
