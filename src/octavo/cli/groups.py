"""Options that go together, declared once as a dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import octavo
from octavo.cli.options import Layers, Patients, Regions, Resize, roles


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """A command as Typer needs it: each field of a dataclass parameter is an option of its own."""
    given = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        k: p.annotation for k, p in given.items() if is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def flat(**said: Any) -> None:
        for name, group in groups.items():
            said[name] = group(**{field: said.pop(field) for field in fields[name]})
        command(**said)

    own = [p for name, p in given.items() if name not in groups]
    every = [*own, *(p for group in fields.values() for p in group.values())]
    flat.__annotations__ = {p.name: p.annotation for p in every}
    flat.__dict__["__signature__"] = inspect.Signature(every)
    return flat


def _lacking(text: str) -> Any:
    return Option(help=text, rich_help_panel="What a file lacks")


@dataclass(frozen=True)
class Lacking:
    """What a scan's file doesn't say."""

    axial_um: Annotated[float | None, _lacking("Micrometres per row.")] = None
    lateral_um: Annotated[float | None, _lacking("Micrometres per column.")] = None
    slice_um: Annotated[float | None, _lacking("Micrometres per B-scan.")] = None
    eye: Annotated[str | None, _lacking("OD or OS.")] = None
    pattern: Annotated[str | None, _lacking("line, circle, raster or radial.")] = None
    slice_order: Annotated[str | None, _lacking("superior-first or inferior-first.")] = None
    cohort: Annotated[
        Path | None, _lacking("A sheet of file, subject, visit, eye and spacing.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        """For a library call."""
        facts = dict(vars(self))
        return {"cohort": facts.pop("cohort"), "facts": octavo.Facts(**facts)}


@dataclass(frozen=True)
class Reading:
    """How a data set is to be read."""

    layers: Layers = None
    regions: Regions = None
    patient_pattern: Patients = None
    resize_masks: Resize = False

    def arguments(self) -> dict[str, Any]:
        """For a library call."""
        return vars(self) | roles(self.layers, self.regions)
