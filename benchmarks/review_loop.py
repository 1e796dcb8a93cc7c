"""The review loop with true masks for corrections: suggested B-scans against random ones.

python benchmarks/review_loop.py SET OUT [--seeds 3] [--minutes 2]

SET holds train/ and test/, with one kind of region. Each round is kept in OUT, so a run resumes.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import octavo
from octavo.app import suggest
from octavo.core.work import in_threads
from octavo.recipes.validation import score

ROUNDS, EACH = 4, 5


def choose(way, pool, done, model, rng):
    """The next B-scans to correct."""
    if way == "random":
        return rng.permutation(np.setdiff1d(range(len(pool)), done))[:EACH].tolist()
    found = in_threads(lambda scan: octavo.segment(scan.image, model), pool)
    return suggest.choose(
        [suggest.Candidate.of(f, 0, i in done) for i, f in enumerate(found)], EACH
    )


def loop(way, seed, train, test, out, minutes):
    """Each round's scores. A seed leaves out a fifth of the scans, so that suggestions vary too."""
    kept = np.random.default_rng(seed).permutation(len(train.scans))[len(train.scans) // 5 :]
    pool, done, model = [train.scans[i] for i in kept], [], None
    for number in range(ROUNDS):
        folder = out / f"{way}-{seed}-{number}"
        if not (record := folder.with_suffix(".json")).exists():
            done = done + choose(way, pool, done, model, np.random.default_rng([seed, number]))
            data = replace(train, scans=tuple(pool[i] for i in done))
            new = octavo.train(data, folder, minutes=minutes, seed=seed, overwrite=True)
            scores = score(lambda x, new=new: octavo.segment(x, new), test.scans, test.scheme)
            record.write_text(json.dumps({"done": done, **scores}))
        stored, model = json.loads(record.read_text()), octavo.Model.load(folder)
        done = stored.pop("done")
        yield stored


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=2)
    options = parser.parse_args()
    parts = [octavo.read_dataset(options.set / part) for part in ("train", "test")]
    for seed in range(options.seeds):
        for way in ("suggested", "random"):
            for number, scores in enumerate(
                loop(way, seed, *parts, options.out, options.minutes), 1
            ):
                print(way, f"seed {seed}, {number * EACH} scans:", json.dumps(scores), flush=True)
