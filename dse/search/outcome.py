"""What the search of one engine found, and how much of its space that rests on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dse.results import Result


@dataclass(frozen=True)
class Outcome:
    designs: int
    # None if nothing meets the goal.
    best: Result | None = None
    # Those that meet the goal.
    simulated: Sequence[Result] = ()
    strategy: str = ""
    # Through the formula for every layer; the rest were ruled out by the budget or a bound.
    designs_costed: int = 0
    proved_gap: float = 0.0
    # Why no design fits the budget, if none does.
    shortfalls: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        keys = ("strategy", "designs", "designs_costed", "proved_gap")
        return {key: getattr(self, key) for key in keys} | {"simulated": len(self.simulated)}
