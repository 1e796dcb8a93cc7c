"""From stored masks and what the user says of them, to a label scheme and masks of indices."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from octavo.core.arrays import Array, Bytes
from octavo.core.errors import OctavoError
from octavo.core.labels import IGNORE, Label, LabelScheme, Value, plain
from octavo.core.shelves import OnDemand, Shelf
from octavo.core.work import in_threads
from octavo.io import roles
from octavo.io.description import Description
from octavo.io.masks import Encoding, decode, find_encoding


def read_masks(
    pictures: Sequence[Image.Image], said: Description, like: LabelScheme | None = None
) -> tuple[LabelScheme, Sequence[Bytes]]:
    """Decode masks. Unnamed ones that hold only values of the scheme `like` take that scheme."""
    encoding = find_encoding(pictures)
    unnamed = not said.labels and said.layers is None and said.regions is None
    unnamed &= said.unlabelled is None
    if like and unnamed and (as_like := _read_like(pictures, encoding, like)):
        return like, as_like

    if said.labels:
        encoding = _with_named_values(encoding, said.labels)
    names = [*said.labels, *[""] * (len(encoding.values) - len(said.labels))]
    labels = [
        Label(name, value, encoding.palette.get(value[0]))
        for name, value in zip(names, encoding.values, strict=True)
    ]
    stored = Shelf(in_threads(lambda picture: decode(picture, encoding), pictures))
    masks: Sequence[Bytes] = stored
    places, gone = np.arange(256, dtype=np.uint8), None
    if said.unlabelled is not None:
        gone = _find(labels, said.unlabelled)
        del labels[gone]
        top_rows = _in_top_rows(stored)
        top_rows[gone] = -1
        places -= places > gone
        # While roles are inferred, such pixels pass for the background.
        named = [i for i, x in enumerate(labels) if x.answers_to(said.background or "background")]
        places[gone] = named[0] if named else places[top_rows.argmax()]
        masks = OnDemand(lambda i: places.take(stored[i]), range(len(stored)))
    scheme = replace(_arrange(labels, masks, said), mode=encoding.mode)
    order = [label.value for label in scheme.labels]
    index = np.array([order.index(x.value) for x in labels], np.uint8).take(places, mode="clip")

    def indices(own: Bytes) -> Bytes:
        mask = fill_spacers(index.take(own), scheme)
        if gone is not None:
            mask[own == gone] = IGNORE
        return mask

    return scheme, Shelf(in_threads(indices, stored))


def _in_top_rows(masks: Sequence[Bytes]) -> Array:
    return sum((np.bincount(mask[0], minlength=256) for mask in masks), np.zeros(256, int))


def _find(labels: list[Label], word: str) -> int:
    found = [i for i, label in enumerate(labels) if word and label.answers_to(word)]
    if not found:
        known = ", ".join(label.name or ":".join(map(str, label.value)) for label in labels)
        raise OctavoError(f"no label {word!r}; choose among {known}")
    return found[0]


def _read_like(
    pictures: Sequence[Image.Image], encoding: Encoding, like: LabelScheme
) -> Sequence[Bytes]:
    """The masks as indices of `like`, or none if they hold a value that it lacks."""
    known = [label.value for label in like.labels]
    colours = [label.colour or (label.value * 3)[:3] for label in like.labels]
    found = tuple(encoding.palette.values())
    if found and set(found) <= set(colours) and len(set(colours)) == len(set(known)):
        # Optimisers renumber a palette, but keep its colours.
        pictures, encoding = Shelf(p.convert("RGB") for p in pictures), Encoding("RGB", found)
    if encoding.mode in ("RGB", "RGBA") and like.mode == "P":
        known = colours
    if any(_label_of(value, known, encoding) is None for value in encoding.values):
        return []
    encoding = replace(encoding, values=tuple(_as_stored(value, encoding) for value in known))
    return Shelf(in_threads(lambda page: fill_spacers(decode(page, encoding), like), pictures))


def _as_stored(value: Value, encoding: Encoding) -> Value:
    """A value in the masks' own channels: a grey may be typed as a colour, and alpha left out."""
    if encoding.mode in ("RGB", "RGBA"):
        colour = value * 3 if len(value) == 1 else value
        stored = (v for v in encoding.values if len(colour) == 3 and v[:3] == colour)
        return next(stored, (*colour, 255)[: len(encoding.mode)])
    if len(value) > 1 and encoding.mode == "P":
        return next(((i,) for i, colour in encoding.palette.items() if colour == value[:3]), value)
    return value[:1] if len(set(value[:3])) == 1 else value


