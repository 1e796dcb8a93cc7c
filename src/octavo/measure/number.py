"""What a measure is asked, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from octavo.core.errors import OctavoError
from octavo.measure.case import Span
from octavo.measure.zones import MIN_COVERAGE


class Number(NamedTuple):
    """NaN is blank."""

    structure: str
    zone: str
    quantity: str
    value: float
    unit: str
    top: str = ""
    bottom: str = ""
    unchecked: bool = False


@dataclass(frozen=True)
class Wanted:
    """What to measure, beyond the usual."""

    between: Sequence[Span] = ()
    """More pairs of boundaries."""
    min_coverage: float = MIN_COVERAGE
    cvi: bool = False
    profiles: bool = False
    """Every column's thickness, for lines and circles."""

    def __post_init__(self) -> None:
        if not 0 <= self.min_coverage <= 1:
            raise OctavoError(f"the least coverage can't be {self.min_coverage:g}; give 0 to 1")
