"""Stored masks: finding their label values, reading them as indices, and writing them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from octavo.core.arrays import Array, Bytes
from octavo.core.errors import OctavoError
from octavo.core.labels import Label, LabelScheme, Mode, Value, plain
from octavo.core.work import in_threads
from octavo.io.pictures import DEEP_MODES, LOSSY

MAX_LABELS = 40
SMEAR = 12  # JPEG and resampling move the inside of a label by up to this many of 255 greys.
MIN_FLAT_SHARE = 0.04  # A label fills areas; the values of a smeared edge hardly ever do.


@dataclass(frozen=True)
class Encoding:
    """How a set of masks stores its labels."""

    mode: Mode
    values: tuple[Value, ...]
    smeared: bool = False
    palette: dict[int, Value] = field(default_factory=dict)

    @property
    def tolerance(self) -> int:
        """How far a stored pixel may lie from its label's value."""
        return _smear(self.mode) if self.smeared else 0


def _smear(mode: Mode) -> int:
    return SMEAR * 257 if mode == "I;16" else SMEAR


def find_encoding(masks: Sequence[Image.Image]) -> Encoding:
    """The label values that masks hold, less those that only smeared edges produce."""
    palette = _shared_palette(masks)
    mode: Mode = "P" if palette else _shared_mode(masks)
    counts: Counter[int] = Counter()
    for found in in_threads(lambda mask: _count(_keys(mask, mode)), masks):
        counts.update(found)
    if any(mask.info.get(LOSSY) for mask in masks) or len(counts) > MAX_LABELS:
        keys = _flat_values(masks, mode, counts)
    else:
        keys = _crisp_values(masks, mode, counts)
    if not 0 < len(keys) <= MAX_LABELS:
        raise OctavoError(f"not masks of up to {MAX_LABELS} labels; give each label one value")
    values = tuple(sorted(tuple(row) for row in _channels(np.array(keys), mode).tolist()))
    return Encoding(mode, values, len(keys) < len(counts), palette)


def _shared_palette(masks: Sequence[Image.Image]) -> dict[int, Value]:
    """The palette, if indices mean the same in every file. Optimisers renumber them per file."""
    palette: dict[int, Value] = {}
    for mask in masks:
        if mask.mode != "P":
            return {}
        entries = np.reshape([*(mask.getpalette() or []), *[0] * 768][:768], (256, 3)).tolist()
        for index in np.flatnonzero(mask.histogram()).tolist():
            if palette.setdefault(index, tuple(entries[index])) != tuple(entries[index]):
                return {}
    return palette


def _shared_mode(masks: Sequence[Image.Image]) -> Mode:
    def in_colour(mask: Image.Image) -> bool:
        if mask.mode in ("1", "L", *DEEP_MODES):
            return False
        red, green, blue, alpha = (np.asarray(band) for band in mask.convert("RGBA").split())
        tint = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
        return bool(tint.max() > (SMEAR if mask.info.get(LOSSY) else 0) or alpha.min() < 255)

    if any(in_threads(in_colour, masks)):
        return "RGBA" if any(mask.has_transparency_data for mask in masks) else "RGB"
    deep = (np.asarray(mask).max() > 255 for mask in masks if mask.mode in DEEP_MODES)
    return "I;16" if any(deep) else "L"


def _keys(mask: Image.Image, mode: Mode) -> Array:
    """One whole number per pixel, with colours packed as little-endian RGBA."""
    if mode in ("RGB", "RGBA"):
        keys = np.asarray(mask.convert("RGBA")).view("<u4")[..., 0]
        return np.where(keys >> 24, keys, 0)  # Whatever lies under full transparency is unseen.
    if mask.mode in DEEP_MODES:
        stored = np.asarray(mask)
        if ((stored < 0) | (stored > 65535) | (stored != stored.round())).any():
            raise OctavoError("a mask holds fractions or negative values; use whole numbers")
        return stored.astype(np.uint16)
    return np.asarray(mask if mode == "P" else mask.convert("L"))


