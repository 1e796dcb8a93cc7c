"""From a study's runs to its tables and figures."""

import csv
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from octavo.draw import plots
from octavo.io.tables import as_text
from octavo.studies.design import Protocol, Row

MIN_PATIENTS = 5  # For an interval.
INTERVAL = ("mean-difference", "low", "high")
TITLES = {
    "missed": "Missed scans",
    "dice": "Dice",
    "hausdorff": "HD (px)",
    "hausdorff95": "HD95 (px)",
    "hausdorff_um": "HD (um)",
    "hausdorff95_um": "HD95 (um)",
    "mae": "MAE (px)",
    "accuracy": "Patch accuracy",
    "patch_loss": "Patch loss",
    "fid": "FID",
}


@dataclass
class Outcome:
    """A row's runs. One that failed holds "error"; one that is yet to run is empty."""

    row: Row
    runs: list[dict[str, Any]] = field(default_factory=list)

    @property
    def state(self) -> str:
        """How many of the runs are done, and how many failed."""
        done, failed = (sum(key in run for run in self.runs) for key in ("patients", "error"))
        return f"{done} of {len(self.runs)}" + f", {failed} failed" * bool(failed)

    def patients(self, metric: str, beside: Outcome | None = None) -> dict[str, float]:
        """Each patient's mean over the runs; with `beside`, over those that it has done too."""
        values: dict[str, list[float]] = defaultdict(list)
        for run, other in zip(self.runs, (beside or self).runs, strict=True):
            for patient, scores in run.get("patients", {}).items():
                if metric in scores and metric in other.get("patients", {}).get(patient, ()):
                    values[patient].append(scores[metric])
        return {patient: float(np.mean(own)) for patient, own in values.items()}

    def overall(self, metric: str, average: str) -> float | None:
        """Over patients; for the FID, the last one's over runs."""
        values = list(self.patients(metric).values())
        if metric == "fid":
            values = [run["fid"][-1] for run in self.runs if "fid" in run]
        return float(getattr(np, average)(values)) if values else None

    def average(self, key: str) -> Any:
        """Of an array that runs hold, or None."""
        arrays = [run[key] for run in self.runs if key in run]
        return np.mean(arrays, axis=0) if arrays else None


def difference(ours: Mapping[str, float], theirs: Mapping[str, float]) -> dict[str, Any]:
    """The mean over shared patients, with its 95 % bootstrap interval; of a few, each one's."""
    apart = np.array([value - theirs[name] for name, value in ours.items() if name in theirs])
    numbers: list[Any] = [None] * 3
    text = "; ".join(f"{value:+z.3f}" for value in apart)
    if len(apart) >= MIN_PATIENTS:
        rng = np.random.default_rng(0)
        found = stats.bootstrap((apart,), np.mean, method="percentile", rng=rng)
        numbers = [float(apart.mean()), *map(float, found.confidence_interval)]
        text = "{:+z.3f} ({:+z.3f} to {:+z.3f})".format(*numbers)
    return dict(zip(("difference", *INTERVAL), [text, *numbers], strict=True))


def reference(outcome: Outcome, outcomes: Sequence[Outcome], axis: str) -> Outcome:
    """The first row that differs from this one along that axis alone."""

    def rest(row: Row) -> Any:
        return [pair for pair in row.place if pair[0] != axis] if axis else row.place[:-1]

    return next(other for other in outcomes if rest(other.row) == rest(outcome.row))


def slug(name: str) -> str:
    """A row's name as part of a file's."""
    words = re.sub(r"[^\w.]+", "-", name).strip("-.")
    return words if len(words) <= 80 else f"{words[:70]}-{zlib.crc32(name.encode()):08x}"


