"""The B-scans that graders have accepted, as a data set."""

from collections.abc import Callable
from pathlib import Path

from octavo.core.errors import OctavoError
from octavo.core.scan import DataSet, LabelledScan, Scan, Spacing
from octavo.io import results
from octavo.io.reviews import ENDING, REFUSALS, read_reviews
from octavo.io.stored import Stored


def is_reviewed(folder: Path) -> bool:
    """Whether this is a folder of results of which any has a review."""
    return (folder / results.LABELS).is_file() and any(folder.rglob(f"*{ENDING}"))


def read_accepted(
    folder: Path, grader: str | None = None, pictures: Callable[[Stored], Scan] = Stored.pictures
) -> DataSet:
    """Of several graders, the latest counts, and a B-scan that any has turned down is left out."""
    scans, schemes, spacings = [], set(), set()
    unchecked: dict[str, None] = {}
    for name, stem in results.stems_under(folder).items():
        reviews = sorted(read_reviews(stem, grader), key=lambda review: review.time)
        refused = {r.bscan for r in reviews if r.verdict in REFUSALS}
        kept = {r.bscan: r for r in reviews if r.verdict == "accepted" and r.bscan not in refused}
        if not kept:
            continue
        stored = Stored.read(stem)
        pixels = pictures(stored).pixels
        schemes.add(stored.scheme)
        unchecked |= dict.fromkeys(stored.record["unchecked"])
        spacings.add(stored.scan.spacing)
        for bscan, review in sorted(kept.items()):
            mask = stored.drawing(review)[0]
            page, image = bscan if len(pixels) > 1 else None, pixels[bscan].copy()
            scans.append(LabelledScan(name, image, mask, stored.scan.subject, page))
    if not scans:
        raise OctavoError(f"{folder}: no B-scan is accepted yet; accept some in `octavo review`")
    if len(schemes) > 1:
        raise OctavoError(f"{folder}: its results differ in their labels; train on each subfolder")
    spacing = spacings.pop() if len(spacings) == 1 else Spacing()
    return DataSet(tuple(scans), schemes.pop(), spacing, unchecked=(*unchecked,))