def _label_of(found: Value, known: Sequence[Value], encoding: Encoding) -> int | None:
    stored = [_as_stored(value, encoding) for value in known]
    if any(len(value) != len(found) for value in stored):
        return None
    distance = np.abs(np.array(stored) - found).max(axis=1)
    return int(distance.argmin()) if distance.min() <= 3 * encoding.tolerance else None


def _with_named_values(encoding: Encoding, named: dict[str, Value]) -> Encoding:
    values = tuple(_as_stored(value, encoding) for value in named.values())
    if len(set(values)) < len(values) or len({name.casefold() for name in named}) < len(named):
        raise OctavoError("two labels in dataset.toml have one name or value; give each its own")
    if any(len(value) != len(encoding.values[0]) for value in values):
        held = [plain(value) for value in encoding.values]
        raise OctavoError(f"the masks hold {held}; list those values in dataset.toml")
    others = tuple(v for v in encoding.values if _label_of(v, values, encoding) is None)
    return replace(encoding, values=values + others)


def _arrange(labels: list[Label], masks: Sequence[Bytes], said: Description) -> LabelScheme:
    find = functools.partial(_find, labels)
    if len(labels) < 2:
        raise OctavoError("every mask is empty; label at least one scan")
    named = [i for i, label in enumerate(labels) if label.answers_to("background")]
    top_rows = _in_top_rows(masks)
    background = find(said.background) if said.background else [*named, int(top_rows.argmax())][0]
    layout = roles.Layout.of(masks, len(labels), background)
    if not layout.widths.any():
        raise OctavoError("every mask is empty; label at least one scan")

    others = [i for i in range(len(labels)) if i != background]
    regions = [find(word) for word in said.regions or ()]
    if said.layers is not None:
        layers = [find(word) for word in said.layers]
    elif said.regions is not None and not regions:
        layers = others
    else:
        layers = roles.infer_layers(layout, masks, [i for i in others if i not in regions])
    if len({background, *layers, *regions}) <= len(layers) + len(regions):
        raise OctavoError("a label is given two roles; list each once, and not the background")
    if all(layout.shared[i, i] for i in layers):  # Else only the user knows an absent one's place.
        layers = roles.top_to_bottom(layout, layers)

    stack, parted = [], roles.spacers(layout, layers)
    for place, i in enumerate(layers, 1):
        stack.append(replace(labels[i], name=labels[i].name or f"layer{place}"))
        if i in parted:
            stack.append(replace(labels[background], name=f"unlabelled{place}"))
    rest = [i for i in others if i not in layers]
    if said.interrupting is None:
        interrupting = [i for i in rest if roles.interrupts(layout, i, layers)]
    else:
        interrupting = [find(word) for word in said.interrupting]
    if said.boundaries and not len(stack) + 1 == len(said.boundaries) == len({*said.boundaries}):
        raise OctavoError(f"{len(stack)} layers need {len(stack) + 1} different boundary names")
    return LabelScheme(
        replace(labels[background], name=labels[background].name or "background"),
        tuple(stack),
        tuple(
            replace(labels[i], name=labels[i].name or f"region{n}", interrupts=i in interrupting)
            for n, i in enumerate(rest, 1)
        ),
        boundary_names=said.boundaries,
    )


def fill_spacers(mask: Bytes, scheme: LabelScheme) -> Bytes:
    """Give the background between two parted layers the index of the spacer."""
    for index in set(range(1, len(scheme.layers))) - set(scheme.drawn):
        under = np.logical_or.accumulate((mask > 0) & (mask < index))
        over = np.logical_or.accumulate(((mask > index) & (mask <= len(scheme.layers)))[::-1])[::-1]
        mask[under & over & (mask == 0)] = index
    return mask
