"""Data sets: scans and their labels, read and checked."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np
from PIL import Image

from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.labels import IGNORE, LabelScheme, plain
from octavo.core.scan import DataSet, LabelledScan, Spacing
from octavo.core.shelves import OnDemand, Shelf
from octavo.core.work import in_threads
from octavo.io import traced
from octavo.io.accepted import is_reviewed, read_accepted
from octavo.io.description import FILE_NAME, Description, describe, read_description
from octavo.io.files import child, files_under
from octavo.io.formats import suffix_of
from octavo.io.labelled import OWN_LINES, Labelled, read_pair
from octavo.io.listings import Listing, Pair, name_in, paired, scan_and_label_folders, scan_files
from octavo.io.masks import to_picture, with_unlabelled
from octavo.io.pictures import encode
from octavo.io.published import recognise
from octavo.io.schemes import read_masks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overrides:
    """What a command's options say about a data set. They win over dataset.toml."""

    layers: tuple[str, ...] | None = None
    regions: tuple[str, ...] | None = None
    patient_pattern: str | None = None
    resize_masks: bool = False

    def applied_to(self, said: Description) -> Description:
        """The description with these options in force."""
        if self.layers is not None:
            said = replace(said, layers=self.layers, regions=self.regions, boundaries=())
        elif self.regions is not None:
            moved = {word.casefold() for word in self.regions}
            kept = said.layers and tuple(w for w in said.layers if w.casefold() not in moved)
            names = said.boundaries if kept == said.layers else ()
            said = replace(said, layers=kept, regions=self.regions, boundaries=names)
        if self.patient_pattern:
            said = replace(said, patient_pattern=self.patient_pattern, patients={})
        return replace(said, resize_masks=said.resize_masks or self.resize_masks)


@dataclass
class Survey:
    """A data set as far as it can be read, and everything that is wrong with it."""

    data: DataSet | None = None
    faults: list[str] = field(default_factory=list)
    """Faults that can be passed safely, by leaving a file out or by knowing of them."""
    fatal: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Those of `faults` that cost a labelled scan."""
    checksums: dict[str, str] = field(default_factory=dict)
    """For each scan, that of all its pixels, labelled or not."""

    def usable(self) -> DataSet:
        """As `opened`, in memory."""
        return self.opened().whole()

    def opened(self) -> DataSet:
        """The data set, after reporting every fault at once. Its scans are read on demand."""
        if self.fatal or self.data is None:
            raise OctavoError("\n".join([*self.faults, *self.fatal]))
        for fault in self.faults:
            log.warning(fault)
        return self.data


def listing_of(folder: Path) -> Listing | None:
    """A folder's files as a data set, if they are one."""
    files = files_under(folder)
    if published := recognise(folder, files):
        return published
    if folders := scan_and_label_folders(folder):
        return paired(*folders)
    own = [path for path in scan_files(files) if suffix_of(path) in OWN_LINES]
    root = child(folder, "images") or folder
    pairs = [Pair(name_in(root, p), p, p) for p in own if p.is_relative_to(root)]
    return Listing(pairs) if pairs else None


