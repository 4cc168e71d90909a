"""Walk a schedule in SimPy, with ports, shared paths and DRAM contended."""

from dse.sim.simulator import Simulator, Span

__all__ = ["Simulator", "Span"]
