"""Results go to standard output; progress and notes to standard error."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from octavo.core.work import Progress

# Without markup, so that a file named [red] stays text.
_PLAIN: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "soft_wrap": True}
results, notes = Console(**_PLAIN), Console(stderr=True, **_PLAIN)


class Notes(logging.Handler):
    """Prints the library's log above the progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        """One line per record."""
        mark, style = {
            logging.WARNING: ("warning: ", "yellow"),
            logging.ERROR: ("error: ", "red"),
        }.get(record.levelno, ("", None))
        notes.print(mark + record.getMessage(), style=style)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar per stage, which appears when the stage first reports."""
    columns = (*bars.Progress.get_default_columns(), bars.TimeElapsedColumn())
    display = bars.Progress(*columns, console=notes, refresh_per_second=4, redirect_stdout=False)
    stages: dict[str, bars.TaskID] = {}

    def report(stage: str, share: float) -> None:
        if stage not in stages:
            display.start()
            stages[stage] = display.add_task(stage, total=1)
        display.update(stages[stage], completed=share)

    try:
        yield report
    finally:
        if stages:
            display.stop()


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def print_table(title: str, rows: dict[str, dict[str, Any]], headings: dict[str, str]) -> None:
    """Named rows, with the columns that hold any value."""
    keys = [key for key in headings if any(row[key] is not None for row in rows.values())]
    if keys:
        table = Table(box=None, pad_edge=False)
        table.add_column(title, overflow="fold")
        for key in keys:
            table.add_column(headings[key], justify="right")
        for name, row in rows.items():
            table.add_row(name, *(_cell(row[key]) for key in keys))
        results.print(table, soft_wrap=False)
        results.print()


_LINES = {"mae": "MAE px", "coverage": "coverage"}
_AREAS = {"dice": "Dice", "pooled_dice": "pooled", "hausdorff": "HD px", "hausdorff95": "HD95 px"}
_MORE = {"hausdorff_um": "HD um", "missed": "missed", "spurious": "spurious"}


def print_scores(scores: dict[str, Any]) -> None:
    """What `evaluate` gives, with the summary last."""
    summary = scores["summary"]
    print_table("scan", scores["scans"], _LINES | _AREAS)
    print_table("boundary", summary["boundaries"], _LINES)
    print_table("label", summary["labels"], _AREAS | _MORE)
    print_summary(scores)


def print_summary(scores: dict[str, Any]) -> None:
    """The one line of `evaluate` that covers all scans."""
    summary = scores["summary"]
    print_table("summary", {f"{summary['scans']} scan(s)": summary}, _LINES | _AREAS)


def print_facts(facts: dict[str, Any]) -> None:
    """What `inspect` gives."""

    def words(value: Sequence[Any]) -> str:
        size = "{columns} x {rows} ({scans})".format_map
        return ", ".join(size(item) if isinstance(item, dict) else str(item) for item in value)

    if isinstance(facts.get("scans"), list):
        for scan in facts["scans"]:
            print_facts(scan)
            results.print()
        return
    optional = ("subject", "visit", "series", "position_unit", "missing")
    for key, value in facts.items():
        if key not in ("labels", "faults", "origins", "slice_positions") and (
            value or key not in optional
        ):
            shown = words(value) or "none" if isinstance(value, list) else value
            results.print(f"{key}: {'unknown' if shown is None else shown}")
    if "labels" in facts:
        results.print()
        headings = {"value": "value", "scans": "scans", "interrupts": "interrupts layers"}
        print_table("label", facts["labels"], headings)
    for fault in facts.get("faults", ()):
        results.print(f"fault: {fault}")
