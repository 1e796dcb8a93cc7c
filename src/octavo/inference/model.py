"""A trained model, run on ONNX Runtime."""

import functools
import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from octavo.core.arrays import Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.core.labels import LabelScheme
from octavo.core.scan import Scan, digest
from octavo.core.segmentation import Segmentation
from octavo.core.stacks import Lazy, Stack, squeezed
from octavo.core.work import in_threads
from octavo.inference import any_scan, bands, neighbours, patches
from octavo.inference.runtime import Runtime
from octavo.io.files import PathLike
from octavo.io.models import BUILTIN, CONFIG, ModelFiles, read_model, write_model

UNCHECKED = ("ELM", "BM", "subRPE", "SRF", "PED")  # Of the built-in model; see its model card.
SIZE_TOLERANCE = 1.4  # Synthesis rescales by less than this, so the network has seen no more.


def usable_rows(trained_on: Sequence[float]) -> tuple[float, float]:
    """The heights of scan that a model can take, from those of its training scans."""
    return min(trained_on) / SIZE_TOLERANCE, max(trained_on) * SIZE_TOLERANCE


def _ranges(numbers: list[int]) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}" + f"-{run[-1]}" * (len(run) > 1) for run in runs)


class Model:
    """Segments scans. Safe to use from several threads."""

    def __init__(self, files: ModelFiles, device: str = "auto") -> None:
        self.files, self.device = files, device
        config = files.config
        self.scheme = LabelScheme.from_json(config["scheme"])
        self._geometry: bands.BandGeometry | patches.PatchGeometry = (
            patches.PatchGeometry if config["recipe"].startswith("patch") else bands.BandGeometry
        )(**config["geometry"])
        self._rows = usable_rows(config["rows"] or [0, math.inf])
        revision = [bands.REVISION] * isinstance(self._geometry, bands.BandGeometry)
        any_scanner = bool(getattr(self._geometry, "working_rows", 0))
        revision += [any_scan.REVISION] * any_scanner
        behaviour = json.dumps([config["scheme"], config["geometry"], *revision], sort_keys=True)
        self.hash = hashlib.sha256(behaviour.encode() + files.network).hexdigest()[:16]
        """Equal for two models exactly when their network, labels, geometry and decoding are."""
        self.unchecked = UNCHECKED if any_scanner else (*self.training.get("unchecked", ()),)
        """The structures in which no real labels have checked it."""
        self._runtime = Runtime(files.network, device)
        self._elsewhere: dict[str, Model] = {device: self}

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.files, self.device)

    def on(self, device: str) -> Model:
        """The same model on "cpu", "cuda" or "mps". "auto" is an NVIDIA GPU, where one works."""
        if device not in self._elsewhere:
            self._elsewhere[device] = Model(self.files, device)
        return self._elsewhere[device]

    def prepare(self) -> str:
        """Load the network now, rather than for the first scan. Gives the device that it is on."""
        return self._runtime.load()

    @classmethod
    def load(cls, folder: PathLike) -> Model:
        """Open a model folder."""
        files = read_model(Path(folder))
        try:
            return cls(files)
        except (KeyError, TypeError, ValueError) as error:
            path = Path(folder, CONFIG)
            raise OctavoError(f"{path}: damaged ({error!r}); copy the model again") from error

    @staticmethod
    @functools.cache
    def builtin() -> Model:
        """The model that ships with Octavo, for any scanner."""
        return Model.load(BUILTIN)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write a model folder."""
        write_model(Path(folder), self.files, overwrite)

    @property
    def training(self) -> dict[str, Any]:
        """What the model was trained from, its learning curve and its validation scores."""
        return dict(self.files.config["training"])

    def learned_from(self, scan: Scan[Stack]) -> bool:
        """Whether any of these B-scans was among its labelled training scans."""
        seen = {*self.training.get("scans", ())}
        return bool(seen) and any(digest(bscan) in seen for bscan in scan.pixels)

    def segment(self, scan: Scan) -> Segmentation:
        """Label every B-scan of a scan."""
        return self.segment_lazily(scan).whole()

    def segment_lazily(self, scan: Scan[Stack]) -> Segmentation[Lazy]:
        """As `segment`, with masks that are unpacked one by one."""
        count, rows, columns = scan.pixels.shape
        masks, sureness = [], np.empty((count, columns), np.float32)
        lines = np.empty((count, len(self.scheme.boundaries), columns), np.float32)
        confidences = []
        flags = [] if self._rows[0] <= rows <= self._rows[1] else ["size unlike the training scans"]

        def one(numbered: tuple[int, Bytes]) -> Segmentation:
            index, image = numbered
            if index in scan.missing:
                nothing = Segmentation.of_nothing((rows, columns), self.scheme)
                return replace(nothing, confidence=None, flags=("missing from the file",))
            return self._bscan(image)

        doubts: dict[str, list[int]] = defaultdict(list)
        each = in_threads if count > 1 else map
        for index, found in enumerate(each(one, enumerate(scan.pixels))):
            masks.append(squeezed(found.mask[0]) if count > 1 else found.mask[0].view)
            lines[index] = found.boundaries[0]
            sureness[index] = np.nan if found.column_confidence is None else found.column_confidence
            confidences += [] if found.confidence is None else [found.confidence]
            for flag in found.flags:
                doubts[flag].append(index)
        flags += [f"B-scan {_ranges(at)}: " * (count > 1) + flag for flag, at in doubts.items()]
        close = bool(self.scheme.layers) and neighbours.are_close(scan)
        steady = neighbours.steadied(lines, rows) if close else lines

        def mask(index: int) -> Bytes:
            own = masks[index]()
            return (
                neighbours.repainted(own, lines[index], steady[index], self.scheme)
                if close
                else own
            )

        doubt = min(confidences, default=None), (*flags,), sureness, self.unchecked
        return Segmentation(Lazy(scan.pixels.shape, mask), steady, self.scheme, *doubt)

    def _bscan(self, image: Bytes) -> Segmentation:
        if isinstance(self._geometry, bands.BandGeometry):
            segment = any_scan.segment_any if self._geometry.working_rows else bands.segment_bscan
            return segment(image, self._runtime, self.scheme, self._geometry)
        return patches.segment_bscan(image, self._runtime, self.scheme, self._geometry)

    def sliding_window(self, image: Bytes) -> tuple[Segmentation, Floats]:
        """A patch model's result with every pixel of a B-scan classified, as in the papers.

        Also gives the probability maps, of shape (boundaries, rows, columns).
        """
        if not isinstance(self._geometry, patches.PatchGeometry):
            raise OctavoError("only patch models have a sliding window; train one with --recipe")
        maps = patches.sliding_window(image, self._runtime, len(self.scheme.boundaries))
        return patches.decode(maps, self.scheme, self._geometry), maps.chance.transpose(0, 2, 1)

    def __repr__(self) -> str:
        return f"<Model {self.hash}: {', '.join(x.name for x in self.scheme.drawn.values())}>"
