"""One scan's boundaries and regions, from a model or a device, ready to be measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from octavo.core.arrays import Floats
from octavo.core.errors import OctavoError
from octavo.core.labels import LabelScheme
from octavo.core.names import COMPOSITES, SPANS, layer_between, standard
from octavo.core.scan import Scan
from octavo.core.segmentation import Segmentation
from octavo.core.stacks import Stack
from octavo.measure.thickness import Thickness
from octavo.measure.zones import Fovea, Zones, zones_of

type Span = tuple[str, str]
LIFTED = 0.04  # Of the retina's thickness: more than this under the RPE is a druse or a PED.


@dataclass(frozen=True, eq=False)
class Case:
    """What a row of a table is made from."""

    name: str
    scan: Scan
    lines: dict[str, Floats]
    """From the top, each of shape (B-scans, columns)."""
    layers: dict[str, Span]
    source: str = "device"
    """Or "model", or "correction"."""
    model: str | None = None
    found: Segmentation[Stack] | None = None
    fovea: Fovea | None = None
    pictures: Callable[[], Scan[Stack]] | None = field(default=None, repr=False)
    """Reads the scan with its pixels, where `scan` has none."""
    graders: tuple[str, ...] = ()
    reviewed: int = 0
    """How many B-scans they have corrected or given a verdict."""
    settled: bool = False
    """Whether all have a verdict."""
    refused: Sequence[int] = ()
    """The B-scans that they have turned down."""

    @classmethod
    def of_device(cls, name: str, scan: Scan) -> Case:
        """From a file's own boundaries, under our names where their meaning is sure."""
        if len(scan.lines) < 2:
            raise OctavoError(f"{scan.title}: holds no boundaries of its own; segment it first")
        own = list(scan.lines.items())
        sample = np.array([line.ravel()[:: line.size // 20_000 + 1] for _, line in own])
        lower = (sample[:, None] > sample).sum(axis=2)
        lines = {
            standard(own[i][0]): own[i][1] for i in (lower > lower.T).sum(1).argsort(kind="stable")
        }
        return cls(name, scan, lines, {layer_between(*ends): ends for ends in pairwise(lines)})

    @classmethod
    def of_result(cls, name: str, scan: Scan, found: Segmentation[Stack], model: str) -> Case:
        """From a segmentation."""
        names = found.scheme.boundaries
        lines = dict(zip(names, found.boundaries.swapaxes(0, 1), strict=True))
        spans = zip(found.scheme.layers, pairwise(names), strict=True)
        layers = {x.name: ends for x, ends in spans if x in found.scheme.drawn.values()}
        return cls(name, scan, lines, layers, "model", model, found)

    @property
    def scheme(self) -> LabelScheme | None:
        """The labels of a model's result."""
        return self.found.scheme if self.found else None

    @property
    def flags(self) -> tuple[str, ...]:
        """Reasons to check it by eye."""
        gaps = (f"{len(self.scan.missing)} B-scan(s) missing",) * bool(self.scan.missing)
        return self.found.flags if self.found else gaps

    @property
    def status(self) -> str:
        """Whether it was refused, is doubtful, or is ok."""
        if self.flags and not self.seen.any():
            return "refused"
        return "doubtful" if self.flags else "ok"

    @cached_property
    def seen(self) -> np.ndarray:
        """The A-scans, of shape (B-scans, columns), in which a retina was found."""
        if self.lines or self.found is None or self.found.column_confidence is None:
            blank = np.zeros(self.scan.shape[::2], bool)
            return np.asarray(
                np.isfinite([*self.lines.values()]).any(axis=0) if self.lines else ~blank
            )
        return np.asarray(np.isfinite(self.found.column_confidence))

    @cached_property
    def structures(self) -> dict[str, Span]:
        """The whole retina first, or else all layers together; then each layer; then composites."""
        ours = {standard(name): name for name in self.lines}
        known = {
            name: (ours[top], ours[bottom])
            for name, (top, bottom) in {**SPANS, **COMPOSITES}.items()
            if top in ours and bottom in ours
        }
        names = [name for name in self.lines if standard(name) != "CSI"]
        whole = {"retina": known["retina"]} if "retina" in known else {}
        if not whole and len(names) > 2:
            whole = {layer_between(names[0], names[-1]): (names[0], names[-1])}
        rest = {
            k: v for k, v in known.items() if v not in self.layers.values() and k not in self.layers
        }
        return whole | self.layers | rest

    @cached_property
    def zones(self) -> Zones:
        """Laid around the fovea where the scan's kind and spacing allow."""
        whole = next(iter(self.structures.values()), None)
        return zones_of(self.scan, None if whole is None else self.rows_between(whole), self.fovea)

    def span(self, top: str, bottom: str | None = None) -> Span:
        """The two boundaries that a user names, or those of the structure that `top` names."""
        lines = {word.casefold(): name for name in self.lines for word in (standard(name), name)}
        structures = {name.casefold(): ends for name, ends in self.structures.items()}
        if bottom is None and top.casefold() in structures:
            return structures[top.casefold()]
        ends = [
            lines.get(w.casefold()) or lines.get(standard(w).casefold())
            for w in (top, bottom or "")
        ]
        if not (ends[0] and ends[1]):
            asked, choices = (
                (top, self.structures) if bottom is None else (f"{top} or {bottom}", self.lines)
            )
            raise OctavoError(
                f"{self.name}: has no {asked}; choose among {', '.join(choices) or 'none'}"
            )
        upper, lower = sorted((ends[0], ends[1]), key=list(self.lines).index)
        return upper, lower

    def rows_between(self, span: Span) -> Floats:
        """In pixels. Where two boundaries cross, one of them is wrong, so that is blank."""
        rows = self.lines[span[1]] - self.lines[span[0]]
        return np.where(rows < -1, np.nan, np.maximum(rows, 0))

    def thickness(self, top: str, bottom: str | None = None) -> Thickness:
        """Between two boundaries, or of the structure that `top` names."""
        span, axial = self.span(top, bottom), self.scan.spacing.axial_um
        name = next((k for k, v in self.structures.items() if v == span), layer_between(*span))
        values = self.rows_between(span) * (axial or 1)
        return Thickness(name, values, "um" if axial else "px", self.scan, self.zones)

    @cached_property
    def unchecked(self) -> set[str]:
        """The boundaries and regions in which no real label has checked this result's model."""
        names = set(self.found.unchecked if self.found else ())
        if "BM" in names:  # On the RPE, it is as good as the RPE's outer edge.
            under, whole = self.rows_between(("RPE_outer", "BM")), self.rows_between(("ILM", "BM"))
            if not (under > LIFTED * whole).any():
                names.remove("BM")
        return names

    def pixels(self) -> Stack:
        """The scan's greys."""
        return self.pictures().pixels if self.pictures else self.scan.pixels
