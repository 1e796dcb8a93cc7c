"""The strongest synthesis that needs no generator. Labels stay exact throughout."""

from dataclasses import replace

import numpy as np

from octavo.core.scan import DataSet, LabelledScan
from octavo.core.work import in_threads
from octavo.synthesis.classical.anatomy import Eye, reshape
from octavo.synthesis.classical.appearance import restyle
from octavo.synthesis.classical.lesions import cloud, transplant

TRANSPLANT_SHARE = TURBID_SHARE = 0.4


class Classical:
    """Moves lesions between eyes, reshapes the retina, then changes the way that it is imaged."""

    def __init__(self, data: DataSet) -> None:
        self.scans, self.movable = data.scans, data.scheme.lesions
        eyes = in_threads(lambda scan: Eye.of(scan, data.scheme), data.scans)
        # Without their pictures, which a large data set reads on demand.
        self.eyes = [replace(eye, scan=eye.scan.bare()) for eye in eyes]
        self.donors = [place for place, eye in enumerate(self.eyes) if eye.lesions.any()]

    def _eye(self, place: int) -> Eye:
        return replace(self.eyes[place], scan=self.scans[place])

    def sample(self, base: int, rng: np.random.Generator) -> LabelledScan:
        """A new eye that resembles the base scan's."""
        eye = self._eye(base)
        eye = replace(eye, scan=replace(eye.scan, bases=(eye.scan.name,), lines=None))
        if self.donors and rng.random() < TRANSPLANT_SHARE:
            donor = self._eye(self.donors[rng.integers(len(self.donors))])
            eye = transplant(donor, eye, self.movable, rng)
        image, mask, knots = reshape(eye, rng)
        if self.donors and rng.random() < TURBID_SHARE:
            cloud(image, self.movable.take(mask), eye.bright - eye.dark, rng)
        return replace(eye.scan, image=restyle(image, knots, eye.dark, eye.bright, rng), mask=mask)