def _channels(keys: Array, mode: Mode) -> Array:
    if mode in ("RGB", "RGBA"):
        return keys.astype("<u4")[..., None].view(np.uint8)[..., : len(mode)].astype(np.int32)
    return keys[..., None].astype(np.int32)


def _seen(channels: Array) -> Array:
    """Channels for comparing values: a half-transparent edge lies halfway to nothing."""
    if channels.shape[-1] < 4:
        return channels
    alpha = channels[..., 3:]
    return np.concatenate([channels[..., :3] * alpha // 255, alpha], axis=-1)


def _runs(keys: Array) -> tuple[Array, Array]:
    """Values and lengths of the runs along rows: a mask has far fewer runs than pixels."""
    flat = keys.ravel()
    starts = np.flatnonzero(np.concatenate([[flat.size > 0], flat[1:] != flat[:-1]]))
    return flat[starts], np.diff(starts, append=flat.size)


def _count(keys: Array) -> dict[int, int]:
    values, lengths = _runs(keys)
    distinct, inverse = np.unique(values, return_inverse=True)
    totals = np.bincount(inverse, lengths).astype(int)
    return dict(zip(distinct.tolist(), totals.tolist(), strict=True))


def _crisp_values(masks: Sequence[Image.Image], mode: Mode, counts: Counter[int]) -> list[int]:
    """All values but the blends that doubling a mask leaves along its edges."""
    if mode == "P" or max(counts) <= MAX_LABELS:  # Small numbers are indices, and can't be blends.
        return list(counts)

    def not_blended(mask: Image.Image) -> dict[int, int]:
        keys = np.pad(_keys(mask, mode), 1, "edge")
        centre, blended = keys[1:-1, 1:-1], np.zeros(mask.size[::-1], bool)
        for one, other in ((keys[:-2, 1:-1], keys[2:, 1:-1]), (keys[1:-1, :-2], keys[1:-1, 2:])):
            at = np.nonzero((centre != one) & (centre != other))
            a, b, c = (_seen(_channels(part[at], mode)) for part in (one, centre, other))
            blended[at] |= ((b - a) * (c - b) >= 0).all(axis=-1)
        return _count(centre[~blended])

    own: Counter[int] = Counter()
    for found in in_threads(not_blended, masks):
        own.update(found)
    labels = [key for key in counts if own[key] > 0.3 * counts[key]]
    # Blends come in families, one per edge direction and weight. A lone one is a thin layer.
    return labels if len(counts) - len(labels) > 2 and len(labels) > 1 else list(counts)


def _flat_values(masks: Sequence[Image.Image], mode: Mode, counts: Counter[int]) -> list[int]:
    """The peaks among the values of pixels whose neighbours are nearly the same."""
    smear = _smear(mode)

    def flat(mask: Image.Image) -> dict[int, int]:
        keys = _keys(mask, mode)
        seen = _seen(_channels(keys, mode))
        level = np.ones(keys[1:-1, 1:-1].shape, bool)
        for near in (seen[:-2, 1:-1], seen[2:, 1:-1], seen[1:-1, :-2], seen[1:-1, 2:]):
            level &= (np.abs(near - seen[1:-1, 1:-1]) <= smear // 3).all(axis=-1)
        return _count(keys[1:-1, 1:-1][level])

    flats: Counter[int] = Counter()
    for found in in_threads(flat, masks):
        flats.update(found)
    keys = np.array(list(counts))
    seen = _seen(_channels(keys, mode))
    total, level = np.array(list(counts.values())), np.array([flats[key] for key in counts])
    radius = smear * (3 if mode in ("RGB", "RGBA") else 1.5)  # JPEG treats colour far worse.
    open_ = level > 0
    peaks: list[int] = []
    while open_.any() and len(peaks) <= MAX_LABELS:
        peak = int(np.argmax(np.where(open_, level, 0)))
        near = np.abs(seen - seen[peak]).max(axis=-1) <= radius
        held = level[near & open_].sum()
        if held >= max(MIN_FLAT_SHARE * total[near & open_].sum(), 20):
            peaks.append(int(keys[peak]))
        open_ &= ~near
    return peaks


def decode(mask: Image.Image, encoding: Encoding, exact: bool = False) -> Bytes:
    """Each pixel's index into `encoding.values`: the nearest one, unless it must be `exact`."""
    keys = _keys(mask, encoding.mode)
    values, lengths = _runs(keys)
    distinct, inverse = np.unique(values, return_inverse=True)
    seen = _seen(_channels(distinct, encoding.mode)).astype(np.float32)
    distance = np.square(seen[:, None] - _seen(np.array(encoding.values))).sum(axis=-1)
    if exact and (strays := distinct[distance.min(axis=1) > 0]).size:
        stray = plain(tuple(_channels(strays, encoding.mode)[0].tolist()))
        raise OctavoError(f"holds the value {stray}, which is no label; save it without smoothing")
    nearest = distance.argmin(axis=1).astype(np.uint8)
    indices = np.repeat(nearest[inverse], lengths).reshape(keys.shape)
    if encoding.smeared and len(encoding.values) > 2:
        _mend_edges(indices, distance, np.repeat(inverse, lengths).reshape(keys.shape), encoding)
    return indices


def _mend_edges(indices: Bytes, distance: Array, entry: Array, encoding: Encoding) -> None:
    """A blend of two labels can look like a third, so edges choose among the labels nearby."""
    close = (distance.min(axis=1) <= (2 * encoding.tolerance) ** 2)[entry]
    corner = indices[:-1, :-1]
    block = (
        (corner == indices[1:, :-1]) & (corner == indices[:-1, 1:]) & (corner == indices[1:, 1:])
    )
    block = np.pad(block & (close[:-1, :-1] | close[1:, 1:]), 1)
    sure = block[:-1, :-1] | block[1:, :-1] | block[:-1, 1:] | block[1:, 1:]

    reach, unsure = 2, len(encoding.values)
    around = np.pad(np.where(sure, indices, unsure), reach, constant_values=unsure)
    rows, columns = np.nonzero(~sure)
    offered = np.zeros((len(rows), unsure + 1), bool)
    for down, across in np.ndindex(2 * reach + 1, 2 * reach + 1):
        offered[np.arange(len(rows)), around[rows + down, columns + across]] = True
    offered = offered[:, :-1] | ~offered[:, :-1].any(axis=1, keepdims=True)
    indices[rows, columns] = np.where(offered, distance[entry[rows, columns]], np.inf).argmin(
        axis=1
    )


def encoding_of(scheme: LabelScheme) -> Encoding:
    """The encoding whose decoded indices are the scheme's own."""
    return Encoding(scheme.mode, tuple(label.value for label in scheme.labels))


def with_unlabelled(scheme: LabelScheme) -> LabelScheme:
    """The scheme with a last label for IGNORE, whose grey lies as far from the others as can be."""
    used = np.array([(label.value * 3)[:3] for label in scheme.labels])
    grey = int(np.abs(used[:, None] - np.arange(256)[:, None]).max(axis=2).min(axis=0).argmax())
    value = (grey, grey, grey, 255)[: len(scheme.background.value)]
    return replace(scheme, regions=(*scheme.regions, Label("unlabelled", value, (128, 128, 128))))


def to_picture(mask: Bytes, scheme: LabelScheme) -> Image.Image:
    """A mask of indices in the scheme's stored encoding."""
    values = np.array([label.value for label in scheme.labels])
    if scheme.mode == "I;16":
        return Image.fromarray(values[:, 0].astype(np.uint16)[mask])
    picture = Image.fromarray(mask)
    if scheme.mode in ("RGB", "RGBA"):
        picture.putpalette(values.astype(np.uint8).tobytes(), scheme.mode)
        return picture.convert(scheme.mode)
    picture = picture.point([*values[:, 0].tolist(), *[0] * (256 - len(values))])
    if scheme.mode == "P":
        palette = np.zeros((256, 3), np.uint8)
        palette[values[:, 0]] = [label.colour or (0, 0, 0) for label in scheme.labels]
        picture.putpalette(palette.tobytes())
    return picture
