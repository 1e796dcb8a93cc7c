"""Every feature's time and peak memory, on an input and on one ten times its size.

python benchmarks/features.py OUT [--only PATTERN] [--seed N]

The scans are simulated anew from the seed. "command" is a whole cold command; "library" is the
second call in one process. The browser's figures are those of `review.py`, which runs last.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from usage import measure

import octavo

OCTAVO = [sys.executable, "-m", "octavo"]
FILES, SLICES = 40, 13

# A feature's command line and its library call, from an input folder to an output.
FEATURES = {
    "segment": (
        lambda at, out: ["segment", at / "data", "-o", out],
        lambda at, out: octavo.segment_files(at / "data", out),
    ),
    "segment again": (
        lambda at, out: ["segment", at / "data", "-o", at / "results"],
        lambda at, out: octavo.segment_files(at / "data", at / "results"),
    ),
    "measure": (
        lambda at, out: ["measure", at / "results", "-o", out / "t.csv"],
        lambda at, out: octavo.measurements(at / "results"),
    ),
    "report": (
        lambda at, out: ["report", at / "results", "-o", out / "p.html"],
        lambda at, out: octavo.write_report(at / "results", out / "p.html"),
    ),
    "compare": (
        lambda at, out: ["compare", at / "results", at / "results", "-o", out / "t.csv"],
        lambda at, out: octavo.Comparison(at / "results", at / "results").table(),
    ),
    "evaluate": (
        lambda at, out: ["evaluate", at / "results", at / "data"],
        lambda at, out: octavo.evaluate(at / "results", at / "data"),
    ),
    "convert": (
        lambda at, out: ["convert", at / "results", "-o", out, "--to", "nifti"],
        lambda at, out: octavo.convert(at / "results", out, "nifti"),
    ),
    "inspect": (
        lambda at, out: ["inspect", at / "data"],
        lambda at, out: octavo.inspect(at / "data"),
    ),
    "suggest": (
        lambda at, out: ["suggest", at / "results"],
        lambda at, out: octavo.suggest(at / "results"),
    ),
    "synthesise": (
        lambda at, out: ["synthesise", at / "data", "-o", out, "-n", int(at.name)],
        lambda at, out: octavo.synthesise(at / "data", out, int(at.name)),
    ),
    "simulate": (
        lambda at, out: ["simulate", "-o", out, "-n", int(at.name)],
        lambda at, out: octavo.simulate_dataset(out, int(at.name)),
    ),
    "train 10 steps": (
        lambda at, out: ["train", at / "data", "-o", out, "--steps", 10],
        lambda at, out: octavo.train(at / "data", steps=10),
    ),
}
OF_VOLUMES = ("segment", "segment again", "measure", "report")


def prepare(out, kind, size, seed):
    """A data set of `size` files, or of one volume of `size` slices, and its results."""
    at = out / kind / str(size)
    if not (at / "results/summary.csv").exists():
        shutil.rmtree(at, ignore_errors=True)
        cube = octavo.Protocol("macula", "single", 1024, 512, 1.96, 11.7, size, 6000 / size)
        count, protocol = (size, None) if kind == "files" else (1, cube)
        octavo.simulate_dataset(at / "data", count, seed=seed, diseased=1, protocol=protocol)
    octavo.segment_files(at / "data", at / "results")  # Those of an earlier model are redone.
    return at


def timed(feature, at, out):
    """Through the command line and through the library."""
    words, call = FEATURES[feature]
    shutil.rmtree(out, ignore_errors=True)
    cold = measure([*OCTAVO, *words(at, out)])
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    call(at, out)
    return {
        "command": cold["seconds"],
        "mb": cold["peak_mb"],
        "library": time.perf_counter() - start,
    }


def cold_start(at, out):
    """One scan from a cold command, beside importing PyTorch: medians of five."""
    scan = next((at / "data/images").iterdir())
    laps = [
        [
            measure([*OCTAVO, "segment", scan, "-o", out / f"cold{lap}"])["seconds"],
            measure([sys.executable, "-c", "import torch"])["seconds"],
        ]
        for lap in range(5)
    ]
    ours, theirs = map(statistics.median, zip(*laps, strict=True))
    return {"segment_one": ours, "import_torch": theirs, "ratio": round(ours / theirs, 2)}


def main():
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", default="", help="Features whose names match this pattern.")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    out = options.out / "output"
    print("| Feature | Input | Command, s | Library, s | Peak, MB | Growth: time; memory |")
    print("|---|---|---|---|---|---|")
    for kind, size, names in (("files", FILES, FEATURES), ("slices", SLICES, OF_VOLUMES)):
        inputs = [prepare(options.out, kind, n, options.seed) for n in (size, 10 * size)]
        for name in (name for name in names if re.search(options.only, name)):
            shutil.rmtree(out, ignore_errors=True)
            FEATURES[name][1](inputs[0], out)  # Imports, and Numba's cache.
            few, many = (timed(name, at, out) for at in inputs)
            times = [f"{few[key]:.1f}; {many[key]:.1f}" for key in ("command", "library")]
            growth = f"{many['library'] / few['library']:.1f}; {many['mb'] / few['mb']:.2f}"
            cells = [name, f"{size}; {10 * size} {kind}", *times, f"{few['mb']}; {many['mb']}"]
            print("|", " | ".join([*cells, growth]), "|", flush=True)
    files = options.out / "files" / str(FILES)
    if re.search(options.only, "cold start"):
        print(json.dumps(cold_start(files, out)), flush=True)
    if re.search(options.only, "browser"):
        script = Path(__file__).with_name("review.py")
        subprocess.run([sys.executable, script, files / "data", out / "review"], check=True)


if __name__ == "__main__":
    main()
