"""The list of commands."""

from collections.abc import Callable
from typing import Annotated

import typer
from typer import Option

import octavo
from octavo.cli import learning, numbers, review, scans, studies
from octavo.cli.groups import spread
from octavo.cli.terminal import results

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Scans": (scans.inspect, scans.segment, scans.evaluate, scans.convert),
    "Tables and pages": (numbers.measure, numbers.change, numbers.compare, numbers.report),
    "Review": (review.review, review.suggest, review.retrain, review.blind, review.ratings),
    "Learning": (
        learning.demo,
        learning.train,
        learning.simulate,
        learning.synthesise,
        studies.study,
        studies.analyse,
        studies.fid,
        learning.pretrain,
    ),
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(spread(command))


def _version(asked: bool) -> None:
    if asked:
        results.print(f"octavo {octavo.__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Segment and measure retinal OCT scans from very few labels, or none."""
