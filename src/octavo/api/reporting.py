"""Reports."""

from collections.abc import Sequence
from pathlib import Path

import octavo
from octavo.api.batches import as_paths
from octavo.api.cases import Cases
from octavo.api.measuring import facts_of
from octavo.core.errors import OctavoError
from octavo.inference.model import Model
from octavo.io.datasets import Overrides, survey
from octavo.io.files import PathLike, new_file
from octavo.io.models import CONFIG, NETWORK
from octavo.measure.number import Wanted


def write_report(
    inputs: Cases | PathLike | Sequence[PathLike],
    out: PathLike,
    wanted: Wanted | None = None,
    *,
    overwrite: bool = False,
) -> list[str]:
    """One HTML file: for one result or scan file, for many, or for a model and its data set.

    Gives a line for each input that couldn't be measured.
    """
    cases = Cases.of(inputs)
    if Path(out).suffix.casefold() not in (".html", ".htm"):
        raise OctavoError(f"{out}: not a page's name; end it in .html")
    with new_file(Path(out), overwrite) as part:
        part.write_bytes(_page(cases, wanted or Wanted()))
    return cases.failures


def _page(cases: Cases, wanted: Wanted) -> bytes:
    from octavo.report import cohort, model, scan  # These load Matplotlib.

    first, *others = as_paths(cases.inputs)
    if (first / CONFIG).is_file() and (first / NETWORK).is_file():
        loaded = Model.load(first)
        like = loaded.scheme.parent or loaded.scheme
        data = survey(others[0], Overrides(), like).usable() if others else None
        return model.model_page(loaded, data, octavo.__version__)
    if len(cases.items) == 1 and len(own := list(cases.each(lambda case: case))) == 1:
        return scan.scan_page(own[0], facts_of(own[0]), wanted, octavo.__version__)
    entries = list(cases.each(lambda case: cohort.entry_of(case, facts_of(case), wanted)))
    return cohort.cohort_page(entries, cases.failures, wanted, octavo.__version__)
