"""The cohort sheet: a row per scan file, with its subject and visit and what the file lacks."""

import difflib
import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from octavo.core.errors import OctavoError
from octavo.core.facts import Facts
from octavo.core.scan import Scan
from octavo.core.stacks import Stack
from octavo.io.formats import without_suffix
from octavo.io.tables import BLANKS, heading, number, read_table

FACTS = {heading(field.name): field.name for field in fields(Facts)} | {"laterality": "eye"}


@dataclass(frozen=True)
class Row:
    """One row of the sheet."""

    number: int
    facts: Facts
    series: int | None

    def naming[P: Stack](self, scan: Scan[P], sheet: Path) -> Scan[P]:
        """The scan as this row's subject, by which messages then call it."""
        origins = {**scan.origins, "subject": "sheet"}
        return replace(scan, sheet=sheet, subject=self.facts.subject, origins=origins)


@dataclass(frozen=True)
class Cohort:
    """Rows by the parts of their file's path, in lower case."""

    path: Path
    rows: dict[tuple[str, ...], list[Row]]

    @classmethod
    def read(cls, path: Path) -> Cohort:
        """Columns that Octavo doesn't know, which may hold names, are never read."""
        header, body = read_table(path, "file")
        headings = [heading(cell) for cell in header]
        if "subject" not in headings:
            raise OctavoError(f"{path}: no column is headed 'subject'; add one, with study codes")
        for cell, word in zip(header, headings, strict=True):
            near = difflib.get_close_matches(word, [k for k in FACTS if k not in headings], 1, 0.8)
            near += ["axialum"] * (word in ("spacing", "axialmm", "axial"))
            if word not in FACTS and near:
                raise OctavoError(f"{path}: no column {cell!r} is known; is it {FACTS[near[0]]!r}?")
        rows = defaultdict(list)
        for place, row in body.items():
            cells = {k: v.strip() for k, v in zip(headings, row, strict=True)}
            cells = {k: v for k, v in cells.items() if v.casefold() not in BLANKS}
            try:
                if "file" not in cells or "subject" not in cells:
                    raise OctavoError("lacks its file or its subject; fill both in")
                given: dict[str, Any] = {FACTS[k]: v for k, v in cells.items() if k in FACTS}
                given |= {k: number(v) for k, v in given.items() if k.endswith("_um")}
                series = number(cells.get("series", ""))
                entry = Row(place, Facts(**given), None if math.isnan(series) else int(series))
            except (OctavoError, ValueError, OverflowError) as error:
                raise OctavoError(f"{path}, row {place}: {error}") from error
            parts = re.split(r"[\\/]+", _plain(cells["file"]))
            rows[tuple(part for part in parts if part not in ("", ".", ".."))].append(entry)
        return cls(path, dict(rows))

    def rows_of(self, source: Path) -> list[Row]:
        """The rows that name most of this file's path, with or without its ending."""
        whole = source.absolute()
        paths = [[_plain(part) for part in p.parts] for p in (whole, without_suffix(whole))]
        ends = (tuple(parts[start:]) for start in range(len(paths[0])) for parts in paths)
        return next((self.rows[end] for end in ends if end in self.rows), [])

    def rows_like(self, scan: Scan) -> list[Row]:
        """The rows of a scan whose file isn't on record, by its subject, visit and eye."""
        own = self._visits.get((scan.subject, scan.visit), [])
        return [
            row for row in own if None in (row.facts.eye, scan.eye) or row.facts.eye == scan.eye
        ]

    def name_of(self, row: Row) -> str:
        """`result_name`, with the row's number where another row has the same."""
        twins = [
            r
            for r in self._visits[row.facts.subject, row.facts.visit]
            if r.facts.eye == row.facts.eye
        ]
        return result_name(row.facts) + f"_row{row.number}" * (len(twins) > 1)

    @cached_property
    def _visits(self) -> dict[tuple[str | None, str | None], list[Row]]:
        visits = defaultdict(list)
        for row in (row for rows in self.rows.values() for row in rows):
            visits[row.facts.subject, row.facts.visit].append(row)
        return dict(visits)


def _plain(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).casefold()


def row_for(scan: Scan[Stack], rows: list[Row]) -> Row | None:
    """Of a file's rows, the one for this scan. In a file of several, eye and series choose."""
    if scan.series:
        rows = [row for row in rows if row.series in (None, scan.series)]
        rows = [
            row for row in rows if None in (row.facts.eye, scan.eye) or row.facts.eye == scan.eye
        ]
    if len({row.facts for row in rows}) > 1:
        numbers = " and ".join(str(row.number) for row in rows)
        raise OctavoError(f"rows {numbers} of the sheet disagree about one scan; keep one")
    return rows[0] if rows else None


def result_name(facts: Facts) -> str:
    """Subject, visit and eye, as a file name that every system allows."""
    name = "_".join(filter(None, (facts.subject, facts.visit, facts.eye)))
    name = re.sub(r"[^\w-]+", "-", name)[:120].lstrip("-") or "subject"
    return f"_{name}" if re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", name) else name
