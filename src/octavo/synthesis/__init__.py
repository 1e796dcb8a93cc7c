"""Making new labelled scans from a few real ones."""

from collections.abc import Callable

from octavo.core.errors import OctavoError
from octavo.core.scan import DataSet
from octavo.synthesis.affine import Affine
from octavo.synthesis.base import Synthesiser
from octavo.synthesis.classical import Classical
from octavo.synthesis.learned.settings import LEARNED
from octavo.synthesis.mixed import Mixed
from octavo.synthesis.none import Unchanged
from octavo.synthesis.patches.settings import METHODS

SYNTHESISERS: dict[str, Callable[[DataSet], Synthesiser]] = {
    "none": Unchanged,
    "affine": Affine,
    "classical": Classical,
    "mixed": Mixed,
}


def known(name: str, recipe: str | None = None) -> str:
    """The method that `--synthesis NAME` means. The default recipe has a default of its own."""
    key = name.casefold()
    if key == "default":
        key = "mixed" if recipe == "band" else "classical"
    if key not in (names := [*SYNTHESISERS, *LEARNED, *METHODS]):
        raise OctavoError(f"no synthesis {name!r}; choose among {', '.join(names)}")
    return key
