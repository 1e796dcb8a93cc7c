"""A volume's pixels or mask without the memory for all of it."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np

from octavo.core.arrays import Bytes
from octavo.core.shelves import Shelf

HELD = 2**25  # Pixels. A larger volume stays out of memory.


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


def is_small(shape: tuple[int, ...]) -> bool:
    """Whether a volume is better held in memory."""
    return math.prod(shape) <= HELD


def stacked(shape: tuple[int, ...], bscans: Iterable[Bytes | None]) -> Stack:
    """B-scans that are decoded once, and wait on a shelf if they are many. None is a blank one."""
    filled = (np.zeros(shape[1:], np.uint8) if each is None else each for each in bscans)
    if is_small(shape):
        return np.fromiter(filled, np.dtype((np.uint8, shape[1:])), shape[0])
    return Lazy(shape, Shelf(map(np.ascontiguousarray, filled)).__getitem__)


def spread(shape: tuple[int, ...], bscans: Sequence[Bytes], held: Mapping[int, int]) -> Stack:
    """A volume with B-scan `held[i]` at place i, and blank ones at the other places."""

    def bscan(place: int) -> Bytes:
        blank = place not in held
        return np.zeros(shape[1:], np.uint8) if blank else np.ascontiguousarray(bscans[held[place]])

    return np.asarray(Lazy(shape, bscan)) if is_small(shape) else Lazy(shape, bscan)


def squeezed(mask: Bytes) -> Callable[[], Bytes]:
    """What gives one B-scan's mask back, and takes a hundredth of its memory until then."""
    shape, packer = mask.shape, zlib.compressobj(1, strategy=zlib.Z_RLE)
    content = packer.compress(np.ascontiguousarray(mask)) + packer.flush()
    return lambda: np.frombuffer(zlib.decompress(content), np.uint8).reshape(shape)
