"""The commands that turn results into tables and pages."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import octavo
from octavo.cli.options import (
    Apart,
    Axial,
    Eye,
    Lateral,
    Order,
    Overwrite,
    Pattern,
    Scans,
    Sheet,
    facts,
    words,
)
from octavo.cli.terminal import (
    progress_bars,
    results,
)
from octavo.core.errors import OctavoError
from octavo.core.work import Progress

Inputs = Annotated[
    list[Path], Argument(help="Results, or scan files that hold their device's boundaries.")
]
TableFile = Annotated[Path, Option("-o", "--out", help="The table to write: .csv or .xlsx.")]
Between = Annotated[
    list[str] | None, Option(metavar="TOP,BOTTOM", help="Also measure between two boundaries.")
]
Fovea = Annotated[
    str | None, Option(metavar="BSCAN,COLUMN", help="Centre the zones here, counting from 0.")
]
Coverage = Annotated[float, Option(help="A zone that is covered less than this is blank.")]
Cvi = Annotated[bool, Option("--cvi", help="Add the choroidal vascularity index.")]
Grader = Annotated[
    list[str] | None, Option(help="Whose reviews count, where several have reviewed one B-scan.")
]
Mix = Annotated[bool, Option("--mix", help="Allow different models or devices together.")]


def _cases(inputs: list[Path], given: dict[str, Any], progress: Progress) -> Any:
    """From a command's own arguments."""
    out, sheet = given["out"], given["cohort"]
    if out.name.endswith(".boundaries.csv") or (sheet and out.resolve() == sheet.resolve()):
        raise OctavoError(f"{out}: that is an input's name; choose another")
    said = ("axial_um", "lateral_um", "slice_um", "eye", "pattern", "slice_order")
    try:
        bscan, column = map(float, given["fovea"].split(",")) if given["fovea"] else (0, 0)
    except ValueError as error:
        raise OctavoError("--fovea takes a B-scan and a column, such as 24,256") from error
    fovea = (bscan, column) if given["fovea"] else None
    known = facts(*map(given.get, said))
    if len(graders := given["grader"] or []) > 1 + given.get("agreement", False):
        raise OctavoError("give one --grader, or two with `measure --agreement`")
    named = dict(zip(("grader", "beside"), graders, strict=False))
    return octavo.Cases(
        inputs, known, sheet, fovea, given["scans"], given["mix"], progress, **named
    )


def _wanted(given: dict[str, Any]) -> Any:
    pairs = [words([pair.replace(":", ",")]) for pair in given["between"] or ()]
    if any(len(pair) != 2 for pair in pairs):
        raise OctavoError("--between takes two boundaries, such as ILM,RPE_inner")
    spans = [(top, bottom) for top, bottom in pairs]
    return octavo.Wanted(spans, given["min_coverage"], given["cvi"], given.get("profiles", False))


def _done(out: Path, failures: list[str]) -> None:
    results.print(f"Wrote {out}" + f", without {len(failures)} that failed" * bool(failures))
    raise typer.Exit(1 if failures else 0)


def measure(
    inputs: Inputs,
    out: TableFile,
    wide: Annotated[bool, Option("--wide", help="Write a row per scan.")] = False,
    profiles: Annotated[
        bool, Option("--profiles", help="Add every column of a line or a circle.")
    ] = False,
    agreement: Annotated[
        bool, Option("--agreement", help="Write two graders' agreement instead.")
    ] = False,
    between: Between = None,
    fovea: Fovea = None,
    min_coverage: Coverage = 0.8,
    cvi: Cvi = False,
    scans: Scans = None,
    grader: Grader = None,
    mix: Mix = False,
    overwrite: Overwrite = False,
    axial_um: Axial = None,
    lateral_um: Lateral = None,
    slice_um: Apart = None,
    eye: Eye = None,
    pattern: Pattern = None,
    slice_order: Order = None,
    cohort: Sheet = None,
) -> None:
    """Write thicknesses and volumes by zone."""
    given = locals()
    with progress_bars() as progress:
        cases, wanted = _cases(inputs, given, progress), _wanted(given)
        if agreement:
            table = octavo.Comparison.of_graders(cases, wanted).table()
        else:
            table = octavo.measurement_table(cases, wanted, wide)
        table.save(out, overwrite)
    _done(out, table.failures)


def change(
    inputs: Inputs,
    out: TableFile,
    visits: Annotated[
        str | None, Option(help="The visits in order, where names don't tell: baseline,week4.")
    ] = None,
    between: Between = None,
    fovea: Fovea = None,
    min_coverage: Coverage = 0.8,
    cvi: Cvi = False,
    scans: Scans = None,
    grader: Grader = None,
    mix: Mix = False,
    overwrite: Overwrite = False,
    axial_um: Axial = None,
    lateral_um: Lateral = None,
    slice_um: Apart = None,
    eye: Eye = None,
    pattern: Pattern = None,
    slice_order: Order = None,
    cohort: Sheet = None,
) -> None:
    """Write each eye's change from its first visit."""
    given = locals()
    with progress_bars() as progress:
        cases = _cases(inputs, given, progress)
        table = octavo.change_table(cases, _wanted(given), words([visits or ""]))
        table.save(out, overwrite)
    _done(out, table.failures)


def compare(
    first: Annotated[Path, Argument(help="Results, or scan files with their own boundaries.")],
    second: Annotated[Path, Argument(help="Others, of the same scans or visits.")],
    out: TableFile,
    between: Between = None,
    fovea: Fovea = None,
    min_coverage: Coverage = 0.8,
    cvi: Cvi = False,
    scans: Scans = None,
    grader: Grader = None,
    mix: Mix = False,
    overwrite: Overwrite = False,
    axial_um: Axial = None,
    lateral_um: Lateral = None,
    slice_um: Apart = None,
    eye: Eye = None,
    pattern: Pattern = None,
    slice_order: Order = None,
    cohort: Sheet = None,
) -> None:
    """Write Bland-Altman limits and intraclass correlations."""
    given = locals()
    with progress_bars() as progress:
        one, other = _cases([first], given, progress), _cases([second], given, progress)
        table = octavo.Comparison(one, other, _wanted(given)).table()
        table.save(out, overwrite)
    _done(out, table.failures)


def report(
    inputs: Annotated[
        list[Path], Argument(help="One result or scan file, many, or a model and its data set.")
    ],
    out: Annotated[Path, Option("-o", "--out", help="The page to write: .html.")],
    between: Between = None,
    fovea: Fovea = None,
    min_coverage: Coverage = 0.8,
    cvi: Cvi = False,
    scans: Scans = None,
    grader: Grader = None,
    mix: Mix = False,
    overwrite: Overwrite = False,
    axial_um: Axial = None,
    lateral_um: Lateral = None,
    slice_um: Apart = None,
    eye: Eye = None,
    pattern: Pattern = None,
    slice_order: Order = None,
    cohort: Sheet = None,
) -> None:
    """Write a page for a scan, a cohort or a model."""
    given = locals()
    with progress_bars() as progress:
        cases = _cases(inputs, given, progress)
        failures = octavo.write_report(cases, out, _wanted(given), overwrite=overwrite)
    _done(out, failures)
