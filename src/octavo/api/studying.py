"""Running a study."""

from __future__ import annotations  # For `inspect.signature`: some types are never loaded.

import functools
import itertools
import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octavo.api.reading import Words, overrides, read_dataset
from octavo.api.training import start
from octavo.core.errors import OctavoError, Stopped
from octavo.core.extras import require
from octavo.core.scan import DataSet, aliases
from octavo.core.work import Progress, silent
from octavo.io.datasets import survey
from octavo.io.files import PathLike, child, json_bytes, read_json, require_empty, write_files
from octavo.studies.design import MAX_RUNS, Row, Study, read_study
from octavo.studies.folds import Folds, deal, patients_of, select

if TYPE_CHECKING:
    from octavo.engine.loop import Run
    from octavo.studies.cells import Cell
    from octavo.studies.fid import Features

log = logging.getLogger(__name__)

RUNS, GENERATORS, WORK = "octavo-runs", "octavo-generators", "octavo-work"

type Job = tuple[Row, tuple[int, int, int], Cell | str]


def study(
    name: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    changes: Sequence[str] = (),
    minutes: float | None = None,
    steps: int | None = None,
    cell: int | None = None,
    plan_only: bool = False,
    layers: Words = None,
    regions: Words = None,
    patient_pattern: str | None = None,
    features: Callable[[], Features] | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run a named study or a study file, and write its tables and figures into `out`.

    `minutes` is for the whole study, and `steps` for each network. `cell` runs that run alone,
    counting from 0. `changes` such as "seeds=1" or "gan.batch=16" hold for every row. Runs that
    are done are kept. Gives the "table", and a line for each of the "failures".
    """
    design, out = read_study(Path(name), changes), Path(out)
    protocol = design.protocol
    run = start(minutes, steps, 0, progress, device)
    require("umap", *["umap"] * ("umap" in protocol.figures))
    require("fid", *["timm"] * ("fid" in protocol.metrics and not features))
    if not (out / RUNS).is_dir():
        require_empty(out)
    like, splits = _folds(design, Path(data), layers, regions, patient_pattern)
    jobs = _jobs(design, like, splits, replace(run, seconds=0 if steps else 60 * protocol.minutes))
    if minutes:
        scale = minutes / max(_cost([job for *_, job in jobs]), 1e-9)
        jobs = _jobs(design, like, splits, replace(run, seconds=60 * protocol.minutes * scale))
    if cell is not None and not 0 <= cell < len(jobs):
        raise OctavoError(f"no cell {cell}; this study has 0 to {len(jobs) - 1}")
    scale_line = _state_cost(jobs, splits[0], out) + f" Changed: {', '.join(changes)}." * bool(
        changes
    )
    if plan_only:
        return {"cells": len(jobs), "table": [], "failures": []}

    from octavo.studies import tables
    from octavo.studies.fid import inception

    (out / RUNS).mkdir(parents=True, exist_ok=True)
    network = functools.cache(features or inception)
    chosen, failures = range(len(jobs)) if cell is None else [cell], []
    for count, number in enumerate(chosen):
        progress("Study", count / len(chosen))
        row, draw, job = jobs[number]
        if not isinstance(job, str) and "patients" not in _stored(job, out):
            log.info("Cell %d: %s, seed %d.", number, row.name, draw[1])
            # A folder for each cell: two of an array can be the same run.
            _perform(job, out, out / WORK / f"{number}-{job.key}", network)
        if fault := _stored(job, out).get("error"):
            failures.append(f"{row.name}, seed {draw[1]}: {fault}")
            log.error(failures[-1])
    progress("Study", 1)
    outcomes = {row: tables.Outcome(row) for row, *_ in jobs}
    for row, draw, job in jobs:
        outcomes[row].runs.append({"draw": draw, **_stored(job, out)})
    written = tables.files(protocol, list(outcomes.values()), scale_line)
    for row, draw, job in jobs:
        own = () if isinstance(job, str) or any(draw) else (out / RUNS).glob(f"{job.key}.*.png")
        written |= {f"{p.suffixes[0][1:]}-{tables.slug(row.name)}.png": p.read_bytes() for p in own}
    write_files({out / file: content for file, content in written.items()})
    table = tables.summary(protocol, list(outcomes.values()))
    return {"cells": len(jobs), "table": table, "failures": failures}


def _folds(
    design: Study, folder: Path, layers: Words, regions: Words, pattern: str | None
) -> tuple[DataSet, list[Folds]]:
    """A folder with train/ and test/ keeps its own test fold."""
    protocol = design.protocol
    parts = [child(folder, name) if folder.is_dir() else None for name in ("train", "test")]
    own = parts[0] if parts[0] and parts[1] else folder
    data = read_dataset(own, layers=layers, regions=regions, patient_pattern=pattern)
    shares, test = list(protocol.shares), None
    if parts[0] and parts[1]:
        test = survey(parts[1], overrides(None, None, pattern), like=data.scheme).usable()
        if test.scheme.labels != data.scheme.labels:
            raise OctavoError(f"{parts[1]}: has other labels than {parts[0]}; label them alike")
        for group in patients_of(replace(data, scans=(*data.scans, *test.scans))):
            if group[0] in data.scans and group[-1] in test.scans:
                raise OctavoError(
                    f"{parts[1]}: {group[-1].name} shares a patient or a picture with "
                    f"{group[0].name} in {parts[0].name}; move one of them"
                )
        bases = {row.choices.bases for row in design.rows()}
        shares = [shares[0], shares[1] * ("validation" in {protocol.score_on, *bases}), 0]
    alias = aliases(sorted(s.patient or "" for part in (data, test) if part for s in part.scans))

    def groups(part: DataSet) -> list[Any]:
        scans = tuple(replace(scan, patient=alias.get(scan.patient)) for scan in part.scans)
        return patients_of(replace(part, scans=scans))

    everyone, unseen = groups(data), groups(test) if test else []
    dealt = (
        deal(everyone, data.scheme, shares, protocol.stratify, i) for i in range(protocol.splits)
    )
    return data, [Folds(first, second, unseen or third) for first, second, third in dealt]


def _jobs(design: Study, like: DataSet, splits: Sequence[Folds], run: Run) -> list[Job]:
    """Every run, seed by seed, so that a study that is stopped early still has all its rows."""
    from octavo.studies.cells import Cell, plan_of

    protocol, devices = design.protocol, sorted({(s.device or "").casefold() for s in like.scans})
    rows = list(design.rows(devices))
    if any(row.choices.device != "all" for row in rows) and (len(devices) < 2 or "" in devices):
        raise OctavoError("this study needs two devices; give device_pattern in dataset.toml")
    seeds = len(splits[0].training) if protocol.each_subject else protocol.seeds
    if len(rows) * len(splits) * seeds * protocol.repeats > MAX_RUNS:
        raise OctavoError(f"a study has at most {MAX_RUNS:,} runs; use fewer rows or seeds")
    jobs: list[Job] = []
    for draw in itertools.product(range(len(splits)), range(seeds), range(protocol.repeats)):
        split, seed, repeat = draw
        for row in rows:
            try:
                scans = select(
                    like, splits[split], row.choices, seed, protocol.score_on, protocol.stratify
                )
            except OctavoError as error:  # These scans can't fill this row; others go on.
                jobs.append((row, draw, str(error)))
                continue
            plan = plan_of(row.choices, scans, seed * protocol.repeats + repeat)
            jobs.append((row, draw, Cell(protocol, plan, scans, replace(run, seed=seed))))
    cells = [job for *_, job in jobs if not isinstance(job, str)]
    varied = (k for k, v in design.grid.items() if len(v) > 1 and k not in design.overrides)
    for group in {key.partition(".")[0] for key in varied if "." in key}:
        if cells and len({getattr(job.plan.settings, group) for job in cells}) == 1:
            raise OctavoError(f"no row has a use for the grid's {group} settings; leave them out")
    return jobs


def _cost(jobs: Sequence[Cell | str], out: Path | None = None) -> float:
    """Minutes of training, with each shared generator counted once, and nothing that is done."""
    seconds: dict[str, float] = {}
    for job in jobs:
        if not isinstance(job, str) and not (out and "patients" in _stored(job, out)):
            fitting, training = job.seconds
            seconds[job.key] = training
            if fitting and not (out and (out / GENERATORS / job.generator_key).exists()):
                seconds[job.generator_key] = fitting
    return sum(seconds.values()) / 60


def _state_cost(jobs: Sequence[Job], folds: Folds, out: Path) -> str:
    """Log the cost, and give the line that states the study's scale."""
    cells = [job for *_, job in jobs if not isinstance(job, str)]
    if not cells:
        raise OctavoError(f"no row can run: {jobs[0][2]}")
    run, left = cells[0].run, sum("patients" not in _stored(job, out) for job in cells)
    each = f"{run.steps} steps a network" if run.steps else f"{run.seconds / 60:.3g} minutes each"
    scale = (
        f"{len(jobs)} runs of {each}, generators included. Patients: {len(folds.training)} for "
        f"training, {len(folds.validation)} for validation and {len(folds.test)} for testing."
    )
    cost = (
        "" if run.steps else f", in {_cost(cells, out):.0f} minutes of training, and then scoring"
    )
    log.info("%s\nCells 0 to %d; %d still to run%s.", scale, len(jobs) - 1, left, cost)
    return scale


def _stored(job: Cell | str, out: Path) -> dict[str, Any]:
    if isinstance(job, str):
        return {"error": job}
    path = out / RUNS / f"{job.key}.json"
    parts = {"labelled": job.scans.training.scans, "scored": job.scans.scored.scans}
    counts = {k: f"{len({scan.patient for scan in own})}/{len(own)}" for k, own in parts.items()}
    return counts | (read_json(path) if path.exists() else {})


def _perform(job: Cell, out: Path, work: Path, features: Callable[[], Features]) -> None:
    """Run a cell, and store its figures or the cause of its failure."""
    pictures: dict[str, bytes] = {}
    try:
        figures, pictures = job.perform(out / GENERATORS, work, features)
        record = json_bytes(figures)
    except Stopped:
        raise
    except Exception as error:  # Whatever it is, the other runs go on.
        cause = str(error).partition("\n")[0] or type(error).__name__
        for name in {scan.name for scan in job.scans.training.scans if len(scan.name) > 3}:
            cause = cause.replace(name, "a scan")
        record = json_bytes({"error": cause})
    files = {out / RUNS / f"{job.key}.{kind}.png": png for kind, png in pictures.items()}
    write_files(files | {out / RUNS / f"{job.key}.json": record})
    shutil.rmtree(work, ignore_errors=True)
