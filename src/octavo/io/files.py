"""Finding files, and writing them whole or not at all."""

import filecmp
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from octavo.core.errors import OctavoError

PathLike = str | os.PathLike[str]

CONTACT_SHEET = "contact-sheet.png"
SYSTEM_CLUTTER = {
    *("thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "__macosx"),
}
PATIENCE = (0, 0.02, 0.1, 0.4, 1.5)  # Seconds before each try.


def natural(text: object) -> list[Any]:
    """A sort key that puts scan 2 before scan 10."""
    parts = re.split(r"([0-9]+)", str(text).casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def files_under(folder: Path, failures: list[str] | None = None) -> list[Path]:
    """Every file in a tree, in natural order, without hidden files and system clutter.

    A folder that can't be listed is an error, or a line in `failures` if that is given.
    """

    def wanted(name: str) -> bool:
        return not name.startswith((".", "~$")) and name.casefold() not in SYSTEM_CLUTTER

    def refuse(error: OSError) -> None:
        if failures is None:
            raise error
        failures.append(f"{error.filename}: {error.strerror}; check the folder's rights")

    found: list[Path] = []
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # A link back into the tree.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = filter(wanted, folders)
        found += [Path(parent, name) for name in names if wanted(name)]
    return sorted(found, key=lambda path: (natural(path), path))


def child(folder: Path, name: str) -> Path | None:
    """The entry of a folder that has this name, in any letter case."""
    return next((p for p in sorted(folder.iterdir()) if p.name.casefold() == name), None)


def json_bytes(data: object) -> bytes:
    """JSON as Octavo writes it."""
    return (json.dumps(data, indent=1, allow_nan=False) + "\n").encode()


def flat_json_bytes(data: Mapping[str, object]) -> bytes:
    """JSON with a line per key, for records that hold long lists."""
    lines = (f" {json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in data.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object from a file that Octavo wrote."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise OctavoError(f"{path}: damaged ({error}); restore it or make it again") from error


def _beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:12]}.part")


def staging(path: Path) -> Path:
    """Where a file with one writer waits to be moved into place."""
    return path.with_name(f".{uuid.uuid5(uuid.NAMESPACE_URL, ascii(path.name)).hex[:12]}.part")


def _patiently(change: Callable[[], object], path: Path) -> None:
    """Windows refuses to move or delete what a virus scanner or another program has open."""
    for pause in PATIENCE:
        time.sleep(pause)
        with suppress(PermissionError):
            change()
            return
    raise OctavoError(f"{path}: open in another program, or read-only; close it, and try again")


def move(part: Path, path: Path) -> None:
    """In one step, in place of any file that is there."""
    _patiently(lambda: part.replace(path), path)


def require_closed(path: Path) -> None:
    """Refuse a file that Excel holds before the work is done, rather than after."""
    if os.name == "nt" and path.exists():
        _patiently(lambda: path.open("r+b").close(), path)


def write_files(
    contents: Mapping[Path, bytes],
    durable: bool = False,
    after_removing: Sequence[Path] | None = None,
) -> None:
    """Write every file under a hidden name, then move them into place in the order given.

    What is `durable` is on the disk itself by then, as somebody's own work should be. With
    `after_removing`, the files have one writer, who also takes over what a killed one has left.
    """
    staged = {path: (_beside if after_removing is None else staging)(path) for path in contents}
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with staged[path].open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        for path in (*staged, *(after_removing or ())):  # So that all are replaced, or none.
            require_closed(path)
        for path in after_removing or ():
            _patiently(partial(path.unlink, missing_ok=True), path)
        for path, part in staged.items():
            move(part, path)
    except BaseException:
        for part in staged.values():
            if part.exists():
                part.unlink()
        raise


def write_new(contents: Mapping[Path, bytes]) -> None:
    """As `write_files`, but never in place of a file that differs."""
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise OctavoError(f"{path}: already exists; move it away, or choose another folder")
    write_files({path: content for path, content in contents.items() if not path.exists()})


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` only if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    require_closed(path)
    part = _beside(path)
    try:
        yield part
        if path.exists() and not overwrite and not filecmp.cmp(part, path, shallow=False):
            raise OctavoError(f"{path}: already exists; choose another name, or --overwrite it")
        move(part, path)
    finally:
        part.unlink(missing_ok=True)


def require_empty(folder: Path, but: Sequence[str] = ()) -> None:
    """Refuse a place that holds anything but these entries of an unfinished run."""
    held = files_under(folder) if folder.is_dir() else []
    if folder.is_file() or any(path.relative_to(folder).parts[0] not in but for path in held):
        raise OctavoError(f"{folder}: already holds files; choose a new or empty folder")


@contextmanager
def new_folder(folder: Path, but: Sequence[str] = ()) -> Iterator[Path]:
    """A hidden folder to fill, whose contents appear in `folder` only if all goes well."""
    require_empty(folder, but)
    part = _beside(folder / "contents")
    part.mkdir(parents=True)
    try:
        yield part
    except BaseException:
        shutil.rmtree(part, ignore_errors=True)
        raise
    try:
        for entry in list(part.iterdir()):
            with suppress(OSError):  # Windows moves no folder onto an empty one.
                (folder / entry.name).rmdir()
            move(entry, folder / entry.name)
    except OctavoError as error:
        raise OctavoError(f"{error}; or move the finished files out of {part}") from error
    part.rmdir()
