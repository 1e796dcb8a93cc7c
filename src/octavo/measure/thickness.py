"""A structure's thickness at every A-scan, and its means by zone."""

from __future__ import annotations  # For `inspect.signature`: some types are never loaded.

import io
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from octavo.core.arrays import Floats
from octavo.core.errors import OctavoError
from octavo.core.scan import Scan
from octavo.measure.zones import MIN_COVERAGE, RADII, SECTORS, Zones, side_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Thickness:
    """NaN is blank, here and in every mean."""

    name: str
    values: Floats = field(repr=False)
    """Of shape (B-scans, columns): for a line or a circle, its profile."""
    unit: str
    scan: Scan = field(repr=False)
    zones: Zones = field(repr=False)

    def means(self, min_coverage: float = MIN_COVERAGE) -> dict[str, float]:
        """For every zone that this scan has."""
        means = self.zones.means(self.values, min_coverage)[0]
        return dict(zip(self.zones.names, means.tolist(), strict=True))

    def coverage(self) -> dict[str, float]:
        """The share of each zone that was measured."""
        return dict(zip(self.zones.names, self.zones.means(self.values)[1].tolist(), strict=True))

    def etdrs(self, min_coverage: float = MIN_COVERAGE) -> dict[str, float]:
        """The means of a macular volume's nine zones."""
        if self.zones.mesh is None:
            raise OctavoError(
                f"{self.scan.title}: the ETDRS grid needs a raster or radial scan of known "
                "spacing; give its lateral_um and slice_um, or use `means`"
            )
        return {zone: mean for zone, mean in self.means(min_coverage).items() if zone != "all"}

    def sectors(self, min_coverage: float = MIN_COVERAGE) -> dict[str, float]:
        """The means of a circle scan's six sectors, and of all of it."""
        if self.scan.pattern != "circle":
            raise OctavoError(f"{self.scan.title}: not known to be a circle; give its pattern")
        return self.means(min_coverage)

    def plot(self) -> Figure:
        """A volume's map, on its fundus image where that can be placed; else the profile."""
        from octavo.draw import maps  # Matplotlib takes half a second to load.

        label, mesh, centre = f"{self.name} thickness", self.zones.mesh, self.zones.centre
        if mesh and centre:
            scan, scale = self.scan, self.scan.fundus_um
            placed = scan.slice_order == "by-position"
            return maps.thickness_map(
                (mesh.x, mesh.y, mesh.spread(self.values)),
                (label, self.unit),
                maps.Grid((centre.x, centre.y), RADII, side_names(scan, mesh)),
                (scan.fundus, scale / 1000)
                if placed and scale and scan.fundus is not None
                else None,
            )
        if len(self.values) > 1:
            return maps.unplaced_map(self.values, (label, self.unit))
        places, lateral = np.arange(self.values.shape[1]) + 0.5, self.scan.spacing.lateral_um
        if self.scan.pattern == "circle":
            marks = dict(zip(self.zones.names[1:], SECTORS.values(), strict=True))
            degrees = places * 360 / len(places)
            return maps.profile(degrees, self.values[0], "Degrees", (label, self.unit), marks)
        if centre and lateral:
            across = f"Millimetres from the {centre.origin.replace('given', 'fovea')}"
            return maps.profile(
                places * lateral / 1000 - centre.x, self.values[0], across, (label, self.unit)
            )
        return maps.profile(places, self.values[0], "Column", (label, self.unit))

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.plot().savefig(file, format="png")
        return file.getvalue()

    def plot_zones(self, min_coverage: float = MIN_COVERAGE) -> Figure:
        """The ETDRS grid or the circle's sectors, with each mean written in."""
        from octavo.draw import maps

        mesh, title = self.zones.mesh, f"{self.name} thickness"
        if mesh:
            return maps.etdrs(
                self.etdrs(min_coverage), side_names(self.scan, mesh), (title, self.unit)
            )
        return maps.sectors(
            self.sectors(min_coverage), [*SECTORS.values()], self.scan.eye, (title, self.unit)
        )
