"""Generator folders: JSON and safetensors."""

from pathlib import Path
from typing import Any

from octavo.core.errors import OctavoError
from octavo.io.files import json_bytes, read_json, require_empty, write_files

FORMAT = 1
FOLDER, CONFIG, WEIGHTS = "generator", "generator.json", "generator.safetensors"


def write_generator(folder: Path, config: dict[str, Any], weights: bytes) -> None:
    """Write into a new or empty folder."""
    require_empty(folder)
    whole = json_bytes({"format_version": FORMAT, **config})
    write_files({folder / WEIGHTS: weights, folder / CONFIG: whole})


def read_generator(folder: Path) -> tuple[dict[str, Any], bytes]:
    """A saved generator's files, or those that `octavo synthesise` left in its output."""
    folder = folder / FOLDER if (folder / FOLDER).is_dir() else folder
    for name in (CONFIG, WEIGHTS):
        if not (folder / name).is_file():
            raise OctavoError(f"{folder}: no {name} here; give a saved generator's folder")
    config = read_json(folder / CONFIG)
    if (version := config.pop("format_version", None)) != FORMAT:
        raise OctavoError(f"{folder}: generator format version {version!r} is unknown; upgrade")
    return config, (folder / WEIGHTS).read_bytes()
