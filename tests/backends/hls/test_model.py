"""The engine's model of the emitted kernel, on the layers that the C simulation is tried on."""

from hypothesis import given, settings
from hypothesis import strategies as st

import dse


@settings(max_examples=15)
@given(
    seed=st.integers(0, 2**32),
    precision=st.sampled_from(["int8", "int16", "fp32"]),
    arrays=st.integers(1, 4),
)
def test_no_layer_beats_its_floor(floor_and_best, random_network, seed, precision, arrays):
    random, board = random_network(seed), dse.load_platform("zcu102")
    design = random.design(precision)
    design = design.replace(tp=1 if design.is_float else min(arrays, design.ports))
    graph = design.prepare(random.graph(rounds=1))
    design = design.sized_for(graph, board)
    for task in (x for x in graph.tasks if not x.layer.in_place):
        floor, cost = floor_and_best(design, task, board)
        assert floor.time_ms <= cost.time_ms
        assert floor.time_ms - floor.closing_ms <= cost.time_ms - cost.closing_ms
        assert floor.gain_ms >= cost.gain_ms
        assert floor.traffic_bytes <= cost.traffic_bytes * (1 + 1e-9)
