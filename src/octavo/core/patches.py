"""32 x 32 patches, classed by what lies at their centre.

With B boundaries, class b is boundary b, class B + b is the band beside it, and class 2B + k is
the background between boundaries k - 1 and k.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from octavo.core import boundaries
from octavo.core.arrays import Array, Bytes, Floats, compiled
from octavo.core.errors import OctavoError
from octavo.core.labels import LabelScheme
from octavo.core.scan import LabelledScan
from octavo.core.settings import check

SIZE = 32
CENTRE = 16
ADJACENT = 8


@dataclass(frozen=True)
class PatchSettings:
    """Where patches are taken."""

    boundaries: tuple[str, ...] = ()
    """Names, or places counted from 0 at the top. All of them if empty."""
    stride: int = 1
    """Every this many columns gives one patch per class."""
    central_columns: int = 0
    """If not 0, scans are first cropped to this many columns around their middle."""
    min_columns: int = 1
    """A scan with fewer labelled columns is left out."""

    def __post_init__(self) -> None:
        check(self, may_be_zero=["central_columns"])

    def chosen(self, scheme: LabelScheme) -> list[int]:
        """The places of the chosen boundaries in a scheme, top to bottom."""
        if not scheme.layers:
            raise OctavoError(
                "patches need layers, and these masks hold only regions; use the default recipe "
                "and synthesis, or name the layers with --layers"
            )
        places = {str(i): i for i in range(len(scheme.boundaries))}
        places |= {name.casefold(): i for i, name in enumerate(scheme.boundaries)}
        for word in self.boundaries:
            if str(word).casefold() not in places:
                known = ", ".join(f"{i} {name}" for i, name in enumerate(scheme.boundaries))
                raise OctavoError(f"no boundary {word!r}; choose by place or name among {known}")
        return sorted({places[str(word).casefold()] for word in self.boundaries or places})


def class_names(names: Sequence[str]) -> list[str]:
    """The 3B + 1 classes of B boundaries."""
    backgrounds = [f"above {names[0]}", *(f"below {name}" for name in names)]
    return [*names, *(f"beside {name}" for name in names), *backgrounds]


def cut(image: Bytes, rows: Array, columns: Array) -> Bytes:
    """The patches centred on these pixels, with zeros outside the picture."""
    out = np.zeros((len(rows), SIZE, SIZE), np.uint8)
    _cut(np.ascontiguousarray(image), rows.astype(np.intp), columns.astype(np.intp), out)
    return out


@compiled
def _cut(image: Bytes, rows: Array, columns: Array, out: Bytes) -> None:
    for i in range(len(out)):
        top, left = rows[i] - CENTRE, columns[i] - CENTRE
        for y in range(max(-top, 0), min(SIZE, image.shape[0] - top)):
            for x in range(max(-left, 0), min(SIZE, image.shape[1] - left)):
                out[i, y, x] = image[top + y, left + x]


@dataclass(frozen=True, eq=False)
class PatchSet:
    """Patches kept as coordinates and cut on demand: a few bytes each, not a kilobyte."""

    images: Sequence[Bytes] = field(repr=False)
    centres: Array = field(repr=False)
    """For each patch: its picture, row, column and class."""
    max_step: int = 1
    """The rows per column that nearly all of the labelled boundaries stay within."""

    @classmethod
    def of(
        cls,
        scans: Sequence[LabelledScan],
        scheme: LabelScheme,
        settings: PatchSettings,
        rng: np.random.Generator,
    ) -> PatchSet:
        """One patch per class in each sampled column that has all of the chosen boundaries."""
        chosen, centres, slopes = settings.chosen(scheme), [], []
        images: list[Bytes] = []
        for scan in scans:
            lines = boundaries.from_mask(scan.mask, scheme)[chosen]
            if np.isfinite(lines).all(axis=0).sum() < settings.min_columns:
                continue
            left = max(lines.shape[1] - (settings.central_columns or lines.shape[1]), 0) // 2
            kept = slice(left, left + (settings.central_columns or lines.shape[1]))
            found = sample_centres(lines[:, kept], len(scan.image), settings.stride, rng)
            centres.append(np.insert(found, 0, len(images), axis=1))
            images.append(np.ascontiguousarray(scan.image[:, kept]))
            slope = np.abs(lines[:, 4:] - lines[:, :-4]) / 4  # Over a span, as rows are whole.
            slopes.append(slope[np.isfinite(slope)])
        if not sum(map(len, centres)):
            raise OctavoError(
                f"no scan has {settings.min_columns} column(s) with all of the chosen boundaries; "
                "choose fewer boundaries, or lower patches.min_columns"
            )
        steepest = np.quantile(np.concatenate([[0], *slopes]), 0.995)
        return cls(images, np.concatenate(centres), max(int(np.ceil(steepest)), 1))

    @classmethod
    def of_arrays(cls, patches: Array, classes: Array) -> PatchSet:
        """Patches that someone else has cut."""
        if patches.dtype != np.uint8 or patches.shape[1:] != (SIZE, SIZE) or not len(patches):
            raise OctavoError(f"patches of {patches.shape} {patches.dtype}; give N x 32 x 32 uint8")
        if classes.shape != patches.shape[:1] or classes.dtype.kind not in "iu" or min(classes) < 0:
            raise OctavoError("give one class per patch, as a whole number counted from 0")
        rows = np.arange(len(patches)) * SIZE + CENTRE
        centres = np.column_stack([0 * rows, rows, 0 * rows + CENTRE, classes]).astype(np.int32)
        return cls([patches.reshape(-1, SIZE)], centres)

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def classes(self) -> Array:
        """Every patch's class."""
        return self.centres[:, 3]

    def take(self, indices: Array) -> tuple[Bytes, Array]:
        """Patches (N, 32, 32) and their classes."""
        picture, rows, columns, classes = self.centres[indices].T
        patches = np.empty((len(indices), SIZE, SIZE), np.uint8)
        for index in np.unique(picture):
            own = picture == index
            patches[own] = cut(self.images[index], rows[own], columns[own])
        return patches, classes.astype(np.int64)

    def draw(self, count: int, rng: np.random.Generator, mirror: bool) -> tuple[Bytes, Array]:
        """A random batch. Only sideways mirroring keeps a patch's class."""
        patches, classes = self.take(rng.integers(len(self), size=count))
        if mirror:
            patches[::2] = patches[::2, :, ::-1]
        return patches, classes


def sample_centres(lines: Floats, height: int, stride: int, rng: np.random.Generator) -> Array:
    """Row, column and class of each patch. A class with no room in a column is skipped there."""
    columns = np.arange(0, lines.shape[1], stride)
    columns = columns[np.isfinite(lines[:, columns]).all(axis=0)]
    on = np.ceil(lines[:, columns] - 0.5).astype(np.int32)

    near = on[..., None] + np.arange(-ADJACENT, ADJACENT + 1)
    free = (near >= 0) & (near < height)
    for line in on:
        free &= near != line[:, None]
    pick = (free * (1 + rng.random(free.shape))).argmax(axis=-1)
    beside = np.where(free.any(axis=-1), on + pick - ADJACENT, -1)

    first = np.insert(on + ADJACENT + 1, 0, 0, axis=0)
    room = np.insert(on - ADJACENT, len(on), height, axis=0) - first
    between = np.where(room > 0, first + rng.integers(room.clip(1)), -1)

    rows = np.concatenate([on, beside, between])
    classes, places = np.nonzero(rows >= 0)
    return np.column_stack([rows[classes, places], columns[places], classes]).astype(np.int32)
