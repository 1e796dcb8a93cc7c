"""Tables of measurements."""

from __future__ import annotations  # For `inspect.signature`: some types are never loaded.

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octavo.api.cases import Cases
from octavo.core.errors import OctavoError
from octavo.core.extras import require
from octavo.io.files import PathLike
from octavo.io.sheets import cell, widened, write_table
from octavo.io.summary import FAILURES, write_failures
from octavo.measure.case import Case
from octavo.measure.number import Wanted
from octavo.measure.quantities import numbers

if TYPE_CHECKING:
    from pandas import DataFrame

FACTS = (
    *("subject", "visit", "eye", "device", "pattern", "source", "model", "centred_on"),
    *("status", "confidence", "flags", "grader", "reviewed"),
)
TIDY = (
    "scan",
    "structure",
    "zone",
    "quantity",
    "value",
    "unit",
    "top",
    "bottom",
    "unchecked",
    *FACTS,
)


class Table:
    """Rows that are worked out as they are written, so that their number doesn't matter."""

    def __init__(
        self, columns: Sequence[str], rows: Iterable[Sequence[Any]], failures: list[str]
    ) -> None:
        self.columns, self.rows, self.failures = columns, rows, failures

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """As .csv or .xlsx. What couldn't be measured is left out, and listed in `failures`.

        Those are also written to a file beside it.
        """
        write_table(Path(path), self.columns, self.rows, overwrite)
        write_failures(Path(f"{path}.{FAILURES}"), self.failures)

    def frame(self) -> DataFrame:
        """As a data frame. If anything couldn't be measured, that is an error."""
        require("pandas", "pandas")
        from pandas import DataFrame

        frame = DataFrame(self.rows, columns=list(self.columns))
        if self.failures:
            raise OctavoError("\n".join(self.failures))
        return frame


def facts_of(case: Case) -> dict[str, Any]:
    """The scan's name, and FACTS."""
    scan, centre = case.scan, case.zones.centre
    return {
        "scan": case.name,
        **{name: getattr(scan, name) for name in FACTS[:5]},
        "source": case.source,
        "model": case.model,
        "centred_on": centre.origin if centre else None,
        "status": case.status,
        "confidence": cell(case.found.confidence) if case.found else None,
        "flags": "; ".join(case.flags) or None,
        "grader": "; ".join(case.graders) or None,
        "reviewed": case.reviewed or None,
    }


def tidy_rows(case: Case, wanted: Wanted) -> list[list[Any]]:
    """One scan's rows, under TIDY."""
    name, *facts = facts_of(case).values()
    return [
        [
            name,
            *n[:3],
            cell(float(n.value)),
            n.unit or None,
            n.top or None,
            n.bottom or None,
            n.unchecked,
            *facts,
        ]
        for n in numbers(case, wanted)
    ]


def measurement_table(
    cases: Cases, wanted: Wanted | None = None, wide: bool = False, scheduler: str = "none"
) -> Table:
    """A row per scan, structure, zone and quantity; or, if `wide`, a row per scan.

    `scheduler` is that of `segment_files`.
    """
    asked = wanted or Wanted()

    def record(case: Case) -> dict[str, Any]:
        found = numbers(case, asked)
        unchecked = "; ".join(dict.fromkeys(n.structure for n in found if n.unchecked)) or None
        values = {"_".join(filter(None, (*n[:3], n.unit))): cell(float(n.value)) for n in found}
        return {**facts_of(case), "unchecked": unchecked, **values}

    def rows() -> Iterator[list[Any]]:
        for own in cases.each(lambda case: tidy_rows(case, asked), scheduler):
            yield from own

    columns, cells = widened(cases.each(record, scheduler)) if wide else (TIDY, rows())
    return Table(columns, cells, cases.failures)


def measurements(
    inputs: Cases | PathLike | Sequence[PathLike], wanted: Wanted | None = None, wide: bool = False
) -> DataFrame:
    """`octavo measure`'s table, for results or for scan files with their own boundaries."""
    return measurement_table(Cases.of(inputs), wanted, wide).frame()
