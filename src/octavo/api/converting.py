"""Scans, results and data sets in the formats of other tools."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import octavo
from octavo.api.batches import Batch, as_paths, each_scan
from octavo.core.errors import OctavoError
from octavo.core.facts import Facts
from octavo.core.scan import DataSet, Scan
from octavo.core.stacks import Stack
from octavo.core.work import Progress, silent
from octavo.io import nnunet, results
from octavo.io.cohort import Cohort
from octavo.io.datasets import Overrides, survey
from octavo.io.files import PathLike, flat_json_bytes, json_bytes, new_folder, write_new
from octavo.io.formats.volumes import to_nifti
from octavo.io.inputs import Job, plan
from octavo.io.pictures import encode
from octavo.io.results import with_ending
from octavo.io.reviews import REFUSALS, Review
from octavo.io.stored import Stored, discreet
from octavo.io.tables import boundary_table
from octavo.recipes.validation import groups_of

log = logging.getLogger(__name__)

SPELLINGS = {"tif": "tiff", "nii": "nifti", "niigz": "nifti", "dcm": "dicom", "nnunetraw": "nnunet"}
SCANS, RESULTS = ("png", "tiff", "nifti"), ("nifti", "dicom")


def convert(
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    to: str,
    *,
    facts: Facts | None = None,
    cohort: PathLike | None = None,
    slices: bool = False,
    identity: bool = False,
    patient_pattern: str | None = None,
    resize_masks: bool = False,
    grader: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Scans to png, tiff or nifti; folders of results to nifti or dicom; data sets to nnunet.

    `facts`, `cohort` and `slices` are those of `segment_files`. With `identity`, a DICOM
    segmentation carries its source's patient. No file that differs is ever replaced.
    """
    word, paths = re.sub(r"\W", "", to.casefold()), as_paths(inputs)
    to = SPELLINGS.get(word, word)
    sheet = Cohort.read(Path(cohort)) if cohort else None
    if to == "nnunet" and not sheet:
        said = Overrides(patient_pattern=patient_pattern, resize_masks=resize_masks)
        return _data_sets(paths, Path(out), said)
    stems = [results.stems_at(path) for path in paths]
    if to not in (RESULTS if any(stems) else SCANS) or any(stems) != all(stems):
        raise OctavoError(
            f"can't convert these inputs to {to!r}; scans go to png, tiff or nifti, results to "
            "nifti or dicom, and data sets, without --cohort, to nnunet"
        )
    if any(stems):
        named = [pair for own in stems for pair in own.items()]
        return _results(named, Path(out), to, (facts or Facts(), sheet, grader), identity, progress)
    jobs, failures = plan(paths, Path(out), facts=facts, cohort=sheet, slices=slices)
    batch = Batch(failures=failures)

    def write(job: Job, scan: Scan[Stack]) -> None:
        write_new(_scan_files(job.stem_of(scan), scan.whole(), to))

    for job, scan, _ in each_scan(jobs, write, batch.failures, "Converting", progress):
        batch.done[job.stem_of(scan)] = job.source
    return batch


def _scan_files(stem: Path, scan: Scan, to: str) -> dict[Path, bytes]:
    files = {with_ending(stem, ".facts.json"): flat_json_bytes(scan.facts())}
    if scan.lines:
        table = boundary_table(np.stack(list(scan.lines.values()), axis=1), list(scan.lines))
        files[with_ending(stem, ".device.csv")] = table
    pages = [Image.fromarray(bscan) for bscan in scan.pixels]
    if to == "nifti":
        files[with_ending(stem, ".nii.gz")] = to_nifti(scan.pixels, scan.spacing, scan.anchor)
    elif to == "tiff":
        files[with_ending(stem, ".tif")] = encode(pages, "TIFF")
    elif len(pages) == 1:
        files[with_ending(stem, ".png")] = encode(pages)
    else:
        kept = (index for index in range(len(pages)) if index not in scan.missing)
        files |= {stem / f"{index:04d}.png": encode([pages[index]]) for index in kept}
    return files


def _results(
    stems: list[tuple[str, Path]],
    out: Path,
    to: str,
    said: tuple[Facts, Cohort | None, str | None],
    identity: bool,
    progress: Progress,
) -> Batch:
    batch, (facts, sheet, grader) = Batch(), said
    for count, (name, stem) in enumerate(stems, 1):
        try:
            stored = Stored.read(stem)
            name, scan = stored.named_by(sheet, name)
            scan, own = facts.supply(scan, "option"), stored.reviews(grader)
            write_new(_result_files(stored, own, scan, out / name, to, identity))
            if refused := [str(review.bscan) for review in own if review.verdict in REFUSALS]:
                log.warning(
                    "%s: B-scan(s) %s were turned down, and are empty", name, ", ".join(refused)
                )
            batch.done[out / name] = stem
        except OctavoError as error:
            batch.failures.append(discreet(error, stem, sheet))
            log.error(batch.failures[-1])
        progress("Converting", count / len(stems))
    return batch


def _result_files(
    stored: Stored, reviews: list[Review], scan: Scan, new: Path, to: str, identity: bool
) -> dict[Path, bytes]:
    found = stored.segmentation(reviews)
    if to == "nifti":
        numbers = {label.name: index for index, label in found.scheme.drawn.items()}
        mask = (np.arange(256) * np.isin(range(256), [*numbers.values()])).astype(np.uint8)
        return {
            with_ending(new, ".mask.nii.gz"): to_nifti(
                mask.take(found.mask), scan.spacing, scan.anchor
            ),
            with_ending(new, ".labels.json"): json_bytes({"background": 0} | numbers),
        }
    from octavo.io.formats import dicom, dicom_seg

    if identity and stored.record["source"] is None:
        raise OctavoError(f"{stored.stem}: a sheet hid its source; segment it without one")
    source = stored.source() if identity and "SOPInstanceUID" in scan.anchor else None
    record, header = stored.record | scan.facts(), dicom.header(source) if source else None
    record["corrected"] = bool(stored.edited) or any(review.corrected for review in reviews)
    try:
        content = dicom_seg.to_dicom(found.mask, found.scheme, record, octavo.__version__, header)
    except OctavoError as error:
        raise OctavoError(f"{stored.stem}: {error}") from error
    return {with_ending(new, ".seg.dcm"): content}


def _data_sets(folders: list[Path], out: Path, said: Overrides) -> Batch:
    first = survey(folders[0], said).usable()
    sets = [first, *(survey(folder, said, first.scheme).usable() for folder in folders[1:])]
    for folder, data in zip(folders, sets, strict=True):
        if data.scheme.stored_values() != first.scheme.stored_values():
            raise OctavoError(f"{folder}: has other labels than {folders[0]}; convert each alone")
    # Simulated eyes validate only where there are no others.
    judges = [data for data in sets if data.device != "simulated"]
    if not judges:
        log.warning("These scans are all simulated, so the folds validate on no real one.")
    real = tuple(scan for data in judges or sets for scan in data.scans if not scan.bases)
    chosen = set(real)
    scans = [*real, *(scan for data in sets for scan in data.scans if scan not in chosen)]
    if any(scan.patient is None for scan in real):
        log.warning("Patients are unknown, so the folds may split one; give --patient-pattern.")
    splits = nnunet.folds(scans, groups_of(DataSet(real, first.scheme)) if real else [])
    if not re.fullmatch(r"Dataset\d{3}_.+", Path(os.path.abspath(out)).name):
        out /= "Dataset001_Octavo"
    with new_folder(out) as folder:
        nnunet.write_raw(folder, scans, first.scheme, splits)
    return Batch({out: folders[0]})
