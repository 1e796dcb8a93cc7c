"""The layouts of published data sets, as they are downloaded, and of nnU-Net."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from octavo.core.errors import OctavoError
from octavo.core.labels import Value
from octavo.io.description import Description
from octavo.io.files import read_json
from octavo.io.limits import reading
from octavo.io.listings import Listing, Pair, name_in, paired


def recognise(folder: Path, files: Sequence[Path]) -> Listing | None:
    """The listing of a folder, and the files under it, that has one of these layouts."""
    return next(filter(None, (layout(folder, files) for layout in LAYOUTS)), None)


def _folders(files: Sequence[Path], *names: str) -> list[Path]:
    """The folders above these files whose paths end in these names."""
    parents = {
        parent for folder in {path.parent for path in files} for parent in (folder, *folder.parents)
    }
    return sorted(
        p for p in parents if tuple(s.casefold() for s in p.parts[-len(names) :]) == names
    )


def _numbered(layers: dict[str, int], regions: dict[str, int], *boundaries: str) -> Description:
    numbers = {"background": 0} | layers | regions
    values: dict[str, Value] = {name: (number,) for name, number in numbers.items()}
    return Description(values, "background", (*layers,), (*regions,), (), boundaries)


def _joined(
    parts: Sequence[Listing], said: Description, patient: Callable[[Pair], str | None]
) -> Listing:
    return Listing(
        [replace(pair, patient=patient(pair)) for part in parts for pair in part.pairs],
        said,
        faults=[fault for part in parts for fault in part.faults],
        fatal=[fault for part in parts for fault in part.fatal],
    )


def _nnunet(folder: Path, files: Sequence[Path]) -> Listing | None:
    if not (folder / "dataset.json").is_file() or not (folder / "imagesTr").is_dir():
        return None
    path = folder / "dataset.json"
    stated = read_json(path)
    labels, ending = stated.get("labels"), str(stated.get("file_ending"))
    if not isinstance(labels, dict) or len(stated.get("channel_names", "0")) != 1:
        raise OctavoError(f"{path}: needs labels and one channel; Octavo reads grey scans alone")
    if not all(str(value).isdecimal() for value in labels.values()):
        raise OctavoError(f"{path}: its labels overlap or have no number; give each one number")
    values: dict[str, Value] = {name: (int(value),) for name, value in labels.items()}
    scans = [p for p in files if p.parent.name == "imagesTr" and p.name.endswith(f"_0000{ending}")]
    pairs = [
        Pair(name_in(folder, p), p, folder / "labelsTr" / p.name.replace(f"_0000{ending}", ending))
        for p in scans
    ]
    return Listing(pairs, Description(values, unlabelled="ignore" if "ignore" in values else None))


def _retouch(folder: Path, files: Sequence[Path]) -> Listing | None:
    pairs = [
        Pair(
            name_in(folder, path.with_name("oct.mhd")),
            path.with_name("oct.mhd"),
            path,
            path.parent.name,
        )
        for path in files
        if path.name == "reference.mhd"
    ]
    said = _numbered({}, {"IRF": 1, "SRF": 2, "PED": 3})
    makers = "(?i)cirrus|spectralis|topcon"
    return Listing(pairs, replace(said, device_pattern=makers)) if pairs else None


def _aroi(folder: Path, files: Sequence[Path]) -> Listing | None:
    patients = [path.parents[1] for path in _folders(files, "mask", "number")]
    parts = [
        paired(patient / "raw/labeled", patient / "mask/number", folder)
        for patient in patients
        if re.fullmatch(r"patient\d+", patient.name) and (patient / "raw/labeled").is_dir()
    ]
    layers = {"inner retina": 1, "outer retina": 2, "RPE": 3}
    said = _numbered(layers, {"PED": 5, "SRF": 6, "IRF": 7}, "ILM", "IPL_INL", "RPE_inner", "BM")
    listing = _joined(parts, said, lambda pair: pair.scan.parents[2].name)
    return replace(listing, also_background=4) if parts else None


def _goals(folder: Path, files: Sequence[Path]) -> Listing | None:
    masks = [path for path in _folders(files, "layer_masks") if path.is_relative_to(folder)]
    parts = [
        paired(p.with_name("Image"), p, folder) for p in masks if p.with_name("Image").is_dir()
    ]
    layers = {"background": 255, "RNFL": 0, "GCIPL": 80, "choroid": 160}
    said = _numbered(layers, {}, "ILM", "RNFL_GCL", "IPL_INL", "BM", "CSI")
    return _joined(parts, replace(said, layers=(*layers,)[1:]), lambda _: None) if parts else None


def _oct5k(folder: Path, files: Sequence[Path]) -> Listing | None:
    scans, masks = _folders(files, "images_manual"), _folders(files, "masks_manual", "grading_1")
    if not scans or not masks:
        return None
    layers = {"inner retina": 1, "outer retina": 2, "OS": 3, "RPE": 4}
    said = _numbered(layers, {}, "ILM", "OPL_ONL", "EZ", "RPE_inner", "RPE_outer")
    listing = _joined(
        [paired(scans[0], masks[0], folder)],
        said,
        lambda pair: "/".join(pair.scan.parent.relative_to(scans[0]).parts[:2]),
    )
    return replace(listing, also_background=5)


def _oimhs(folder: Path, files: Sequence[Path]) -> Listing | None:
    colours: dict[str, Value] = {
        "background": (0, 0, 0),
        "retina": (0, 255, 0),
        "choroid": (255, 255, 0),
        "IRF": (0, 0, 255),
        "hole": (255, 0, 0),
    }
    pictures = [p for p in files if p.suffix == ".png" and p.parent.parent.name == "Images"]
    if not pictures:
        return None
    try:
        with reading(pictures[0]), Image.open(pictures[0]) as picture:
            right = picture.crop((picture.width // 2, 0, *picture.size)).convert("RGB").getcolors(5)
    except OctavoError:
        return None
    if not {colours["retina"]} <= {colour for _, colour in right or ()} <= set(colours.values()):
        return None
    pairs = [Pair(name_in(folder, p), p, p, halves=True) for p in pictures]
    said = Description(colours, "background", ("retina", "choroid"), ("IRF", "hole"), ("hole",))
    # One patient can have two eye folders, and nothing in their names says so.
    return Listing(pairs, replace(said, boundaries=("ILM", "BM", "CSI")))


LAYOUTS = (_nnunet, _retouch, _aroi, _goals, _oct5k, _oimhs)
