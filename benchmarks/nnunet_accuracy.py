"""Train stock nnU-Net v2 on SET/train, and score SET/test as `octavo evaluate` does.

python benchmarks/nnunet_accuracy.py SET OUT --minutes M [--nnunet-python PYTHON] [--device cuda]

The minutes are of training steps alone. It predicts with mirroring, as it does by default.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import octavo
from octavo.core import boundaries
from octavo.engine import devices
from octavo.measure.agreement import summarise
from octavo.measure.pairing import Pairing

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", required=True)
    parser.add_argument("--nnunet-python", default=sys.executable)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    try:
        device = devices.choose(options.device, tried=False)
    except octavo.OctavoError as error:
        parser.exit(0, f"Skipped: {error}\n")

    train, test = (octavo.read_dataset(options.set / part) for part in ("train", "test"))
    (options.out / "scans").mkdir(parents=True)
    for number, scan in enumerate(test.scans):
        Image.fromarray(scan.image).save(options.out / f"scans/{number}.png", compress_level=1)
    octavo.convert(options.set / "train", options.out / "raw", "nnunet")
    side = [options.nnunet_python, Path(__file__).with_name("nnunet_side.py"), options.out]
    subprocess.run([*side, options.minutes, device], check=True, stdout=subprocess.DEVNULL)

    pairing, scores = Pairing.of(train.scheme, test.scheme), []
    labels = np.array([0, *train.scheme.drawn], np.uint8)
    for number, scan in enumerate(test.scans):
        mask = labels[np.asarray(Image.open(options.out / f"nnunet-out/{number}.png"))]
        lines = boundaries.from_mask(mask, train.scheme)
        scores.append(pairing.score(mask, lines, scan, distances=False))
    summary, figures = summarise(scores), json.loads((options.out / "nnunet.json").read_text())
    keys = ("mae", "mae_covered", "coverage", "dice", "pooled_dice")
    print(json.dumps({**figures, **{key: summary[key] for key in keys}}))
