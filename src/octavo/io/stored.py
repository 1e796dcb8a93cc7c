"""A result as it now stands on disk, with what its record says of its scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from octavo.core import boundaries
from octavo.core.arrays import Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.core.labels import LabelScheme
from octavo.core.scan import Scan, checksum
from octavo.core.segmentation import Segmentation
from octavo.core.stacks import Stack
from octavo.io import results
from octavo.io.cohort import Cohort, row_for
from octavo.io.files import PathLike
from octavo.io.formats import open_scans
from octavo.io.inputs import scans_in
from octavo.io.reviews import CENTRE, ENDING, REFUSALS, Review, grader_key, read_reviews


@dataclass(frozen=True, eq=False)
class Stored:
    """A result's files, by their path without an ending."""

    stem: Path
    record: dict[str, Any]
    scheme: LabelScheme
    scan: Scan
    """Without its pixels."""

    @classmethod
    def read(cls, stem: Path) -> Stored:
        """Reads only the record."""
        record = results.read_record(stem)
        try:
            scheme = LabelScheme.from_json(record["scheme"])
            return cls(stem, record, scheme, Scan.of_facts(record, stem))
        except (KeyError, TypeError, ValueError) as error:
            path = results.with_ending(stem, results.RECORD)
            raise OctavoError(f"{path}: missing or damaged; segment the scan again") from error

    @cached_property
    def edited(self) -> set[str]:
        """The endings of the files that somebody has changed."""
        return results.edited(self.stem, self.record)

    def segmentation(self, reviews: Sequence[Review] | None = None) -> Segmentation:
        """With corrections: boundaries follow an edited mask, and the mask an edited table.

        These reviews, or by default everybody's, then take the place of their B-scans.
        """
        return self.lazily(self.reviews() if reviews is None else reviews).whole()

    def lazily(self, reviews: Sequence[Review]) -> Segmentation[Stack]:
        """As `segmentation`. Where nobody has changed it, masks are read one by one."""
        found = results.read_result(self.stem, self.scheme, self.record, intact=not self.edited)
        if found.mask.shape != self.scan.shape:
            raise OctavoError(f"{self.stem}: its mask is not of its scan's size; restore it")
        for mask, lines in zip(found.mask, found.boundaries, strict=True) if self.edited else ():
            self._reconcile(mask, lines)
        return self.with_reviews(found.whole(), reviews) if reviews else found

    def reviews(self, grader: str | None = None) -> list[Review]:
        """One for each B-scan. Where several have reviewed it, `grader`'s counts."""
        own, key = read_reviews(self.stem), grader and grader_key(grader)
        preferred = {review.bscan for review in own if grader_key(review.grader) == key}
        own = [r for r in own if r.bscan not in preferred or grader_key(r.grader) == key]
        if len({review.bscan for review in own}) < len(own):
            names = " and ".join(sorted({review.grader for review in own}))
            raise OctavoError(
                f"{self.stem}: {names} have each reviewed it; choose one with --grader"
            )
        return own

    @cached_property
    def edits(self) -> str:
        """Identifies what has been changed in its files by other means than a review."""
        paths = (results.with_ending(self.stem, ending) for ending in sorted(self.edited))
        return "".join(map(results.source_checksum, paths))

    def drawing(self, review: Review) -> tuple[Bytes, Floats]:
        """A review's mask and boundaries."""
        folder = results.with_ending(self.stem, ENDING)
        if review.pixels_checksum != self.record["pixels_checksum"]:
            raise OctavoError(f"{folder}: is the review of another picture; move it away")
        if self.edits and self.edits != review.edits:
            raise OctavoError(
                f"{self.stem}: edited since its review; undo that, or move {folder.name}"
            )
        try:
            return review.drawing(self.scan.shape[1:], len(self.scheme.labels))
        except (ValueError, TypeError) as error:
            raise OctavoError(f"{folder}: damaged ({error}); restore it") from error

    def is_settled(self, reviews: Sequence[Review]) -> bool:
        """Whether every B-scan has a verdict, so that the model no longer matters."""
        judged = {review.bscan for review in reviews if review.verdict}
        return len(judged | {*self.scan.missing}) == self.scan.shape[0]

    def centre(self, reviews: Sequence[Review]) -> tuple[float, float] | None:
        """Where a grader has put the grid."""
        return next(((r.centre[0], r.centre[1]) for r in reviews if r.centre), None)

    def with_reviews(self, found: Segmentation, reviews: Sequence[Review]) -> Segmentation:
        """A B-scan that was turned down is blank."""
        own = [review for review in reviews if review.bscan != CENTRE]
        if not own:
            return found
        mask, lines, refused = found.mask.copy(), found.boundaries.copy(), []
        known = found.column_confidence
        sureness = np.ones(self.scan.shape[::2]) if known is None else known.copy()
        for review in own:
            at = review.bscan
            mask[at], lines[at] = self.drawing(review)
            if review.verdict in REFUSALS:
                mask[at], lines[at], sureness[at] = 0, np.nan, np.nan
                refused.append(review.verdict)
            elif review.verdict and not len(lines[at]):
                sureness[at] = 1
        flags = () if self.is_settled(own) else found.flags
        flags += tuple(f"{refused.count(kind)} B-scan(s) {kind}" for kind in sorted({*refused}))
        return replace(found, mask=mask, boundaries=lines, flags=flags, column_confidence=sureness)

    def _reconcile(self, mask: Bytes, lines: Floats) -> None:
        drawn, whole = boundaries.paint(lines, len(mask)), np.isfinite(lines).all(axis=0)
        # A region stands for the layer that it lay in.
        hidden = self.scheme.lesions.take(mask)
        bare = np.where(hidden & (drawn > 0), drawn, mask)
        differs = (drawn != bare) & (bare <= len(self.scheme.layers))
        if results.TABLE not in self.edited:
            traced = boundaries.from_mask(bare, self.scheme)
            moved = traced != np.ceil(lines - 0.5)  # The others keep their sub-pixel depth.
            np.copyto(lines, traced, where=moved & differs.any(axis=0))
        elif len(self.edited) == 1:
            np.copyto(mask, drawn, where=differs & whole)
        elif (differs & whole).any():
            raise OctavoError(
                f"{self.stem}: its mask and its boundary table were both edited, and disagree; "
                "delete the table to go by the mask, or restore the mask"
            )

    def named_by(self, sheet: Cohort | None, name: str) -> tuple[str, Scan]:
        """Its name and its facts by a cohort sheet, if there is one."""
        if sheet is None:
            return name, self.scan
        source, scan = self.record["source"], replace(self.scan, sheet=sheet.path)
        row = row_for(
            scan,
            sheet.rows_of(Path(source.replace("\\", "/"))) if source else sheet.rows_like(scan),
        )
        if row is None:
            which = f"a result of {scan.shape[0]} B-scan(s)" if source else self.stem.name
            raise OctavoError(f"{sheet.path}: has no row for {which}; add one")
        scan = row.naming(scan, sheet.path)
        return sheet.name_of(row) + scan.ending if source else name, row.facts.supply(scan, "sheet")

    def source(self, moved: Path | None = None) -> Path:
        """The scan's file, if it is still what it was."""
        path = moved or Path(self.record["source"] or self.stem)
        if not path.exists() or results.source_checksum(path) != self.record["source_checksum"]:
            cause = "has moved or changed" if self.record["source"] else "is not on record"
            raise OctavoError(f"{self.stem}: its scan's file {cause}; give its folder with --scans")
        return path

    def pictures(self) -> Scan:
        """The scan with its pixels."""
        return self.opened().whole()

    def opened(self, moved: Path | None = None) -> Scan[Stack]:
        """As `pictures`; see `open_scans`."""
        for scan in open_scans(self.source(moved)):
            if scan.shape[2] > self.scan.shape[2]:  # Beside its mask.
                scan = replace(scan, pixels=scan.whole().pixels[..., : self.scan.shape[2]])
            if checksum(scan.pixels) == self.record["pixels_checksum"]:
                return scan
        raise OctavoError(f"{self.stem}: its scan no longer reads the same; segment it again")


@dataclass(eq=False)
class Finder:
    """Reads results' scans from where they were, or from a folder to which they have moved."""

    folder: PathLike | None = None

    @cached_property
    def _moved(self) -> dict[str, Path]:
        files = [job.source for job in scans_in(Path(self.folder))] if self.folder else []
        return {results.source_checksum(path): path for path in files}

    @cached_property
    def _volumes(self) -> dict[str, Path]:
        folders = {path.parent for path in self._moved.values()}
        return {results.source_checksum(folder): folder for folder in folders}

    def __call__(self, stored: Stored) -> Scan:
        """The scan with its pixels."""
        return self.opened(stored).whole()

    def opened(self, stored: Stored) -> Scan[Stack]:
        """The same; see `open_scans`."""
        wanted = stored.record["source_checksum"]
        return stored.opened(self._moved.get(wanted) or self._volumes.get(wanted))


def discreet(message: object, stem: Path, sheet: Cohort | None) -> str:
    """With a sheet, messages leave out a result's own name, which can hold a patient's."""
    return str(message).replace(str(stem), "(a result)") if sheet else str(message)
