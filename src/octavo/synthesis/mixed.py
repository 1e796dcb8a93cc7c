"""Classical synthesis, mixed with simulated eyes that bear the data set's own labels.

A few patients show little of what eyes can look like, and a network that learns from them alone
forgets the rest.
"""

from dataclasses import replace

import numpy as np

from octavo.core import boundaries
from octavo.core.curves import log_uniform
from octavo.core.labels import IGNORE
from octavo.core.scan import DataSet, LabelledScan
from octavo.simulate import LIMITS, SCHEME, Protocol, draw_diseases, simulate_eye
from octavo.simulate.section import between
from octavo.synthesis.classical import Classical
from octavo.synthesis.kinship import Kinship, kinship

SIMULATED_SHARE, PLENTIFUL_SHARE = 0.35, 0.1
MANY_SCANS = 16


def is_plentiful(data: DataSet) -> bool:
    """Whether there are many scans, and only layers to learn from them, which vary little."""
    return len(data.scans) >= MANY_SCANS and not data.scheme.has_lesions


class Mixed:
    """Classical alone, where the simulator can't draw the labels or the scans' size."""

    def __init__(self, data: DataSet) -> None:
        self.data, self.classical, self.kin = data, Classical(data), kinship(data)
        self.share = PLENTIFUL_SHARE if is_plentiful(data) else SIMULATED_SHARE

    def sample(self, base: int, rng: np.random.Generator) -> LabelledScan:
        """A new eye that resembles the base scan's, or a simulated one at its size."""
        scan = self.data.scans[base]
        sizes = zip(scan.image.shape, (LIMITS["rows"], LIMITS["columns"]), strict=True)
        drawable = all(low <= size <= high for size, (low, high) in sizes)
        if self.kin and drawable and rng.random() < self.share:
            return self._simulated(scan, self.kin, rng)
        return self.classical.sample(base, rng)

    def _simulated(
        self, base: LabelledScan, kin: Kinship, rng: np.random.Generator
    ) -> LabelledScan:
        scheme, (rows, columns) = self.data.scheme, base.image.shape
        disc = any(region.interrupts for region in scheme.regions)
        wet = ((kin.fluids > 0) & (kin.fluids != IGNORE)).any()
        width_um = between(rng, *((7000, 13000) if disc else (5000, 9000)))
        protocol = Protocol(
            "disc" if disc else "macula",
            "any",
            rows,
            columns,
            float(np.clip(kin.axial_um * log_uniform(rng, 1.15), *LIMITS["axial_um"])),
            float(np.clip(width_um / columns, *LIMITS["lateral_um"])),
        )
        diseases = draw_diseases(rng) if rng.random() < (0.9 if wet else 0.15) else ()
        made = next(simulate_eye(base.name, rng, protocol, diseases))
        assert made.lines is not None
        lines = np.maximum.accumulate(made.lines[kin.places] + kin.offsets[:, None])
        mask = boundaries.paint(lines, rows)
        for index, label in enumerate(kin.fluids, len(SCHEME.layers) + 1):
            if label:
                mask[made.mask == index] = label
        if disc and len(held := np.flatnonzero(np.isfinite(made.lines[0]))):
            # Labellers differ on how deep the disc goes, so a simulated one has no label.
            between_ends = slice(held[0], held[-1])
            mask[:, between_ends][:, np.isnan(made.lines[0, between_ends])] = IGNORE
        if scheme.layers:  # And on where to stop when the retina runs into the picture's top.
            mask[:, made.lines[0] < 0.5 * (made.lines[-2] - made.lines[0])] = IGNORE
        exact = lines if scheme.layers else None
        return replace(base, image=made.image, mask=mask, bases=(base.name,), lines=exact)
