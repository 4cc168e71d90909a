"""The cycles of a schedule by arithmetic, for one design or an array of them."""

from dse.formula.fold import Formula

__all__ = ["Formula"]
