"""A volume's pixels or mask without the memory for all of it."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np

from octavo.core.arrays import Bytes


@dataclass(frozen=True, eq=False)
class Lazy:
    """B-scans that are made anew whenever one is asked for. `np.asarray` gives them all."""

    shape: tuple[int, ...]
    bscan: Callable[[int], Bytes]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: SupportsIndex) -> Bytes:
        return self.bscan(range(len(self))[index])

    def __iter__(self) -> Iterator[Bytes]:
        return map(self.bscan, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Bytes:
        return np.fromiter(self, np.dtype((np.uint8, self.shape[1:])), len(self))


type Stack = Bytes | Lazy


def squeezed(mask: Bytes) -> Callable[[], Bytes]:
    """What gives one B-scan's mask back, and takes a hundredth of its memory until then."""
    shape, packer = mask.shape, zlib.compressobj(1, strategy=zlib.Z_RLE)
    content = packer.compress(np.ascontiguousarray(mask)) + packer.flush()
    return lambda: np.frombuffer(zlib.decompress(content), np.uint8).reshape(shape)
