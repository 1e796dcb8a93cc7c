"""The commands of reviewing and of the reader study."""

import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import octavo
from octavo.cli.options import Out, Overwrite, Scans, Seed, Steps
from octavo.cli.terminal import print_table, progress_bars, results
from octavo.core.errors import Stopped

Results = Annotated[Path, Argument(help="A folder that `octavo segment` wrote.")]
Name = Annotated[str | None, Option(help="Your name, kept with your work; by default, your login.")]


def review(
    out: Annotated[Path, Argument(help="A folder of results, or a reader study.")],
    grader: Name = None,
    port: Annotated[int, Option(help="By default, any free one.", show_default=False)] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    scans: Scans = None,
) -> None:
    """Check and correct results in the browser."""
    octavo.review(
        out, grader=grader, scans=scans, port=port, browser=not no_browser, ready=results.print
    )


def suggest(
    out: Results, n: Annotated[int, Option("-n", help="How many.")] = 10, grader: Name = None
) -> None:
    """List the B-scans to label next, by doubt and variety."""
    for name, bscan in octavo.suggest(out, n, grader):
        results.print(f"{name}, B-scan {bscan}")


def _piped(stage: str, share: float) -> None:
    """Progress as lines of JSON. Training stops once nobody reads them."""
    try:
        print(json.dumps({"stage": stage, "share": round(share, 3)}), flush=True)
    except OSError:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stage != "Segmenting":  # Stopping then would leave two models' results side by side.
            raise Stopped("Cancelled", 2) from None


def retrain(
    out: Results,
    minutes: Annotated[float | None, Option(help="Time for training (5).")] = None,
    steps: Steps = None,
    grader: Annotated[str | None, Option(help="Learn from this grader alone.")] = None,
    scans: Scans = None,
    piped: Annotated[bool, Option("--piped", hidden=True)] = False,
) -> None:
    """Train on the accepted B-scans, and segment again the scans that are still to review."""
    with nullcontext(_piped) if piped else progress_bars() as progress:
        model, count, failures = octavo.retrain(
            out, minutes=minutes, steps=steps, grader=grader, scans=scans, progress=progress
        )
    results.print(f"Wrote {model}, and segmented {count} scan(s) with it.")
    raise Exit(1 if failures else 0)


def blind(
    sources: Annotated[list[Path], Argument(help="Folders of real and of synthetic scans.")],
    out: Out,
    n: Annotated[int, Option("-n", help="How many scans from each.")] = 50,
    seed: Seed = 0,
) -> None:
    """Shuffle real and synthetic scans into a reader study, for `review`."""
    results.print(f"Wrote {octavo.blind(sources, out, n, seed)} scans to {out}")


def ratings(
    study: Annotated[Path, Argument(help="A folder that `octavo blind` wrote.")],
    out: Annotated[Path | None, Option("-o", "--out", help="Also write .csv or .xlsx.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Give a reader study's agreement table."""
    table = octavo.ratings(study)
    rows = {row[0]: dict(zip(table.columns, row, strict=True)) for row in table.rows}
    print_table("% realistic", rows, {key: key.replace("_", " ") for key in table.columns[1:]})
    if out:
        table.save(out, overwrite)
