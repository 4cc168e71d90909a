"""What the C simulation must count for a layer, read from the schedule that was simulated."""

import numpy as np

from dse.graph.executor.functions import Array
from dse.schedule import Loop, Node, Transfer, leaves

# In the order of `probe::Mover`.
_MOVERS = [("input", "read"), ("weights", "read"), ("store", "read"), ("store", "write")]


def scheduled_counts(schedule: Node, ports: int) -> Array:
    """Return the fields of `probe::Counts`."""
    compute_trips = requantize_trips = 0
    bursts, words = np.zeros((2, len(_MOVERS), ports))
    for leaf, count in leaves(schedule).items():
        if isinstance(leaf, Loop):
            compute_trips += int(count * leaf.trips)
        elif isinstance(leaf, Transfer):
            mover, made = _MOVERS.index((leaf.unit, leaf.direction)), count * leaf.bursts
            bursts[mover, : leaf.ports] += made
            words[mover, : leaf.ports] += made * leaf.words
            if leaf.direction == "write":
                requantize_trips += round(
                    float(leaf.ports * made * leaf.words * leaf.cycles_per_word)
                )
    return np.rint([compute_trips, requantize_trips, 0, *bursts.flat, *words.flat]).astype("<i8")
