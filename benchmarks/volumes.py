"""What neighbouring B-scans add to the built-in model's accuracy, on simulated volumes.

python benchmarks/volumes.py
"""

import json
from dataclasses import replace

import numpy as np

import octavo
from octavo.core.scan import Spacing
from octavo.inference import neighbours
from octavo.simulate import draw_diseases, simulate_eye


def steadying(apart: float) -> list[float]:
    """The mean error in pixels of eight eyes, half of them ill: alone, and with neighbours."""
    errors = []
    for seed in range(8):
        rng = np.random.default_rng([7, seed])
        protocol = replace(octavo.Protocol(), scanner="single", bscans=5, slice_um=apart)
        scans = list(simulate_eye("eye", rng, protocol, draw_diseases(rng) if seed % 2 else ()))
        found = octavo.segment(octavo.Scan(np.array([s.image for s in scans]), spacing=Spacing()))
        truth, alone = np.array([scan.lines for scan in scans]), found.boundaries
        both = alone, neighbours.steadied(alone, protocol.rows)
        errors.append([np.nanmean(np.abs(own - truth)[1:-1, :-1]) for own in both])
    return np.mean(errors, axis=0, dtype=float).round(3).tolist()


if __name__ == "__main__":
    print(json.dumps({f"{um} um apart": steadying(um) for um in (30, 60, 120, 240)}))
