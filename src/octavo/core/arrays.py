"""Array types, and the decorator for compiled loops over them."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.floating[Any]]


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile with Numba, cached on disk and free of the interpreter lock."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
