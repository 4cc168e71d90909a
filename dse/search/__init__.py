"""Find the best design of an engine for a graph and a board."""

from dse.search.bound import Outcome, Strategy, search
from dse.search.goal import Goal

__all__ = ["Goal", "Outcome", "Strategy", "search"]
