"""Reading scans and data sets, and saying what they hold."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.facts import Facts
from octavo.core.labels import Label, LabelScheme, plain
from octavo.core.scan import DataSet, Scan
from octavo.io.accepted import is_reviewed
from octavo.io.datasets import Overrides, label_presence, listing_of, survey
from octavo.io.files import PathLike
from octavo.io.formats import read_file, read_scans
from octavo.io.inputs import Job

log = logging.getLogger(__name__)

Words = Sequence[str | int] | None


def read_all(path: PathLike, facts: Facts | None = None) -> list[Scan]:
    """Every scan in a file: an export can hold several series, and both eyes.

    A folder is read as the slices of one volume. `facts` supply what the file lacks.
    """
    return [(facts or Facts()).supply(scan, "option") for scan in read_scans(Path(path))]


def read(path: PathLike, facts: Facts | None = None) -> Scan:
    """The one scan in a file or a folder of slices. See `read_all`."""
    scan, *others = read_all(path, facts)
    if others:
        raise OctavoError(f"{path}: holds {len(others) + 1} scans; choose one from `read_all`")
    return scan


def read_unlabelled(folder: Path, jobs: Sequence[Job], limit: int) -> list[Bytes]:
    """An even sample of about `limit` B-scans of these files of a folder."""
    jobs = jobs[:: max(-(-len(jobs) // limit), 1)]
    pictures: list[Bytes] = []
    for job in jobs:
        try:
            pixels = job.scans()[0].pixels
        except OctavoError as error:
            log.warning("%s; left out", error)
        else:
            pictures += list(pixels[:: -(-len(pixels) * len(jobs) // limit)].copy())
    if not pictures:
        raise OctavoError(f"{folder}: holds no readable scan; check the path")
    return pictures


def overrides(
    layers: Words, regions: Words, patient_pattern: str | None, resize_masks: bool = False
) -> Overrides:
    """The options that every call on a data set shares."""
    words = [None if given is None else tuple(map(str, given)) for given in (layers, regions)]
    return Overrides(words[0], words[1], patient_pattern, resize_masks)


def read_dataset(
    folder: PathLike,
    *,
    layers: Words = None,
    regions: Words = None,
    patient_pattern: str | None = None,
    resize_masks: bool = False,
) -> DataSet:
    """Read a folder of images/ and masks/, logging its faults and its labels.

    `layers` and `regions` override what is inferred; each lists names or stored values.
    `patient_pattern` is a regular expression whose first group is a file name's patient.
    `resize_masks` stretches a mask of another size over its whole scan.
    """
    return open_dataset(folder, overrides(layers, regions, patient_pattern, resize_masks)).whole()


def open_dataset(folder: PathLike, said: Overrides) -> DataSet:
    """As `read_dataset`, with scans that are read on demand."""
    data = survey(Path(folder), said).opened()
    patients = len({scan.patient for scan in data.scans} - {None}) or "unknown"
    log.info("%d labelled scan(s) of %s patient(s).", len(data.scans), patients)
    for line in describe_scheme(data.scheme):
        log.info(line)
    return data


def describe_scheme(scheme: LabelScheme) -> list[str]:
    """A scheme in three lines, with each label's stored value."""
    roles = {
        "Background": [scheme.background],
        "Layers, top to bottom": scheme.layers,
        "Regions": scheme.regions,
    }

    def entry(label: Label) -> str:
        value = ":".join(map(str, label.value))
        return f"{label.name} ({value}{'; interrupts the layers' * label.interrupts})"

    return [f"{role}: {', '.join(map(entry, labels)) or 'none'}" for role, labels in roles.items()]


def inspect(
    path: PathLike,
    *,
    layers: Words = None,
    regions: Words = None,
    patient_pattern: str | None = None,
    resize_masks: bool = False,
) -> dict[str, Any]:
    """What a scan file or a data set holds, and what is wrong with it."""
    if not Path(path).is_dir() or not (is_reviewed(Path(path)) or listing_of(Path(path))):
        held_scans = read_scans(Path(path)) if Path(path).is_dir() else read_file(Path(path))
        each = [
            {**scan.facts(), "boundaries": list(scan.lines), "fundus": scan.fundus is not None}
            for scan in (held.whole() for held in held_scans)  # So that damage shows.
        ]
        return each[0] if len(each) == 1 else {"scans": each}

    found = survey(Path(path), overrides(layers, regions, patient_pattern, resize_masks))
    verdict = {"faults": found.faults + found.fatal, "usable": not found.fatal}
    if found.data is None:
        return {"scans": 0, **verdict}
    scans, scheme = found.data.scans, found.data.scheme
    held = label_presence(found.data).sum(axis=0).tolist()
    sizes = Counter(scan.image.shape for scan in scans)
    return {
        "scans": len(scans),
        "patients": len({scan.patient for scan in scans} - {None}) or None,
        "sizes": [{"rows": r, "columns": c, "scans": n} for (r, c), n in sizes.most_common()],
        **asdict(found.data.spacing),
        "device": found.data.device,
        "background": plain(scheme.background.value),
        "layers": [label.name for label in scheme.layers],
        "regions": [label.name for label in scheme.regions],
        "boundaries": list(scheme.boundaries),
        "labels": {
            x.name: {"value": plain(x.value), "scans": held[i], "interrupts": x.interrupts}
            for i, x in scheme.drawn.items()
        },
        **verdict,
    }
