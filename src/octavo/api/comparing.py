"""Comparing an eye's visits, and two sets of results."""

from __future__ import annotations  # For `inspect.signature`: some types are never loaded.

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from octavo.api.cases import Cases
from octavo.api.measuring import Table, facts_of
from octavo.core.errors import OctavoError
from octavo.io.files import PathLike
from octavo.io.sheets import cell
from octavo.measure import visits
from octavo.measure.case import Case
from octavo.measure.number import Wanted
from octavo.measure.quantities import numbers
from octavo.measure.reliability import agreement

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

type Key = tuple[str, str, str, str]
AGREEMENT = (
    *(
        "pattern",
        "structure",
        "zone",
        "quantity",
        "unit",
        "n",
        "bias",
        "lower_limit",
        "upper_limit",
    ),
    *("icc", "doubtful", "unchecked"),
)


def _measured(cases: Cases, wanted: Wanted | None) -> list[visits.Visit]:
    keys: dict[Key, Key] = {}  # One copy of each, for all scans.

    def measure(case: Case) -> visits.Visit:
        found = [
            n
            for n in numbers(case, wanted or Wanted())
            if n.quantity not in ("coverage", "confidence")
        ]
        values = {
            keys.setdefault((*n[:3], n.unit), (*n[:3], n.unit)): float(n.value) for n in found
        }
        return visits.Visit(
            facts_of(case) | {"settled": case.settled},
            values,
            frozenset(n.structure for n in found if n.unchecked),
        )

    return list(cases.each(measure))


def change_table(cases: Cases, wanted: Wanted | None = None, order: Sequence[str] = ()) -> Table:
    """Each eye's change from its first visit. `order` lists the visits, where names don't tell.

    Only with `cases.mix` is a change computed across devices or models.
    """
    mix, cases.mix = cases.mix, True
    try:
        scans = _measured(cases, wanted)
    finally:
        cases.mix = mix
    if not any(scan.facts["subject"] and scan.facts["visit"] for scan in scans):
        raise OctavoError("no scan has a subject and a visit; give them in a sheet, with --cohort")
    rows = list(visits.changes(scans, order, mix))
    for row in rows:
        if "structure" not in row:
            log.warning(
                "%s %s, visit %s: %s", row["subject"], row["eye"], row["visit"], row["note"]
            )
    cells = (
        [cell(row.get(name)) if row.get(name) != "" else None for name in visits.COLUMNS]
        for row in rows
    )
    return Table(visits.COLUMNS, cells, cases.failures)


class Comparison:
    """Two sets of results, paired by name, or else by subject, visit and eye."""

    def __init__(
        self, first: Cases | PathLike, second: Cases | PathLike, wanted: Wanted | None = None
    ) -> None:
        first, second = Cases.of(first), Cases.of(second)
        sides = [_measured(cases, wanted) for cases in (first, second)]
        self.failures = first.failures + second.failures
        by_name = _paired(sides, ("scan",))
        paired = [pair for pair in by_name if not _differ(*pair)]
        if len(paired) < len(by_name) or not paired:
            paired = _paired(sides, ("subject", "visit", "eye", "pattern")) or paired
        if not paired:
            raise OctavoError("the two sets share no scan; name them alike, or give --cohort")
        if left := sum(map(len, sides)) - 2 * len(paired):
            log.warning("%d scan(s) have no single partner in the other set; left out", left)
        # Kinds of scan stay apart: the difference between them would pass for agreement.
        self.pairs: dict[tuple[Any, ...], list[tuple[float, float, bool, bool]]] = defaultdict(list)
        for one, other in paired:
            pattern = one.facts["pattern"] or other.facts["pattern"]
            if first.beside and one.facts["model"] != other.facts["model"]:
                log.warning("%s: its graders corrected different models' lines", one.facts["scan"])
            doubtful = {one.facts["status"], other.facts["status"]} != {"ok"}
            for key in (key for key in one.values if key in other.values):
                marks = doubtful, key[0] in one.unchecked | other.unchecked
                self.pairs[pattern, *key].append((one.values[key], other.values[key], *marks))
        if not self.pairs:
            raise OctavoError(
                "the two sets share no structure in one unit; give both their spacing"
            )

    @classmethod
    def of_graders(cls, cases: Cases, wanted: Wanted | None = None) -> Comparison:
        """Two graders, on the B-scans that both have accepted. With more, `cases` names the two."""
        names = [cases.grader, cases.beside] if cases.grader and cases.beside else cases.graders()
        if len(names) != 2:
            found = ", ".join(map(str, names)) or "none"
            raise OctavoError(f"agreement needs two graders, and there are: {found}; name two")
        log.info("Differences are %s minus %s.", *names[::-1])
        sides = (
            replace(cases, grader=a, beside=b, mix=True, failures=[])
            for a, b in (names, names[::-1])
        )
        return cls(next(sides), next(sides), wanted)

    def table(self) -> Table:
        """Bland-Altman limits of second minus first, and the intraclass correlation."""
        rows: list[list[Any]] = []
        for key, pairs in self.pairs.items():
            first, second, *marks = np.transpose(pairs)
            counts = (int(mark[np.isfinite(first + second)].sum()) for mark in marks)
            rows.append([*key, *map(cell, agreement(first, second).values()), *counts])
        return Table(AGREEMENT, rows, self.failures)

    def _repr_html_(self) -> str:
        texts = (["" if c is None else escape(str(c)) for c in row] for row in self.table().rows)
        lines = ("".join(f"<td>{text}</td>" for text in row) for row in texts)
        head = "".join(f"<th>{name}</th>" for name in AGREEMENT)
        return f"<table><tr>{'<tr>'.join([head, *lines])}</table>{len(self.failures)} failed"

    def plot(
        self, structure: str = "retina", zone: str = "all", quantity: str = "thickness"
    ) -> Figure:
        """The Bland-Altman plot of one number."""
        from octavo.draw.plots import bland_altman

        for key, pairs in self.pairs.items():
            if key[1:4] == (structure, zone, quantity):
                first, second, *_ = np.transpose(pairs)
                title = f"{structure} {quantity}, {zone}" + f" ({key[0]})" * bool(key[0])
                return bland_altman(first, second, agreement(first, second), title, key[4])
        raise OctavoError(f"no {quantity} of {structure} in {zone}; choose a row of `table`")


def _differ(one: visits.Visit, other: visits.Visit) -> bool:
    """Whether two scans of one name are known to be of different eyes or kinds."""
    return any(
        len({one.facts[k], other.facts[k]} - {None}) > 1 for k in ("subject", "eye", "pattern")
    )


def _paired(
    sides: list[list[visits.Visit]], by: tuple[str, ...]
) -> list[tuple[visits.Visit, visits.Visit]]:
    def single(side: list[visits.Visit]) -> dict[tuple[Any, ...], visits.Visit]:
        keys = [tuple(scan.facts[name] for name in by) for scan in side]
        counts = Counter(keys)
        return {k: scan for k, scan in zip(keys, side, strict=True) if counts[k] == 1 and k[0]}

    first, second = map(single, sides)
    return [(scan, second[key]) for key, scan in first.items() if key in second]
