"""The whole job on simulated scans, with nothing to download."""

import itertools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from octavo.api.evaluating import evaluate
from octavo.api.generating import simulate_dataset
from octavo.api.segmenting import segment, segment_files
from octavo.api.training import require_training, train
from octavo.core.errors import OctavoError
from octavo.core.work import Progress, silent
from octavo.draw.overlays import labelled, sheet
from octavo.inference.model import Model
from octavo.io.datasets import survey
from octavo.io.files import PathLike, require_empty

log = logging.getLogger(__name__)

Scores = dict[str, Any]


@contextmanager
def _without_remarks() -> Iterator[None]:
    """That a rare disease is in only one simulated scan is nothing that the user can mend."""
    remarks = logging.getLogger(survey.__module__)
    remarks.disabled = True
    try:
        yield
    finally:
        remarks.disabled = False


@_without_remarks()
def demo(
    out: PathLike | None = None,
    *,
    minutes: float = 0.5,
    show: Callable[[str, Scores], None] = lambda title, scores: None,
    progress: Progress = silent,
) -> Scores:
    """Segment simulated scans with the built-in model; then, with PyTorch, with one trained here.

    Each model's scores go to `show` as soon as they stand, and the last are returned. They are
    `evaluate`'s, and "picture".
    """
    unused = (Path("octavo-demo" + f"-{n}" * (n > 1)) for n in itertools.count(1))
    folder = Path(out) if out else next(path for path in unused if not path.exists())
    require_empty(folder)
    simulate_dataset(folder / "test", 10, seed=1, progress=progress)
    test = survey(folder / "test").usable()
    shown = test.scans[:4]
    tiles = [(f"{scan.name}: truth", labelled(scan, test.scheme)) for scan in shown]

    def try_out(title: str, model: Model, results: Path) -> Scores:
        segment_files(folder / "test", results, model, progress=progress)
        tiles.extend((title, segment(scan.image, model).overlay()) for scan in shown)
        sheet(tiles, across=len(shown)).save(folder / "demo.png", compress_level=1)
        scores = {**evaluate(results, folder / "test"), "picture": str(folder / "demo.png")}
        show(title, scores)
        return scores

    scores = try_out("The built-in model", Model.builtin(), folder / "built-in-results")
    try:
        require_training()
    except OctavoError as error:
        log.info("The rest of the demo trains a model. %s", error)
        return scores
    simulate_dataset(folder / "train", 40, seed=0, progress=progress)
    model = train(folder / "train", folder / "model", minutes=minutes, progress=progress)
    return try_out("A model trained on 40 scans", model, folder / "results")