def survey(
    folder: Path, overrides: Overrides | None = None, like: LabelScheme | None = None
) -> Survey:
    """Read and check a data set. See `read_masks` for `like`."""
    if not folder.is_dir():
        raise OctavoError(f"{folder}: no such folder; give one that holds images/ and masks/")
    if is_reviewed(folder):
        try:
            data, said = read_accepted(folder), (overrides or Overrides()).applied_to(Description())
        except OctavoError as error:
            raise OctavoError(str(error).replace("--scans", "`octavo retrain --scans`")) from error
        named = (replace(s, patient=said.patient_of(s.name) or s.patient) for s in data.scans)
        return Survey(replace(data, scans=tuple(named)))
    if not (listing := listing_of(folder)):
        raise OctavoError(f"{folder}: no images/ and masks/ here; give the folder that holds both")
    found, said = Survey(faults=listing.faults, fatal=listing.fatal), listing.said
    try:
        if path := child(folder, FILE_NAME):
            own, silent = read_description(path), Description()
            stated = {
                f.name for f in fields(own) if getattr(own, f.name) != getattr(silent, f.name)
            }
            said = replace(said, **{name: getattr(own, name) for name in stated})
    except OctavoError as error:
        found.fatal.append(str(error))
    said = (overrides or Overrides()).applied_to(said)

    items, images, pictures = _read_all(listing, said, found)
    if not items:
        found.fatal.append(f"{folder}: no readable scan has a mask; name each mask as its scan")
        return found
    found.checksums = {item.name: item.checksum for item in items}
    try:
        scheme, scans, masks = _decode(items, images, pictures, said, like)
        kept = [i for i, mask in enumerate(masks) if _is_labelled(scans[i], mask, scheme)]
        described = dict(zip(kept, _described([scans[i] for i in kept], said), strict=True))
    except OctavoError as error:
        found.fatal.append(f"{folder}: {error}")
        return found
    spacings = {item.spacing for item in items}
    spacing = spacings.pop() if len(spacings) == 1 and said.spacing == Spacing() else said.spacing
    loaded = OnDemand(lambda i: replace(described[i], image=images[i], mask=masks[i]), kept)
    found.data = DataSet(loaded, scheme, spacing, said.device)
    _check_labels(found.data, {item.name: item.labels for item in items}, found)
    unknown = [scan.name for scan in described.values() if scan.patient is None]
    if unknown and (said.patient_pattern or said.patients):
        found.fatal.append(
            f"{folder}: no patient for {len(unknown)} scan(s), such as {unknown[0]}; "
            "make the pattern or the list of patients cover every scan"
        )
    return found


def _is_labelled(scan: LabelledScan, mask: Bytes, scheme: LabelScheme) -> bool:
    """In a volume, a B-scan without any layer is one that nobody labelled."""
    blank = scan.page is not None and scheme.layers and not mask.any()
    return scan.lines is not None or not (blank or mask.min() == IGNORE)


def _described(scans: list[LabelledScan], said: Description) -> list[LabelledScan]:
    """With their patients, devices, bases and states, as far as the description has them."""
    if said.patient_pattern or said.patients:
        scans = [replace(scan, patient=said.patient_of(scan.name)) for scan in scans]
    scans = [
        replace(scan, device=said.device_of(scan.name), bases=said.bases.get(scan.name, ()))
        for scan in scans
    ]
    if said.diseased is None:
        return scans
    listed = {word.casefold() for word in said.diseased}
    names = [{scan.name.casefold(), (scan.patient or "").casefold()} for scan in scans]
    if unknown := listed.difference(*names):
        raise OctavoError(
            f"diseased lists {min(unknown)!r}, which is no scan or patient; correct it"
        )
    return [replace(s, diseased=bool(own & listed)) for s, own in zip(scans, names, strict=True)]


def _read_all(
    listing: Listing, said: Description, found: Survey
) -> tuple[list[Labelled], Sequence[Bytes], Sequence[Image.Image]]:
    """Each file without its pictures; then every B-scan's own, and every stored mask."""

    def read(pair: Pair) -> list[Labelled] | str:
        try:
            return read_pair(pair, said.resize_masks, listing.also_background)
        except OctavoError as error:
            return f"{error}; left out"

    items, images, masks = [], Shelf[Bytes](), Shelf[Image.Image]()
    for result in in_threads(read, listing.pairs):
        if isinstance(result, str):
            found.faults.append(result)
            found.unreadable.append(result)
            continue
        for item in result:
            images.extend(scan.image for scan in item.bscans)
            masks.extend(item.masks)
            items.append(replace(item, bscans=[scan.bare() for scan in item.bscans], masks=[]))
    return items, images, masks


