"""Scans, with and without labels."""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.labels import LabelScheme
from octavo.core.stacks import Stack

Eye = Literal["OD", "OS"]
Pattern = Literal["line", "circle", "raster", "radial"]
PLAUSIBLE_UM = {"axial_um": (0.2, 50), "lateral_um": (0.2, 5000), "slice_um": (0.2, 5000)}
_FACTS = ("eye", "pattern", "slice_order", "subject", "visit")


def digest(image: Bytes) -> str:
    """A short hash of a picture's pixels."""
    return hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()[:16]


def checksum(pixels: Stack) -> str:
    """Identifies a scan whatever its file is called, and quickly."""
    total = 0
    for bscan in pixels:
        total = zlib.crc32(np.ascontiguousarray(bscan).data, total)
    return f"{total:08x}"


def eye_of(word: str | None) -> Eye | None:
    """The eye that a word stands for, if it does for one."""
    bare = (word or "").replace(".", "").strip().casefold()
    if bare in ("od", "r", "right", "re"):
        return "OD"
    return "OS" if bare in ("os", "l", "left", "le") else None


@dataclass(frozen=True)
class Spacing:
    """Micrometres per row, column and slice; None where nobody has said."""

    axial_um: float | None = None
    lateral_um: float | None = None
    slice_um: float | None = None

    @classmethod
    def of_mm(cls, *sizes: float | None) -> Spacing:
        """From a file's millimetres. What no OCT scanner has is a placeholder, and so unknown."""
        known = [
            round(1000 * float(size), 6) if size and low <= 1000 * size <= high else None
            for size, (low, high) in zip(sizes, PLAUSIBLE_UM.values(), strict=False)
        ]
        return cls(*known)


