"""Reading or writing one page of a TIFF stack, at a cost that doesn't grow with the stack."""

import io
import itertools

from PIL import Image
from PIL.TiffImagePlugin import (
    STRIPBYTECOUNTS,
    STRIPOFFSETS,
    AppendingTiffWriter,
    ImageFileDirectory_v2,
    TiffImageFile,
)

# What TIFF 6.0 has to say about pixels: size, samples, compression, colours and orientation.
_TAGS = (
    *(256, 257, 258, 259, 262, 266, 274, 277, 278, 284, 292, 293, 317, 320, 338, 339, 347),
    *(529, 530, 531, 532, STRIPBYTECOUNTS),
)


class StackWriter(AppendingTiffWriter):
    """Pillow's own walks from the first page to the last, for each one that it adds."""

    _link: int | None = None

    def skipIFDs(self) -> None:
        """Go on from where the last walk ended."""
        if self._link:
            self.f.seek(self._link)
        super().skipIFDs()
        self._link = self.whereToWriteNewIFDOffset


def on_its_own(frame: Image.Image, file_size: int) -> Image.Image:
    """The current page as a file in memory, where it is of compressed strips.

    Given the stack, libtiff would walk through all of it for each page.
    """
    if not isinstance(frame, TiffImageFile) or frame.info["compression"] in ("raw", "tiff_jpeg"):
        return frame
    starts, sizes = (frame.tag_v2.get(tag, ()) for tag in (STRIPOFFSETS, STRIPBYTECOUNTS))
    if not starts or not 0 < sum(sizes) <= file_size:
        return frame
    tags, file = ImageFileDirectory_v2(prefix=frame.tag_v2.prefix), io.BytesIO()
    tags.update({tag: frame.tag_v2[tag] for tag in _TAGS if tag in frame.tag_v2})
    tags[STRIPOFFSETS] = (0, *itertools.accumulate(sizes[:-1]))  # Pillow adds the header's size.
    tags.save(file)
    assert frame.fp
    for start, size in zip(starts, sizes, strict=True):
        frame.fp.seek(start)
        file.write(frame.fp.read(size))
    return Image.open(file, formats=["TIFF"])