def _decode(
    items: list[Labelled],
    images: Sequence[Bytes],
    pictures: Sequence[Image.Image],
    said: Description,
    like: LabelScheme | None,
) -> tuple[LabelScheme, list[LabelledScan], Sequence[Bytes]]:
    """Every B-scan, with its lines if it has any, and every mask of indices."""
    scans = [scan for item in items for scan in item.bscans]
    if not any(item.lines for item in items):
        scheme, masks = read_masks(pictures, said, like)
        return scheme, scans, masks
    if not all(item.lines for item in items):
        raise OctavoError("some scans have masks and others boundaries; label them all one way")
    wet = any(item.fluid is not None for item in items)
    scheme = traced.scheme_of([item.lines for item in items], ["fluid"] * wet)
    drawings = [
        (lines, None if item.fluid is None else item.fluid[i])
        for item in items
        for i, lines in enumerate(traced.stacked(item.lines, scheme))
    ]

    def painted(place: int) -> Bytes:
        lines, fluid = drawings[place]
        mask = traced.sparse_mask(lines, len(images[place]))
        if fluid is not None:
            mask[fluid] = len(scheme.layers) + 1
        return mask

    scans = [replace(s, lines=lines) for s, (lines, _) in zip(scans, drawings, strict=True)]
    return scheme, scans, Shelf(map(painted, range(len(scans))))


def label_presence(data: DataSet) -> np.ndarray:
    """Whether each scan (first axis) holds each label."""
    count = len(data.scheme.labels)
    return np.array([Image.fromarray(s.mask).histogram()[:count] for s in data.scans]) > 0


def _check_labels(data: DataSet, files: dict[str, Path], found: Survey) -> None:
    held = label_presence(data)
    for index, label in data.scheme.drawn.items():
        if len(held) > 1 and held[:, index].sum() == 1:
            found.faults.append(
                f"{files[data.scans[int(held[:, index].argmax())].name]}: only this mask holds "
                f"{label.name} (value {plain(label.value)}); check it, or label more; kept"
            )
    unnamed = {
        x.value for x in data.scheme.drawn.values() if x.name.startswith(("region", "layer"))
    }
    if len(held.T) == 3 and unnamed == {(1,), (255,)} and not held[:, 1:].all(axis=1).any():
        found.fatal.append(
            f"{next(iter(files.values())).parent}: some masks use 1 and the others 255; save them "
            f"alike, or name both in {FILE_NAME} if they are two labels"
        )


def write_dataset(
    folder: Path, like: DataSet, scans: Iterable[Sequence[LabelledScan]], sparse: bool = False
) -> None:
    """Write scans, each a list of B-scans, into an empty folder, in the scheme of `like`.

    `sparse` says that they may hold unlabelled pixels, even if those of `like` hold none.
    """
    (folder / "images").mkdir()
    (folder / "masks").mkdir()
    patients: dict[str, str] = {}
    bases: dict[str, Iterable[str]] = {}
    sparse = sparse or any(IGNORE in scan.mask for scan in like.scans)
    scheme = with_unlabelled(like.scheme) if sparse else like.scheme

    def picture(mask: Bytes) -> Image.Image:
        assert sparse or mask.max() < len(scheme.labels)
        return to_picture(np.minimum(mask, len(scheme.labels) - 1), scheme)

    def write(pages: Sequence[LabelledScan]) -> LabelledScan:
        name = pages[0].name + (".png" if len(pages) == 1 else ".tif")
        (folder / "images" / name).write_bytes(encode([Image.fromarray(p.image) for p in pages]))
        (folder / "masks" / name).write_bytes(encode([picture(page.mask) for page in pages]))
        return pages[0]

    for scan in in_threads(write, scans):
        if scan.patient:
            patients[scan.name] = scan.patient
        if scan.bases:
            bases[scan.name] = scan.bases
    unlabelled = scheme.labels[-1] if sparse else None
    (folder / FILE_NAME).write_bytes(describe(like, patients, bases, unlabelled))
