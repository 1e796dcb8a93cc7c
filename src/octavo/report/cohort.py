"""The page for many scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from octavo.draw.plots import distributions, unit_sign
from octavo.measure.case import Case
from octavo.measure.number import Wanted
from octavo.measure.quantities import numbers
from octavo.report.html import render
from octavo.report.scan import main_structure

MAX_PLOTS = 9
type Column = tuple[str, str, str]
"""A structure, a zone and a unit."""


@dataclass(frozen=True)
class Entry:
    """A scan's row."""

    facts: dict[str, Any]
    values: dict[Column, float]
    unchecked: set[Column]


def entry_of(case: Case, facts: dict[str, Any], wanted: Wanted) -> Entry:
    """The main structure in every zone, and over the whole scan the other usual ones and fluid."""
    main, amount = (
        main_structure(case),
        "volume" if case.zones.mesh and case.scan.spacing.axial_um else "area",
    )
    asked = {case.span(*pair) for pair in wanted.between}
    kept = [
        n
        for n in numbers(case, wanted)
        if (n.structure == main and n.quantity == "thickness" and "column_" not in n.zone)
        or (n.zone == "all" and n.quantity == "cvi")
        or (n.zone == "all" and n.quantity == amount and not n.top)
        or (
            (n.zone, n.quantity) == ("all", "thickness")
            and (
                n.structure in ("retina", "RNFL", "GCIPL", "choroid") or (n.top, n.bottom) in asked
            )
        )
    ]
    values = {(n.structure, n.zone, n.unit): float(n.value) for n in kept}
    return Entry(facts, values, {(n.structure, n.zone, n.unit) for n in kept if n.unchecked})


def cohort_page(
    entries: Sequence[Entry], failures: Sequence[str], wanted: Wanted, version: str
) -> bytes:
    """Distributions, and a table with the doubtful scans first."""
    entries = sorted(entries, key=lambda e: (e.facts["status"] == "ok", e.facts["confidence"] or 0))
    columns = list(dict.fromkeys(column for entry in entries for column in entry.values))
    doubtful = np.array([entry.facts["status"] != "ok" for entry in entries])
    samples = {}
    kinds = np.array([entry.facts["pattern"] or "" for entry in entries])
    for structure, zone, unit in (c for c in columns if c[1] in ("all", "centre", "central")):
        values = np.array([entry.values.get((structure, zone, unit), np.nan) for entry in entries])
        named, counts = np.unique(kinds[values > 0], return_counts=True)
        for kind in named[counts > 1]:
            title = ", ".join(filter(None, (kind, structure, zone))) + f" ({unit_sign(unit)})"
            samples[title] = values[kinds == kind], doubtful[kinds == kind]
    return render(
        "cohort",
        entries=entries,
        columns=columns,
        facts=[
            k
            for k in (
                "subject",
                "visit",
                "eye",
                "device",
                "pattern",
                "source",
                "grader",
                "centred_on",
            )
            if any(e.facts[k] for e in entries)
        ],
        doubtful=int(doubtful.sum()),
        figure=distributions(dict([*samples.items()][:MAX_PLOTS])) if samples else None,
        corrected=sum(entry.facts["source"] == "correction" for entry in entries),
        failures=failures,
        wanted=wanted,
        version=version,
        models=list(dict.fromkeys(entry.facts["model"] for entry in entries)),
    )