@dataclass(frozen=True, eq=False)
class Scan[Pixels: Stack = Bytes]:
    """One B-scan or a stack of them, as greys of shape (B-scans, rows, columns)."""

    pixels: Pixels = field(repr=False)
    source: Path | None = None
    spacing: Spacing = field(default_factory=Spacing)
    eye: Eye | None = None
    _: KW_ONLY
    pattern: Pattern | None = None
    positions: Floats | None = field(default=None, repr=False)
    """Per B-scan: x and y of its start, then of its end or, for a circle, of its centre."""
    position_unit: Literal["mm", "deg"] = "mm"
    slice_order: Literal["superior-first", "inferior-first", "by-position"] | None = None
    """With "by-position", `positions` are as a fundus image shows them: y grows inferiorly."""
    missing: tuple[int, ...] = ()
    """B-scans that the file lacks. Their pixels are 0."""
    lines: dict[str, Floats] = field(default_factory=dict, repr=False)
    """The file's own boundaries, each of shape (B-scans, columns)."""
    fundus: Bytes | None = field(default=None, repr=False)
    fundus_um: float | None = None
    """The size of its pixels, where `positions` lie on it."""
    device: str | None = None
    series: int | None = None
    """Its place, from 1, in a file of several scans."""
    subject: str | None = None
    visit: str | None = None
    sheet: Path | None = None
    """The cohort sheet that names it. Outputs then leave `source` out."""
    origins: dict[str, str] = field(default_factory=dict, repr=False)
    """Where each known fact came from."""
    anchor: dict[str, Any] = field(default_factory=dict, repr=False)
    """What an export needs to lie on the source: an affine, or DICOM's references. JSON values."""
    stated: tuple[int, int | None, int | None] | None = field(default=None, repr=False)
    """The shape that a file without pixels gives."""

    @staticmethod
    def without_pixels(
        shape: tuple[int, int | None, int | None],
        source: Path,
        spacing: Spacing,
        eye: Eye | None,
        lines: dict[str, Floats],
    ) -> Scan:
        """What a file of boundaries, or of a fundus image, says."""
        return Scan(np.empty((0, 0, 0), np.uint8), source, spacing, eye, lines=lines, stated=shape)

    @staticmethod
    def of_facts(facts: dict[str, Any], source: Path) -> Scan:
        """The inverse of `facts`, for a result's record."""
        listed = facts["slice_positions"]
        return Scan(
            np.empty((0, 0, 0), np.uint8),
            source,
            Spacing(*(facts[name] for name in PLAUSIBLE_UM)),
            positions=np.array([row or [np.nan] * 4 for row in listed]) if listed else None,
            position_unit=facts["position_unit"] or "mm",
            missing=tuple(facts["missing"]),
            stated=(facts["bscans"], facts["rows"], facts["columns"]),
            **{name: facts[name] for name in (*_FACTS, "device", "series", "origins", "anchor")},
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """B-scans, rows and columns, with or without pixels; 0 where unknown."""
        return tuple(size or 0 for size in self.stated or self.pixels.shape)

    @property
    def ending(self) -> str:
        """What tells it from the other scans of its file, in a name."""
        return f".series{self.series}" + (f"_{self.eye}" if self.eye else "") if self.series else ""

    @property
    def title(self) -> str:
        """How messages refer to it."""
        name = f"{self.sheet}, subject {self.subject}" if self.sheet else self.source or "the scan"
        return f"{name}" + (f", series {self.series}" if self.series else "")

    def whole(self) -> Scan:
        """With its pixels in memory."""
        return Scan(**{**vars(self), "pixels": np.asarray(self.pixels)})

    def with_origins(self, origin: str) -> Self:
        """The scan, with this origin for every known fact that has none yet."""
        facts = {**vars(self.spacing), **{name: getattr(self, name) for name in _FACTS}}
        known = {name: self.origins.get(name, origin) for name, value in facts.items() if value}
        return replace(self, origins=known)

    def facts(self) -> dict[str, Any]:
        """All that is known of it but pictures and lines, as JSON values."""
        positions = None
        if self.positions is not None:
            positions = [
                None if np.isnan(row).any() else row.round(5).tolist() for row in self.positions
            ]
        return {
            **dict(
                zip(("bscans", "rows", "columns"), self.stated or self.pixels.shape, strict=True)
            ),
            **vars(self.spacing),
            **{name: getattr(self, name) for name in (*_FACTS, "device", "series")},
            "slice_positions": positions,
            "position_unit": self.position_unit if positions else None,
            "missing": list(self.missing),
            "origins": self.origins,
        }


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A B-scan and its mask of label indices. Real and synthetic ones are alike."""

    name: str
    image: Bytes = field(repr=False)
    mask: Bytes = field(repr=False)
    patient: str | None = None
    page: int | None = None
    """Its place in a file of several B-scans."""
    bases: tuple[str, ...] = ()
    """The real scans that a synthetic one was made from."""
    lines: Floats | None = field(default=None, repr=False)
    """Its boundaries, where they are known more exactly than the mask shows them; NaN if not."""
    device: str | None = None
    diseased: bool | None = None
    """Where the data set says."""

    def bare(self) -> LabelledScan:
        """Without its picture and its mask."""
        return replace(self, image=self.image[:0].copy(), mask=self.mask[:0].copy())

    def lesions(self, scheme: LabelScheme) -> Array:
        """Where the mask holds a region other than the disc."""
        return scheme.lesions.take(self.mask)

    def is_diseased(self, scheme: LabelScheme) -> bool:
        """As the data set says, or else whether it has a lesion."""
        return bool(self.lesions(scheme).any()) if self.diseased is None else self.diseased

    def digest(self) -> str:
        """Identifies the picture without its file name, which can hold a patient's."""
        return self._digests[0]

    @cached_property
    def _digests(self) -> tuple[str, str]:
        return digest(self.image), digest(self.mask)


@dataclass(frozen=True, eq=False)
class DataSet:
    """Labelled scans that share one scheme."""

    scans: Sequence[LabelledScan] = field(repr=False)
    scheme: LabelScheme
    spacing: Spacing = field(default_factory=Spacing)
    device: str | None = None
    unchecked: tuple[str, ...] = ()
    """Where the labels began as a model's: its structures that no real label has checked."""

    def whole(self) -> DataSet:
        """With its scans in memory."""
        return replace(self, scans=tuple(self.scans))

    def digest(self) -> str:
        """Changes whenever a picture, a mask, a patient or the scheme does."""
        whole = hashlib.sha256(repr(self.scheme).encode())
        for scan in self.scans:
            whole.update(f"{''.join(scan._digests)}{scan.patient}{scan.diseased or ''}".encode())
        return whole.hexdigest()[:16]


def aliases(patients: Iterable[str | None]) -> dict[str | None, str]:
    """Numbers in place of patients' codes, which can be their names."""
    known = dict.fromkeys(filter(None, patients))
    return {patient: f"patient{number}" for number, patient in enumerate(known, 1)}
