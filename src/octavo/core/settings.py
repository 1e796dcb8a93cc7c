"""Changing frozen settings by words such as `gan.loss=logistic`."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

from octavo.core.errors import OctavoError


def check(settings: Any, may_be_zero: Iterable[str] = ()) -> None:
    """Refuse a word that is none of a field's choices, and a number that isn't positive."""
    for name, kind in get_type_hints(type(settings)).items():
        value = getattr(settings, name)
        if get_origin(kind) is Literal and value not in get_args(kind):
            raise OctavoError(
                f"{name} can't be {value!r}; choose among {', '.join(get_args(kind))}"
            )
        for number in value if isinstance(value, tuple) else [value]:
            allowed = number == 0 and name in may_be_zero
            if type(number) in (int, float) and not (0 < number < float("inf") or allowed):
                raise OctavoError(f"{name} can't be {number}; give a positive number")


def nearest(word: str, among: Sequence[str]) -> str:
    """What a misspelt word most likely stands for."""
    return difflib.get_close_matches(word, among, 1, 0)[0]


def assigned[S](settings: S, texts: Mapping[str, str], but: Sequence[str] = ()) -> S:
    """Settings with some fields read from text."""
    kinds, values = get_type_hints(type(settings)), {}
    names = [name for name in kinds if name not in but]
    for name, text in texts.items():
        if name not in names:
            raise OctavoError(f"unknown key {name!r}; the nearest is {nearest(name, names)!r}")
        try:
            values[name] = _parse(kinds[name], text)
        except (ValueError, KeyError) as error:
            now = getattr(settings, name)
            raise OctavoError(f"{name} can't be {text!r}; it is now {now}") from error
    return replace(settings, **values)  # type: ignore[type-var]


def changed[S](settings: S, changes: Iterable[str]) -> S:
    """Apply changes of the form `group.name=value` to settings made of groups."""
    groups: dict[str, Any] = {k: v for k, v in vars(settings).items() if is_dataclass(v)}
    keys = [f"{group}.{field.name}" for group, part in groups.items() for field in fields(part)]
    for change in changes:
        key, _, text = (part.strip() for part in change.partition("="))
        key = key.casefold().replace("-", "_")
        if key not in keys:
            raise OctavoError(f"no setting {key!r}; the nearest is {nearest(key, keys)!r}")
        group, name = key.split(".")
        groups[group] = assigned(groups[group], {name: text})
    return replace(settings, **groups)  # type: ignore[type-var]


def _parse(kind: Any, text: str) -> Any:
    if get_origin(kind) is tuple:
        return tuple(_parse(get_args(kind)[0], part.strip()) for part in text.split(","))
    if kind is bool:
        return {"true": True, "false": False}[text.casefold()]
    return text.casefold() if get_origin(kind) is Literal else kind(text)
