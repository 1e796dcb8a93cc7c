"""Many scans or masks without the memory for all of them."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from octavo.core.errors import OctavoError

HELD = 2**24  # Bytes. Past this, a shelf moves to the disk.


class OnDemand[T](Sequence[T]):
    """Items that are made anew whenever one is asked for."""

    def __init__(self, make: Callable[[int], T], places: Sequence[int]) -> None:
        self._make, self._places = make, places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._places[index]
        return OnDemand(self._make, chosen) if isinstance(index, slice) else self._make(chosen)

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._places)


class Shelf[T](Sequence[T]):
    """Copies of items in a temporary file. It has no name, and so can't outlive the process."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(HELD)  # noqa: SIM115
        self._lock, self._ends = threading.Lock(), [0]
        weakref.finalize(self, self._file.close)
        self.extend(items)

    def extend(self, items: Iterable[T]) -> None:
        """Add items at the end."""
        for item in items:
            content = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
            try:
                with self._lock:
                    self._file.seek(self._ends[-1])
                    self._ends.append(self._ends[-1] + self._file.write(content))
                    self._file.flush()
            except OSError as error:
                raise OctavoError(
                    f"{tempfile.gettempdir()}: {error.strerror}; make room there, "
                    "or set TMPDIR to another folder"
                ) from error

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: Any) -> Any:
        if isinstance(place := range(len(self))[index], range):
            return OnDemand(self.__getitem__, place)
        with self._lock:
            self._file.seek(self._ends[place])
            content = self._file.read(self._ends[place + 1] - self._ends[place])
        return pickle.loads(content)
