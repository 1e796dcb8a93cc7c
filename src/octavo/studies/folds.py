"""Splitting by patient, and choosing a run's scans from the folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from octavo.core.errors import OctavoError
from octavo.core.labels import IGNORE, LabelScheme
from octavo.core.scan import DataSet, LabelledScan
from octavo.recipes.validation import groups_of
from octavo.studies.design import Choices

type Group = tuple[LabelledScan, ...]


@dataclass(frozen=True)
class Folds:
    """Whole patients, with anyone who shares a picture or a base scan with them."""

    training: Sequence[Group]
    validation: Sequence[Group]
    test: Sequence[Group]


def patients_of(data: DataSet) -> list[Group]:
    """The groups that no split may part."""
    if any(scan.patient is None for scan in data.scans):
        raise OctavoError("a study splits by patient; name the patients with --patient-pattern")
    return [tuple(data.scans[i] for i in group) for group in groups_of(data)]


def _strata(groups: Sequence[Group], scheme: LabelScheme, by: str) -> list[object]:
    if by == "volume":  # The first paper's two halves, of low and of high retinal volume.
        areas = [np.mean([((s.mask > 0) & (s.mask != IGNORE)).mean() for s in g]) for g in groups]
        return list(np.argsort(np.argsort(areas)) < len(groups) / 2)
    if by == "diseased":
        return [any(scan.is_diseased(scheme) for scan in group) for group in groups]
    return [group[0].device if by == "device" else None for group in groups]


def deal(
    groups: Sequence[Group], scheme: LabelScheme, shares: Sequence[float], by: str, seed: int
) -> list[list[Group]]:
    """Patients into folds of these shares, with each stratum spread over them alike."""
    strata, order = (
        _strata(groups, scheme, by),
        np.random.default_rng(seed).permutation(len(groups)),
    )
    wanted = np.array(shares) / sum(shares)
    folds: list[list[Group]] = [[] for _ in shares]
    for count, index in enumerate(sorted(order, key=lambda i: str(strata[i])), 1):
        folds[int(np.argmax(wanted * count - [len(fold) for fold in folds]))].append(groups[index])
    if any(share and not fold for share, fold in zip(shares, folds, strict=True)):
        raise OctavoError(f"{len(groups)} patient(s) can't fill the folds; a study needs more")
    return folds


@dataclass(frozen=True)
class Selection:
    """The scans of one run."""

    fitting: DataSet
    """For a generator."""
    training: DataSet
    unlabelled: Sequence[LabelledScan]
    scored: DataSet


def select(
    like: DataSet, folds: Folds, choices: Choices, draw: int, score_on: str, stratify: str
) -> Selection:
    """A row's scans. Successive draws of subjects share nobody until all have had a turn."""

    def among(groups: Sequence[Group], state: str, own_device: bool) -> list[Group]:
        def fits(scan: LabelledScan) -> bool:
            device = (scan.device or "").casefold() == choices.device.casefold()
            if choices.device != "all" and device != own_device:
                return False
            return state == "mixed" or scan.is_diseased(like.scheme) == (state == "diseased")

        return [kept for group in groups if (kept := tuple(filter(fits, group)))]

    def labelled(groups: Sequence[Group], state: str) -> DataSet:
        groups = _in_turn(among(groups, state, True), like.scheme, stratify)
        if choices.subjects and not like.scheme.layers and state == "mixed":
            # A patient without a lesion has no label at all.
            groups = [g for g in groups if any(scan.is_diseased(like.scheme) for scan in g)]
        if choices.subjects > len(groups):
            raise OctavoError(f"{choices.subjects} subjects are asked for, of {len(groups)}")
        if choices.subjects:
            turns = draw * choices.subjects + np.arange(choices.subjects)
            groups = [groups[turn % len(groups)] for turn in turns]
        scans = [scan for group in groups for scan in group]
        if choices.scans:
            shuffled = [(scans[i],) for i in np.random.default_rng(draw).permutation(len(scans))]
            scans = [one[0] for one in _in_turn(shuffled, like.scheme, "diseased")][: choices.scans]
        return _data(like, scans, f"{state} training")

    def scans_of(groups: Sequence[Group]) -> list[LabelledScan]:
        return [scan for group in groups for scan in group]

    if choices.bases == score_on:
        raise OctavoError("validation scans can't be both the bases and scored; score on the test")
    fitting = labelled(
        folds.training, choices.train_on if choices.fit_on == "same" else choices.fit_on
    )
    bases = folds.validation if choices.bases == "validation" else folds.training
    same = (choices.bases, choices.fit_on) == ("training", "same")
    training = fitting if same else labelled(bases, choices.train_on)
    rest = [s for s in scans_of(among(folds.training, "mixed", True)) if s not in training.scans]
    scored = scans_of(among(getattr(folds, score_on), choices.test_on, False))
    unseen = _data(like, scored, f"{choices.test_on} {score_on}")
    return Selection(fitting, training, rest * choices.unlabelled, unseen)


def _in_turn(groups: Sequence[Group], scheme: LabelScheme, by: str) -> list[Group]:
    """One from each stratum in turn, and otherwise in the order given."""
    strata = _strata(groups, scheme, by)
    turns = [strata[:place].count(stratum) for place, stratum in enumerate(strata)]
    return [groups[i] for i in np.argsort(turns, kind="stable")]


def _data(like: DataSet, scans: Sequence[LabelledScan], what: str) -> DataSet:
    if not scans:
        raise OctavoError(
            f"there is no {what} scan for this row; change its train_on, test_on or stratify"
        )
    return replace(like, scans=tuple(scans))
