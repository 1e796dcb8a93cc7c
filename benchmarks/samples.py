"""Every whole-scan method's samples for one simulated base scan: the picture in docs/geogan.md.

python benchmarks/samples.py PICTURE.jpg [MINUTES]
"""

import sys

import numpy as np
from PIL import Image

import octavo
from octavo.core.scan import DataSet
from octavo.draw.overlays import labelled, sheet
from octavo.simulate import SCHEME, simulate_eye
from octavo.synthesis.learned.settings import LEARNED


def main(picture, minutes):
    """Each method gets the same minutes."""
    protocol = octavo.Protocol(scanner="speckled", rows=384, columns=512)
    scans = tuple(
        next(simulate_eye(f"{i}", np.random.default_rng(i), protocol, ["irf"] * (i % 3 > 0)))
        for i in range(30)
    )
    wet = np.argsort([scan.lesions(SCHEME).sum() for scan in scans])[-12:-2]
    base = min(wet.tolist(), key=lambda i: np.nanstd(scans[i].lines[-2]))
    tiles = [("base", Image.fromarray(scans[base].image)), ("", labelled(scans[base], SCHEME))]
    for name in ("affine", *LEARNED, "classical"):
        generator = octavo.fit_synthesiser(name, DataSet(scans, SCHEME), minutes=minutes)
        sample = generator.sample(base, np.random.default_rng(1))
        tiles += [(name, Image.fromarray(sample.image)), ("", labelled(sample, SCHEME))]
    sheet([(name, tile.resize((384, 288))) for name, tile in tiles], 4).save(picture, quality=85)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else 1)
