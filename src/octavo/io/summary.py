"""A results folder's list of its scans, with the doubtful ones first, and of its failures."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from octavo.core.errors import OctavoError
from octavo.io.files import files_under, read_json, write_files
from octavo.io.results import RECORD
from octavo.io.tables import as_text

SUMMARY, FAILURES = "summary.csv", "octavo-failures.txt"
HEADER = "scan,confidence,flags\n"
RESAVED = re.compile(rb"(\xef\xbb\xbf)?scan[,;]confidence[,;]flags\r?\n")  # Also by a spreadsheet.
type Doubt = tuple[float | None, Sequence[str]]
"""A result's confidence and flags."""


def most_doubtful_first(doubt: Doubt) -> tuple[bool, float]:
    """A sort key."""
    return not doubt[1], doubt[0] or 0.0


def write_summary(out: Path, new: Mapping[Path, Doubt]) -> None:
    """List every result in the folder: these stems, and those of earlier runs."""
    path, doubts = out / SUMMARY, dict(new)
    if path.exists() and not RESAVED.match(path.read_bytes()):
        raise OctavoError(f"{path}: not as Octavo wrote it; move it away to get a new list")
    for record in files_under(out, []):
        if record.suffix == RECORD and (stem := record.with_suffix("")) not in doubts:
            try:
                stored = read_json(record)
            except OctavoError:  # Somebody else's file.
                continue
            if "checksums" in stored:
                doubts[stem] = stored["confidence"], stored["flags"]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [as_text(stem.relative_to(out).as_posix()), f"{confidence or 0:.3f}", "; ".join(flags)]
        for stem, (confidence, flags) in sorted(
            doubts.items(), key=lambda item: most_doubtful_first(item[1])
        )
    )
    write_files({path: (HEADER + text.getvalue()).encode(errors="replace")})


def write_failures(path: Path, failures: Sequence[str]) -> None:
    """A line for each failure of the latest run. Without any, there is no such file."""
    if failures:
        write_files({path: "".join(f"{line}\n" for line in failures).encode(errors="replace")})
    else:
        path.unlink(missing_ok=True)
