"""What a user says about a scan, where its file is silent."""

import logging
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from octavo.core.errors import OctavoError
from octavo.core.scan import PLAUSIBLE_UM, Scan, eye_of
from octavo.core.stacks import Stack

log = logging.getLogger(__name__)

GIVEN = ("sheet", "option", "dataset.toml")  # The origins of what a user says, weightiest first.
CHOICES = {
    "pattern": ("line", "circle", "raster", "radial"),
    "slice_order": ("superior-first", "inferior-first"),
}


@dataclass(frozen=True)
class Facts:
    """Each is None unless it is known."""

    axial_um: float | None = None
    lateral_um: float | None = None
    slice_um: float | None = None
    eye: Literal["OD", "OS"] | None = None
    pattern: Literal["line", "circle", "raster", "radial"] | None = None
    slice_order: Literal["superior-first", "inferior-first"] | None = None
    subject: str | None = None
    visit: str | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in PLAUSIBLE_UM.items():
            if (size := getattr(self, name)) is not None and not low <= size <= high:
                raise OctavoError(f"{name} can't be {size:g}; give micrometres, {low} to {high}")
        if self.eye is not None:
            if eye_of(self.eye) is None:
                raise OctavoError(f"eye can't be {self.eye!r}; give OD or OS")
            object.__setattr__(self, "eye", eye_of(self.eye))
        for name, choices in CHOICES.items():
            if (word := getattr(self, name)) is not None:
                word = "-".join(word.casefold().replace("_", " ").split())
                if word not in choices:
                    raise OctavoError(f"{name} can't be {word!r}; give {' or '.join(choices)}")
                object.__setattr__(self, name, word)

    def supply[P: Stack](self, scan: Scan[P], origin: str) -> Scan[P]:
        """The scan with these facts where it had none. Another eye than its own is an error."""
        if self.eye and scan.eye and self.eye != scan.eye:
            raise OctavoError(
                f"{scan.title}: its {scan.origins.get('eye')} says {scan.eye}, but the {origin} "
                f"says {self.eye}; correct the {origin}"
            )
        new: dict[str, Any] = {}
        for name, value in asdict(self).items():
            own = getattr(scan.spacing if name in PLAUSIBLE_UM else scan, name)
            if value is None or own == value:
                continue
            said = scan.origins.get(name)
            differs = own is not None and (name not in PLAUSIBLE_UM or abs(value / own - 1) > 0.01)
            if own is None or said == "file name":
                new[name] = value
                if differs:
                    log.warning("%s: takes %s %s, not its name's %s", scan.title, name, value, own)
            elif differs and said in GIVEN[GIVEN.index(origin) :]:  # So in an earlier run.
                raise OctavoError(
                    f"{scan.title}: was segmented with {name} {own}, but the {origin} now says "
                    f"{value}; segment it again with the right one"
                )
            elif differs:
                log.warning("%s: keeps the %s of its %s, %s", scan.title, name, said, own)
        origins = {**scan.origins, **dict.fromkeys(new, origin)}
        spacing = replace(scan.spacing, **{k: new.pop(k) for k in PLAUSIBLE_UM if k in new})
        return _in_millimetres(replace(scan, spacing=spacing, origins=origins, **new))


def _in_millimetres[P: Stack](scan: Scan[P]) -> Scan[P]:
    """The length of a B-scan gives the scale of positions that were stored as angles."""
    if scan.position_unit == "mm" or scan.positions is None or not scan.spacing.lateral_um:
        return scan
    known = np.flatnonzero(np.isfinite(scan.positions).all(axis=1))
    if not len(known) or scan.pattern is None:
        return scan
    first, last = scan.positions[known[[0, -1]]]
    angle = np.hypot(*(first[2:] - first[:2])) * (2 * np.pi if scan.pattern == "circle" else 1)
    scale = scan.spacing.lateral_um * scan.shape[2] / 1000 / (angle or np.nan)
    scan = replace(scan, positions=scan.positions * scale, position_unit="mm")
    if scan.pattern == "raster" and len(known) > 1 and scan.spacing.slice_um is None:
        apart = float(1000 * scale * np.hypot(*(last[:2] - first[:2])) / np.ptp(known))
        origins = {**scan.origins, "slice_um": "file's angles and lateral_um"}
        scan = replace(scan, spacing=replace(scan.spacing, slice_um=apart), origins=origins)
    return scan
