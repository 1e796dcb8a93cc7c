"""How quickly the review page changes B-scan, with few scans and many, and how quickly it redraws.

python benchmarks/review.py SCANS OUT

SCANS is a folder of at least 20 single B-scans. Their results are copied to make up the 2,000.
"""

import json
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import octavo
from octavo.io.inputs import scans_in

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from serving import CHROMIUM, QUIET, serving

# From a key's press to the frame that shows the next scan, which has to be read from the disk.
MOVE = """async () => {
  const start = performance.now();
  dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
  await new Promise((done) => new MutationObserver((_, watcher) => {
    if (document.body.ariaBusy === "false") done(watcher.disconnect());
  }).observe(document.body, { attributes: true }));
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""


def median_ms(work):
    """Of nine calls."""
    marks = [time.perf_counter()] + [(work(), time.perf_counter())[1] for _ in range(9)]
    return 1000 * float(np.median(np.diff(marks)))


def main(scans, out):
    """Print the times as JSON."""
    paths, few, many = [job.source for job in scans_in(scans)][:20], out / "few", out / "many"
    octavo.segment_files(paths, few, overlay=False)
    for copy in range(100):
        shutil.copytree(few, many / f"{copy}", dirs_exist_ok=True)
    figures = {}
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        for name, folder in (("20", few), ("2000", many)):
            with serving(folder) as server:
                start = time.perf_counter()
                page.goto(server.address)
                page.wait_for_selector('body[aria-busy="false"] #labels button')
                figures[f"open_s_{name}"] = time.perf_counter() - start
                figures[f"change_ms_{name}"] = np.median([page.evaluate(MOVE) for _ in range(19)])
    with serving(few) as server:
        said = server.ask("scans/0/0")[1]
        known = [[x, y] for x, y in enumerate(said["lines"][0]) if y is not None]
        asked = {"lines": said["lines"], "boundary": 0, "points": known[:: len(known) // 4 - 1]}
        assert server.ask("scans/0/0/redraw", "POST", asked)[0] == 200
        figures["redraw_ms"] = median_ms(lambda: server.ask("scans/0/0/redraw", "POST", asked))
    scan = octavo.read(paths[0])
    figures["segment_ms"] = median_ms(lambda: octavo.segment(scan))
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
