"""Which of a result's labels and boundaries stand for which of the truth's."""

from collections.abc import Mapping
from dataclasses import dataclass

from octavo.core import boundaries
from octavo.core.arrays import Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.core.labels import IGNORE, LabelScheme
from octavo.core.names import standard
from octavo.core.scan import LabelledScan, Spacing
from octavo.measure.agreement import BoundaryScore, LabelScore, ScanScore


@dataclass(frozen=True)
class Pairing:
    """For indices of the truth, the indices of the result. Several layers may make up one."""

    truth: LabelScheme
    labels: Mapping[int, tuple[int, ...]]
    boundaries: Mapping[int, int]

    @classmethod
    def of(
        cls, found: LabelScheme, truth: LabelScheme, match: Mapping[str, str] | None = None
    ) -> Pairing:
        """Pair by `match` (result's name to truth's label or boundary), and else by name."""
        labels: dict[int, tuple[int, ...]] = {}
        lines: dict[int, int] = {}
        for ours, theirs in (match or {}).items():
            if (i := _label(found, ours)) and (j := _label(truth, theirs)):
                labels[j] = (*labels.get(j, ()), i)
            elif ours in found.boundaries and theirs in truth.boundaries:
                lines[truth.boundaries.index(theirs)] = found.boundaries.index(ours)
            else:
                raise OctavoError(
                    f"can't match {ours}={theirs}; the results have {_names(found)}, "
                    f"and the data set has {_names(truth)}"
                )
        # Made-up names such as layer2 mean the same only where the two schemes are alike.
        alike = _alike(found.parent or found, truth)
        for j, label in truth.drawn.items():
            given = not label.name.rstrip("0123456789").startswith(("layer", "region"))
            i = _label(found, label.name)
            if i and (alike or given) and not any(i in taken for taken in labels.values()):
                labels.setdefault(j, (i,))
        ours_by_name = {standard(name): i for i, name in enumerate(found.boundaries)}
        for j, name in enumerate(truth.boundaries):
            if standard(name) in ours_by_name and (alike or not name.startswith("layer")):
                lines.setdefault(j, ours_by_name[standard(name)])
        for j, indices in labels.items():
            if j <= len(truth.layers) and max(indices) <= len(found.layers):
                lines.setdefault(j - 1, min(indices) - 1)
                lines.setdefault(j, max(indices))
        if not labels and not lines:
            raise OctavoError(
                f"the results have {_names(found)}, but the data set has {_names(truth)}; "
                "pair them with --match NAME=LABEL"
            )
        return cls(truth, dict(sorted(labels.items())), dict(sorted(lines.items())))

    def score(
        self,
        mask: Bytes,
        lines: Floats,
        truth: LabelledScan,
        distances: bool = True,
        spacing: Spacing | None = None,
    ) -> ScanScore:
        """Compare one B-scan's mask and boundaries with its labels, where it has any."""
        true_lines = truth.lines
        if true_lines is None:
            true_lines = boundaries.from_mask(truth.mask, self.truth)
        areas, labelled = {}, truth.mask != IGNORE
        for j, indices in self.labels.items():
            found = mask == indices[0]
            for i in indices[1:]:
                found |= mask == i
            name = self.truth.labels[j].name
            areas[name] = LabelScore.of(found & labelled, truth.mask == j, distances, spacing)
        names = self.truth.boundaries
        return ScanScore(
            {
                names[j]: BoundaryScore.of(lines[i], true_lines[j])
                for j, i in self.boundaries.items()
            },
            areas,
        )


def _alike(first: LabelScheme, second: LabelScheme) -> bool:
    """The same names, and no stored value under two of them."""
    names = {label.value: label.name for label in first.drawn.values()}
    agree = all(names.get(x.value, x.name) == x.name for x in second.drawn.values())
    return agree and _names(first) == _names(second)


def _label(scheme: LabelScheme, word: str) -> int | None:
    return next((i for i, label in scheme.drawn.items() if label.answers_to(word)), None)


def _names(scheme: LabelScheme) -> str:
    return ", ".join(label.name for label in scheme.drawn.values())
