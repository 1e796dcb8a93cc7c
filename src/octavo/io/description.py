"""dataset.toml: what a user says about a data set, which overrides what is inferred."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import tomli_w

from octavo.core.errors import OctavoError
from octavo.core.labels import Label, Value, plain
from octavo.core.scan import DataSet, Spacing
from octavo.core.settings import nearest

FILE_NAME = "dataset.toml"


@dataclass(frozen=True)
class Description:
    """Labels are referred to by name or by stored value."""

    labels: dict[str, Value] = field(default_factory=dict)
    background: str | None = None
    layers: tuple[str, ...] | None = None
    regions: tuple[str, ...] | None = None
    interrupting: tuple[str, ...] | None = None
    boundaries: tuple[str, ...] = ()
    patients: dict[str, str] = field(default_factory=dict)
    patient_pattern: str | None = None
    bases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    spacing: Spacing = field(default_factory=Spacing)
    device: str | None = None
    device_pattern: str | None = None
    diseased: tuple[str, ...] | None = None
    """Scans or patients. All others are then normal."""
    unlabelled: str | None = None
    """The label of pixels that nobody has labelled."""
    resize_masks: bool = False

    def patient_of(self, name: str) -> str | None:
        """The listed patient of a scan, or else the pattern's first group or whole match."""
        return self.patients.get(name.casefold()) or _found(self.patient_pattern, name, "patient")

    def device_of(self, name: str) -> str | None:
        """What the pattern finds in a scan's name, or else the whole data set's device."""
        return _found(self.device_pattern, name, "device") or self.device


def _found(expression: str | None, name: str, what: str) -> str | None:
    if not expression:
        return None
    try:
        pattern = re.compile(expression)
    except re.error as error:
        raise OctavoError(f"{what} pattern {expression!r}: {error}") from error
    own = name if "/" in pattern.pattern else name.rpartition("/")[2]
    match = pattern.search(own) or pattern.search(name)
    found = match[min(pattern.groups, 1)] if match else None
    return found.casefold() if found else None


def read_description(path: Path) -> Description:
    """Parse the file, refusing keys and values that would otherwise be passed over in silence."""
    try:
        table = _known_keys(tomllib.loads(path.read_text("utf-8-sig")), Description)
        return Description(**{key: _parse(key, value) for key, value in table.items()})
    except UnicodeDecodeError as error:
        raise OctavoError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise OctavoError(f"{path}: {error}; correct the file") from error


def _known_keys(table: dict[str, Any], kind: type) -> dict[str, Any]:
    known = [entry.name for entry in fields(kind)]
    table = {key.casefold().replace("-", "_"): value for key, value in table.items()}
    for key in table.keys() - known:
        raise ValueError(f"unknown key {key!r} (the nearest is {nearest(key, known)!r})")
    return table


def _parse(key: str, value: Any) -> Any:
    if key in ("layers", "regions", "interrupting", "boundaries", "diseased"):
        return _words(key, value)
    if key in ("background", "patient_pattern", "device", "device_pattern", "unlabelled"):
        return _word(value)
    if key == "resize_masks":
        if not isinstance(value, bool):
            raise ValueError(f"{key} must be true or false")
        return value
    if not isinstance(value, dict):
        raise ValueError(f"{key} must be a table, under a line [{key}]")
    if key == "labels":
        return {name: _value(name, stored) for name, stored in value.items()}
    if key == "patients":
        return {scan.casefold(): _word(patient).casefold() for scan, patient in value.items()}
    if key == "bases":
        return {scan: _words(key, bases) for scan, bases in value.items()}
    sizes = _known_keys(value, Spacing)
    if not all(type(size) in (int, float) and 0 < size < 1e5 for size in sizes.values()):
        raise ValueError("spacing must be positive numbers of micrometres")
    return Spacing(**sizes)


def _word(value: Any) -> str:
    if isinstance(value, dict):
        raise ValueError(f"{value} is a table where a name belongs (quote names that hold dots)")
    return ":".join(map(str, value)) if isinstance(value, list) else str(value)


def _words(key: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise ValueError(f"{key} must be a list in square brackets")
    return tuple(map(_word, value))


def _value(name: str, stored: Any) -> Value:
    value = tuple(stored) if isinstance(stored, list) else (stored,)
    if len(value) not in (1, 3, 4) or not all(type(v) is int and 0 <= v < 2**16 for v in value):
        raise ValueError(f"label {name!r} must be a whole number or a colour such as [255, 0, 0]")
    return value


def describe(
    data: DataSet,
    patients: dict[str, str],
    bases: dict[str, Iterable[str]],
    unlabelled: Label | None,
) -> bytes:
    """A dataset.toml that leaves nothing about these labels to inference."""
    scheme = data.scheme
    labels = (scheme.background, *scheme.drawn.values(), unlabelled)
    table = {
        "background": scheme.background.name,
        "layers": [x.name for x in scheme.layers if x.name in scheme.stored_values()],
        "regions": [x.name for x in scheme.regions],
        "interrupting": [x.name for x in scheme.regions if x.interrupts],
        "boundaries": scheme.boundary_names,
        "device": data.device,
        "unlabelled": unlabelled and unlabelled.name,
        "labels": {x.name: plain(x.value) for x in labels if x},
        "spacing": {key: size for key, size in asdict(data.spacing).items() if size},
        "patients": patients,
        "bases": bases,
    }
    stated = {key: value for key, value in table.items() if value or isinstance(value, list)}
    return tomli_w.dumps(stated).encode()
