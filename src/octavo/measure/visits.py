"""The change in each eye from its first visit to each later one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from octavo.core.errors import OctavoError

COLUMNS = (
    *("subject", "eye", "pattern", "first_visit", "visit", "structure", "zone", "quantity"),
    *(
        "first",
        "value",
        "change",
        "unit",
        "status",
        "unchecked",
        "source",
        "model",
        "device",
        "note",
    ),
)
FIRST_WORDS = ("baseline", "bl")
_DATE = re.compile(r"(19[89]|20[0-9])\d([-/.]?)(0[1-9]|1[0-2])\2[0-3]\d")
_NUMBER = r"(?<!\d)\d{1,4}(?!\d)"  # A longer one may be a date in any order.


@dataclass(frozen=True)
class Visit:
    """One scan's numbers, by structure, zone, quantity and unit."""

    facts: dict[str, Any]
    values: dict[tuple[str, str, str, str], float]
    unchecked: frozenset[str] = frozenset()


def in_order(visits: Iterable[str], given: Sequence[str] = ()) -> list[str]:
    """Visits from the first to the last, in lower case, where their names leave no doubt."""
    names = {visit.casefold() for visit in visits}
    if given:
        return [word.casefold() for word in given]
    # Change is counted from the baseline, so a screening visit is left out.
    first, rest = (
        [w for w in FIRST_WORDS if w in names],
        sorted(names - {*FIRST_WORDS, "screening"}),
    )
    forms = {re.sub(r"[\s_]", "", re.sub(_NUMBER, "#", name)) for name in rest}
    if all(map(_DATE.fullmatch, rest)):
        return first + sorted(rest, key=lambda name: re.sub(r"\D", "", name))
    if len(rest) < 2 and first:
        return first + rest
    signed = any(re.search(r"(^|\s)-\d", name) for name in rest)
    if len(forms) == 1 and forms.pop().count("#") == 1 and not signed:
        return first + sorted(rest, key=lambda name: int(re.findall(_NUMBER, name)[0]))
    raise OctavoError(
        f"can't tell the order of the visits {', '.join(rest[:4])}; list them with --visits, or "
        "give dates as 2024-03-31"
    )


def changes(scans: Sequence[Visit], visits: Sequence[str], mix: bool) -> Iterator[dict[str, Any]]:
    """Rows of COLUMNS. A visit that gives no change has one row, whose note says why."""
    eyes: dict[tuple[str, ...], dict[str, list[Visit]]] = defaultdict(lambda: defaultdict(list))
    for scan in scans:
        facts = scan.facts
        if lacking := [name for name in ("subject", "visit", "eye") if not facts[name]]:
            known = {name: facts[name] for name in ("subject", "eye", "pattern", "visit")}
            yield {**known, "note": f"{facts['scan']}: its {' and '.join(lacking)} is unknown"}
        else:
            key = facts["subject"], facts["eye"], facts["pattern"] or ""
            eyes[key][facts["visit"].casefold()].append(scan)
    order = in_order((visit for own in eyes.values() for visit in own), visits)
    dated = not visits and all(map(_DATE.fullmatch, order))  # Then each eye has its own.
    for eye, own in eyes.items():
        for visit in (visit for visit in own if visit not in order):
            note = "not among the visits in order; see --visits"
            yield dict(zip(COLUMNS, eye, strict=False)) | {"visit": visit, "note": note}
        if not own.keys() & {*order}:
            continue
        first, *later = [visit for visit in order if visit in own or not dated]
        names = dict(zip(COLUMNS, (*eye, first), strict=False))
        for visit in (first, *later):
            if note := _obstacle(own[first], own[visit], mix):
                yield {**names, "visit": visit, "note": note}
            elif visit != first:
                yield from _rows({**names, "visit": visit}, own[first][0], own[visit][0])


def _obstacle(first: list[Visit], later: list[Visit], mix: bool) -> str:
    if not later:
        return "missing visit"
    if len(later) > 1:
        return f"duplicate visit: {', '.join(scan.facts['scan'] for scan in later)}"
    if len(first) != 1:
        return f"the first visit is {'a duplicate' if first else 'missing'}"
    reviewed = first[0].facts.get("settled") or later[0].facts.get("settled")
    for name in () if mix else ("device",) if reviewed else ("device", "model"):
        if first[0].facts[name] != later[0].facts[name]:
            return f"another {name} than at the first visit"
    return ""


def _rows(names: dict[str, str], first: Visit, later: Visit) -> Iterator[dict[str, Any]]:
    states = {first.facts["status"], later.facts["status"]}
    status = next(word for word in ("refused", "doubtful", "ok") if word in states)
    moved = first.facts["centred_on"] != later.facts["centred_on"]
    both = {
        name: "; ".join(filter(None, dict.fromkeys((first.facts[name], later.facts[name]))))
        for name in ("source", "model", "device")
    }
    for key, value in later.values.items():
        before = first.values.get(key, np.nan)
        yield {
            **names,
            **dict(zip(("structure", "zone", "quantity", "unit"), key, strict=True)),
            "first": before,
            "value": value,
            "change": value - before,
            "status": status,
            "unchecked": key[0] in first.unchecked | later.unchecked,
            **both,
            "note": "the zones were centred differently" * (moved and key[1] != "all")
            if key in first.values
            else "the first visit lacks this zone or unit",
        }
