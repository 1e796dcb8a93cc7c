"""Tables as people save them, and boundary tables: `bscan`, `column`, then the boundaries."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from octavo.core.arrays import Floats
from octavo.core.errors import OctavoError
from octavo.io.limits import reading

TITLE_ROWS = 30  # How far down a header may stand.
_FORMULA_SIGNS = {"=", "+", "-", "@"}
BLANKS = {"", "nan", "na", "n/a", "#n/a", "-", "null", "none"}


def as_text(name: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{name}" if name.lstrip()[:1] in _FORMULA_SIGNS else name


def heading(cell: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", cell.casefold().replace("μ", "u"))


def read_table(path: Path, key: str) -> tuple[list[str], dict[int, list[str]]]:
    """The row that holds the heading `key`, and the rows under it that aren't empty, by number."""
    with reading(path):
        if path.suffix.casefold() == ".xlsx":
            rows = _sheet(path)
        else:
            try:
                text = path.read_text("utf-8-sig")
            except UnicodeDecodeError as error:
                raise OctavoError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error
            top = text.split("\n", TITLE_ROWS)[:TITLE_ROWS]
            marks = [m for m in ",;\t|" if _header_at(list(csv.reader(top, delimiter=m)), key) >= 0]
            mark = max(marks, key=text.count, default=",")
            rows = list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True))
    if (at := _header_at(rows[:TITLE_ROWS], key)) < 0:
        raise OctavoError(f"{path}: no column is headed {key!r}; add that heading")
    header = [cell.strip() for cell in rows[at]]
    width = max(i for i, cell in enumerate(header, 1) if cell)
    named = [heading(cell) for cell in header if cell]
    if twice := [cell for cell in header if cell and named.count(heading(cell)) > 1]:
        raise OctavoError(f"{path}: two columns are headed {twice[0]!r}; keep one")
    body = {}
    for number, row in enumerate(rows[at + 1 :], at + 2):
        if len(row) != width:
            if "".join(row[max(width, len(header)) :]).strip():
                raise OctavoError(
                    f"{path}: row {number} has {len(row)} cells under {width} headings; "
                    "with decimal commas, separate the cells by semicolons"
                )
            row = (row + [""] * width)[:width]
        if "".join(row).strip() and row != rows[at][:width]:
            body[number] = row
    return header[:width], body


def _header_at(rows: list[list[str]], key: str) -> int:
    return next((i for i, row in enumerate(rows) if key in map(heading, row)), -1)


def _sheet(path: Path) -> list[list[str]]:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        sheet = load_workbook(file, read_only=True, data_only=True).worksheets[0]
        return [
            ["" if cell is None else str(cell).removesuffix(" 00:00:00") for cell in row]
            for row in sheet.iter_rows(values_only=True)
        ]


def number(cell: str) -> float:
    """With a decimal point or comma; NaN if blank."""
    try:
        return float(cell)
    except ValueError:
        if cell.strip().casefold() in BLANKS:
            return np.nan
        if re.fullmatch(r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*", cell):
            return float(cell.replace(",", "."))
        raise ValueError(f"{cell!r} is not a number") from None


def boundary_table(boundaries: Floats, names: Sequence[str]) -> bytes:
    """Boundaries of shape (B-scans, boundaries, columns) as CSV."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(["bscan", "column", *map(as_text, names)])
    table = io.BytesIO()
    table.write(text.getvalue().encode())
    for bscan, lines in enumerate(boundaries):
        # One formatting call per B-scan is several times as fast as one per row.
        template = "".join(f"{bscan},{x}{',%.2f' * len(lines)}\n" for x in range(lines.shape[1]))
        table.write((template % tuple(lines.T.ravel().tolist())).replace("nan", "").encode())
    return table.getvalue()


def read_own_table(path: Path, bscans: int, columns: int) -> Floats:
    """A table that is exactly as `boundary_table` wrote it, at five times the speed."""
    text = path.read_bytes().rpartition(b"\n0,0,")[2]
    text = text.replace(b"\n", b",").replace(b",,", b",nan,").replace(b",,", b",nan,")
    cells = np.fromstring(b"0,0," + b"nan" * text.startswith(b",") + text[:-1], np.float32, sep=",")
    return np.ascontiguousarray(cells.reshape(bscans, columns, -1)[..., 2:].swapaxes(1, 2))


def read_lines(path: Path, bscans: int, columns: int) -> dict[str, Floats]:
    """Each boundary of a table, of shape (B-scans, columns). Rows that it lacks are blank."""
    header, body = read_table(path, "column")
    for place in reversed(range(len(header))):  # A column of remarks is no boundary.
        words = [row[place].strip().casefold() for row in body.values()]
        remarks = {*words} - BLANKS and not any(re.match(r"[-+.,]?\d", word) for word in words)
        if remarks and heading(header[place]) not in ("bscan", "column"):
            for row in (header, *body.values()):
                del row[place]
    headings = [heading(cell) for cell in header]
    if "bscan" not in headings and bscans > 1:
        raise OctavoError(f"{path}: no column is headed 'bscan', which a volume needs; add one")
    try:
        cells = np.array([number(cell) for row in body.values() for cell in row], np.float32)
    except ValueError as error:
        raise OctavoError(f"{path}: {error}; correct that cell") from error
    cells = cells.reshape(-1, len(header)).T
    cells[np.isinf(cells)] = np.nan
    x = cells[headings.index("column")]
    z = cells[headings.index("bscan")] if "bscan" in headings else 0 * x
    inside = (z >= 0) & (z < bscans) & (x >= 0) & (x < columns) & (x % 1 == 0) & (z % 1 == 0)
    if not inside.all():
        at = int(inside.argmin())
        raise OctavoError(
            f"{path}: row {list(body)[at]}: B-scan {z[at]:g}, column {x[at]:g} is not among the "
            f"scan's {bscans} x {columns}; count both from 0"
        )
    places = z.astype(np.intp) * columns + x.astype(np.intp)
    lines = np.full((len(header), bscans * columns), np.nan, np.float32)
    lines[:, places] = cells
    named = [i for i, word in enumerate(headings) if header[i] and word not in ("bscan", "column")]
    if not np.array_equal(lines[named][:, places], cells[named], equal_nan=True):
        raise OctavoError(f"{path}: two rows give one column different depths; keep one")
    return {re.sub("^'(?=[=+@-])", "", header[i]): lines[i].reshape(bscans, columns) for i in named}


def read_boundary_table(path: Path, names: Sequence[str], bscans: int, columns: int) -> Floats:
    """The inverse of `boundary_table`."""
    lines = {heading(name): line for name, line in read_lines(path, bscans, columns).items()}
    if missing := [name for name in names if heading(name) not in lines]:
        raise OctavoError(f"{path}: lacks the heading {missing[0]!r}; restore that column")
    return np.stack([lines[heading(name)] for name in names], axis=1)
