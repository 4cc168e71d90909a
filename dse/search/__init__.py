"""Find the best design of an engine for a graph and a board."""

from dse.search.goal import Goal
from dse.search.outcome import Outcome
from dse.search.search import Strategy, search

__all__ = ["Goal", "Outcome", "Strategy", "search"]
