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

    @property
    def coverage(self) -> str:
        if not self.best:
            return f"none of {self.designs:,} designs meets the limits"
        return (
            f"{self.best.latency_ms:,.2f} ms, proved within {self.proved_gap:.1%} of the best of "
            f"{self.designs:,} designs ({self.designs_costed:,} costed, the rest bounded)"
        )

    def to_dict(self) -> dict[str, Any]:
        keys = ("strategy", "designs", "designs_costed", "proved_gap")
        return {key: getattr(self, key) for key in keys} | {"simulated": len(self.simulated)}
