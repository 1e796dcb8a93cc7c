"""What graders have said of a result: a file for each grader and B-scan, beside the result."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np

from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.io.files import flat_json_bytes, read_json, write_files
from octavo.io.results import with_ending

FORMAT = 1
ENDING = ".review"
CENTRE = -1  # In place of a B-scan: the review that holds the grid's centre.

Verdict = Literal["accepted", "rejected", "ungradable"]
REFUSALS = ("rejected", "ungradable")


def grader_key(grader: str) -> str:
    """A grader's part of a file's name. Case and spacing make no other grader."""
    return hashlib.sha256(" ".join(grader.casefold().split()).encode()).hexdigest()[:12]


def to_runs(mask: Bytes) -> list[int]:
    """A mask, row by row, as value, length, value, length..."""
    flat = mask.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    return list(np.column_stack([flat[starts], np.diff(starts, append=len(flat))]).ravel().tolist())


def from_runs(runs: Sequence[int], shape: tuple[int, ...], labels: int) -> Bytes:
    """The inverse of `to_runs`."""
    values, lengths = np.array(runs, np.int64).reshape(-1, 2).T
    fits = 0 <= values.min() <= values.max() < labels and 0 < lengths.min() <= lengths.max() < 2**31
    if not fits or lengths.sum() != shape[0] * shape[1]:
        raise ValueError("the mask doesn't fit its scan")
    return np.repeat(values.astype(np.uint8), lengths).reshape(shape)


def to_lists(lines: Array) -> list[Any]:
    """Numbers to two decimals, with null for a blank."""
    return list(np.where(np.isfinite(lines), lines.astype(float).round(2), None).tolist())  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Review:
    """It holds all that the grader saw or drew, so a later model changes nothing in it."""

    grader: str
    bscan: int
    pixels_checksum: str
    model: str
    edits: str = ""
    revision: int = 0
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    verdict: Verdict | None = None
    corrected: bool = False
    centre: list[float] | None = None
    lines: list[Any] = field(default_factory=list, repr=False)
    mask: list[int] = field(default_factory=list, repr=False)

    @property
    def counts(self) -> bool:
        """False once all of it has been undone."""
        return bool(self.verdict or self.corrected or self.centre)

    def drawing(self, shape: tuple[int, ...], labels: int) -> tuple[Bytes, Floats]:
        """Its mask and boundaries."""
        lines = np.array(self.lines, np.float32).reshape(-1, shape[1])
        return from_runs(self.mask, shape, labels), lines


def _path(stem: Path, grader: str, bscan: int) -> Path:
    return (
        with_ending(stem, ENDING) / f"{grader_key(grader)}.{'centre' if bscan < 0 else bscan}.json"
    )


def _read(path: Path) -> Review:
    stored = read_json(path)
    if (version := stored.pop("format_version", None)) != FORMAT:
        raise OctavoError(f"{path}: review format version {version!r} is unknown; upgrade")
    try:
        return Review(**stored)
    except TypeError as error:
        raise OctavoError(f"{path}: damaged ({error}); restore it or delete it") from error


def read_review(stem: Path, grader: str, bscan: int) -> Review | None:
    """One grader's review of one B-scan, as it is on disk now."""
    return _read(path) if (path := _path(stem, grader, bscan)).exists() else None


def read_reviews(stem: Path, grader: str | None = None) -> list[Review]:
    """The reviews of a result that count: one grader's, or everybody's."""
    paths = with_ending(stem, ENDING).glob(
        f"{grader_key(grader) if grader else '[0-9a-f]*'}.*.json"
    )
    reviews = {path: _read(path) for path in sorted(paths)}
    for path, review in reviews.items():
        require_named(path, _path(stem, review.grader, review.bscan))
    return [review for review in reviews.values() if review.counts]


def require_named(path: Path, proper: Path) -> None:
    """A second copy, as a synchronised folder makes them, would count as another grader's."""
    if path.name != proper.name:
        raise OctavoError(f"{path}: a second copy of {proper.name}; keep one, under that name")


def write_review(stem: Path, review: Review) -> None:
    """Whole or not at all, and on the disk before this returns."""
    content = flat_json_bytes({"format_version": FORMAT, **vars(review)})
    write_files({_path(stem, review.grader, review.bscan): content}, durable=True)