def summary(protocol: Protocol, outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """A line for each row: its place, its means, and its differences from its reference."""
    held = dict.fromkeys(
        metric
        for outcome in outcomes
        for run in outcome.runs
        for scores in run.get("patients", {}).values()
        for metric in scores
    )
    parts = [name for name in held if protocol.asks_for(name.split()[0])]
    main = [name for name in protocol.metrics if name in (*held, "fid")]
    lines = []
    for outcome in outcomes:
        line: dict[str, Any] = {**dict(outcome.row.place), "runs": outcome.state}
        for key in ("labelled", "scored", "steps"):
            own_counts = (str(run[key]) for run in outcome.runs if key in run)
            line[key] = "; ".join(dict.fromkeys(own_counts))
        other = reference(outcome, outcomes, protocol.compare)
        for metric in dict.fromkeys([*main, *parts]):
            line[metric] = outcome.overall(metric, protocol.average)
            if metric in main and metric != "fid" and len(outcomes) > 1:
                own = {} if other is outcome else outcome.patients(metric, other)
                apart = difference(own, other.patients(metric, outcome))
                line |= {f"{metric} {name}": value for name, value in apart.items()}
        lines.append(line)
    return lines


def _csv(lines: Sequence[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([as_text(c) if isinstance(c, str) else c for c in x] for x in lines)
    return text.getvalue().encode()


def _markdown(lines: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> list[str]:
    def cell(value: Any) -> str:
        text = f"{value:z.3f}" if isinstance(value, float) else str(value or "")
        return re.sub(r"([|<>\[\]*`\\])", r"\\\1", " ".join(text.split()))

    heads = [
        " ".join([TITLES.get(key.split()[0], key.split()[0]), *key.split()[1:]]) for key in keys
    ]
    rows = [heads, ["---"] * len(keys), *([line[key] for key in keys] for line in lines)]
    return ["| " + " | ".join(map(cell, row)) + " |" for row in rows] + [""]


def files(protocol: Protocol, outcomes: Sequence[Outcome], scale: str) -> dict[str, bytes]:
    """table.md, table.csv, runs.csv and the figures."""
    lines, axes = summary(protocol, outcomes), [key for key, _ in outcomes[0].row.place]
    shown = [key for key in lines[0] if key.rpartition(" ")[2] not in INTERVAL]
    detail = [key for key in shown if " " in key and not key.endswith(" difference")]
    page = [f"# {protocol.title}", "", *([protocol.claim, ""] if protocol.claim else []), scale, ""]
    page += _markdown(lines, [key for key in shown if key not in detail])
    page += [
        "`labelled` and `scored` are patients/scans, and `steps` the model's; a few hundred "
        f"are too few to judge a method by. Figures are {protocol.average}s of patients. "
        "A difference is from the first row that differs in "
        f"{protocol.compare or 'the last setting'} alone, on "
        "the seeds that both have done: their mean, with its 95 % bootstrap interval, "
        f"or, below {MIN_PATIENTS} patients, each one's.",
        "",
        *(_markdown(lines, [*axes, *detail]) if detail else []),
    ]
    long: list[list[Any]] = [[*axes, "split", "seed", "repeat", "patient", "metric", "value"]]
    for outcome in outcomes:
        for run in outcome.runs:
            start = [*dict(outcome.row.place).values(), *run.get("draw", ())]
            for patient, scores in run.get("patients", {}).items():
                long += [[*start, patient, metric, value] for metric, value in scores.items()]
            long += [
                [*start, "", f"fid {i}", value] for i, value in enumerate(run.get("fid", ()), 1)
            ]
            if "error" in run:
                page += [f"Failed, {outcome.row.name}: `{run['error'].replace('`', '')}`", ""]
    tables = {
        "table.md": "\n".join(page).encode(),
        "table.csv": _csv([list(lines[0]), *(list(line.values()) for line in lines)]),
        "runs.csv": _csv(long),
    }
    return tables | _figures(protocol, outcomes)


def _figures(protocol: Protocol, outcomes: Sequence[Outcome]) -> dict[str, bytes]:
    figures = {}
    for metric in protocol.metrics:
        rows = {o.row.name: list(o.patients(metric).values()) for o in outcomes}
        if any(rows.values()):
            figures[f"{metric}.png"] = plots.dots(rows, TITLES[metric])
    curves = {o.row.name: curve for o in outcomes if (curve := o.average("fid")) is not None}
    if curves:
        lines = {k: (np.linspace(0, 1, len(v) + 1)[1:].tolist(), v) for k, v in curves.items()}
        figures["fid.png"] = plots.curves(lines, "Share of training", "FID")
    for outcome in outcomes:
        other = reference(outcome, outcomes, protocol.compare)
        ours, theirs = outcome.average("confusion"), other.average("confusion")
        if other is not outcome and ours is not None and np.shape(ours) == np.shape(theirs):
            names = next(run["classes"] for run in outcome.runs if "classes" in run)
            title = f"{outcome.row.name}\nminus {other.row.name}"
            figure = plots.confusion_difference(ours - theirs, names, title)
            figures[f"confusion-{slug(outcome.row.name)}.png"] = figure
    return {name: plots.png(figure) for name, figure in figures.items()}
