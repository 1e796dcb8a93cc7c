"""Setting whole patients aside, and scoring a model on them while it trains."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array, csgraph

from octavo.core.arrays import Bytes
from octavo.core.labels import LabelScheme
from octavo.core.scan import DataSet, LabelledScan, digest
from octavo.core.segmentation import Segmentation
from octavo.io.datasets import label_presence
from octavo.measure.agreement import summarise
from octavo.measure.pairing import Pairing

SHARE = 0.08  # Of the scans, set aside.
AFFORDABLE = 0.15  # If they hold more than this share of any label's scans, they rejoin.
REJOIN_AT = 0.3
MAX_SCORED = 24


@dataclass(frozen=True, eq=False)
class Split:
    """Training and validation scans."""

    everything: DataSet
    training: DataSet
    validation: tuple[LabelledScan, ...]
    rejoins: bool
    """With few labels, validation scans join the training part of the way through."""

    def at(self, share: float) -> DataSet:
        """The scans to learn from, `share` of the way through a run."""
        return self.everything if self.rejoins and share > REJOIN_AT else self.training

    def validates(self, share: float) -> bool:
        """Whether the review after this share of a run has scans that training hasn't seen."""
        return bool(self.validation) and self.at(share - 0.05) is self.training

    def without_validation(self, pictures: Sequence[Bytes]) -> list[Bytes]:
        """Unlabelled pictures, but for those that are validation scans."""
        held_out = {scan.digest() for scan in self.validation}
        return [picture for picture in pictures if digest(picture) not in held_out]

    def describe(self) -> str:
        """What the validation scores mean."""
        count, patients = len(self.validation), {scan.patient for scan in self.validation}
        if not count:
            return "No validation: no patient or scan can be spared. Check the results by eye."
        if None in patients:
            text = (
                f"Validating on {count} scan(s). Patients are unknown, so one patient may be on "
                "both sides and flatter the score; name them with --patient-pattern."
            )
        else:
            text = f"Validating on {count} scan(s) of {len(patients)} whole patient(s)."
        if self.rejoins:
            text += f" Labels are few, so these join the training after {REJOIN_AT:.0%} of it."
        return text


def split(data: DataSet, seed: int) -> Split:
    """Set aside groups of scans at random, sparing those that hold much of a rare label."""
    groups, held = groups_of(data), label_presence(data)
    share = held / held.sum(axis=0).clip(1)
    order = [groups[i] for i in np.random.default_rng(seed).permutation(len(groups))]
    aside: list[int] = []
    for group in order:
        wanted = len(aside) < SHARE * len(held) or (held[group].any(0) > held[aside].any(0)).any()
        if wanted and share[aside + group].sum(axis=0).max() <= AFFORDABLE:
            aside += group
    rejoins = not aside
    if rejoins:
        spare = [group for group in order if share[group].sum(axis=0).max() < 0.999]
        aside = min(spare, key=len, default=[])
    kept = set(range(len(held))) - set(aside)
    training = replace(data, scans=tuple(data.scans[i] for i in sorted(kept)))
    return Split(
        data, training, tuple(data.scans[i] for i in sorted(aside)), rejoins and bool(aside)
    )


def groups_of(data: DataSet) -> list[list[int]]:
    """Scans that must stay together: of one patient, file, picture or base scan."""
    keys: dict[str, int] = {}
    links = [
        (i, keys.setdefault(key, len(data.scans) + len(keys)))
        for i, scan in enumerate(data.scans)
        for key in (f"/{scan.patient or scan.name}", scan.digest(), scan.name, *scan.bases)
    ]
    size = len(data.scans) + len(keys)
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), shape=(size, size))
    groups = defaultdict(list)
    for i, group in enumerate(csgraph.connected_components(graph)[1][: len(data.scans)]):
        groups[group].append(i)
    return list(groups.values())


def validate(
    segment: Callable[[Bytes], Segmentation], split: Split, share: float
) -> dict[str, float]:
    """Dice and boundary error on validation scans, for as long as training hasn't seen them."""
    if not split.validates(share):
        return {}
    scans = split.validation[:: -(-len(split.validation) // MAX_SCORED)]
    return score(segment, scans, split.training.scheme)


def score(
    segment: Callable[[Bytes], Segmentation], scans: Sequence[LabelledScan], scheme: LabelScheme
) -> dict[str, float]:
    """Dice and boundary error on these scans."""
    pairing, scores = Pairing.of(scheme, scheme), []
    for scan in scans:
        found = segment(scan.image)
        scores.append(pairing.score(found.mask[0], found.boundaries[0], scan, distances=False))
    summary = summarise(scores)
    return {key: summary[key] for key in ("dice", "pooled_dice", "mae") if summary[key] is not None}
