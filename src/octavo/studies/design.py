"""A study file: the grid of settings, seeds and splits. Needs no PyTorch."""

import itertools
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from octavo import synthesis
from octavo.core.errors import OctavoError
from octavo.core.settings import assigned, check, nearest
from octavo.recipes.settings import PATCH_RECIPES, RECIPES, Settings

NAMED = Path(__file__).parent / "named"
METRICS = ("dice", "hausdorff", "hausdorff95", "mae", "accuracy", "patch_loss", "fid")
FIGURES = ("samples", "segmentation", "confusion", "umap")
MAX_RUNS = 10_000


@dataclass(frozen=True)
class Choices:
    """What one row of a study's table stands for."""

    recipe: str = "band"
    synthesis: str = "default"
    preset: str = "default"
    from_scratch: bool = False
    subjects: int = 0
    """How many training patients are labelled; 0 for all."""
    scans: int = 0
    """How many of their scans, diseased and normal in turn; 0 for all."""
    unlabelled: bool = False
    """Whether the other training scans are given without labels."""
    fit_on: Literal["same", "mixed", "normal", "diseased"] = "same"
    """Which training scans a generator is fitted on, if not those of `train_on`."""
    train_on: Literal["mixed", "normal", "diseased"] = "mixed"
    test_on: Literal["mixed", "normal", "diseased"] = "mixed"
    device: str = "all"
    """Train on this device alone, and test on the others."""
    bases: Literal["training", "validation"] = "training"
    changes: tuple[str, ...] = ()
    """To the preset, as `--set` takes them."""

    def __post_init__(self) -> None:
        check(self, may_be_zero=["subjects", "scans"])
        if self.recipe not in ("default", *RECIPES):
            raise OctavoError(f"no recipe {self.recipe!r}; choose among {', '.join(RECIPES)}")
        synthesis.known(self.synthesis)

    @property
    def settings(self) -> Settings:
        """The preset with its changes. A study's own budget wins over a preset's."""
        settings = Settings.of(self.preset, self.changes)
        return replace(settings, gan=replace(settings.gan, steps=0))

    def changed(self, table: Mapping[str, Any]) -> Choices:
        """With a file's keys and values. A key with a dot is a setting."""
        own = {key: value for key, value in table.items() if "." not in key}
        dotted = [f"{key}={_text(value)}" for key, value in table.items() if "." in key]
        names, general = ([entry.name for entry in fields(kind)] for kind in (Choices, Protocol))
        for key in own.keys() - set(names):
            if (word := nearest(key, names + general)) in general:
                raise OctavoError(f"no {key!r} here; the nearest is {word!r}, at the top of a file")
        texts = {key: _text(value).casefold() for key, value in own.items()}
        said = assigned(self, texts, but=["changes"])
        said = replace(said, changes=(*self.changes, *dotted))
        Settings.of(said.preset, said.changes)
        return said


@dataclass(frozen=True)
class Protocol:
    """What holds for every row."""

    title: str = "Study"
    claim: str = ""
    minutes: float = 10.0
    """For each run, generator included."""
    generator_share: float = 0.5
    """Of those minutes, where there is a generator to fit."""
    seeds: int = 1
    """Each has its own draw of subjects, and its own generator."""
    repeats: int = 1
    """Models trained for each seed."""
    each_subject: bool = False
    """Whether there are as many seeds as training patients, who are drawn in turn."""
    splits: int = 1
    shares: tuple[float, ...] = (0.6, 0.2, 0.2)
    stratify: Literal["none", "volume", "diseased", "device"] = "none"
    score_on: Literal["test", "validation"] = "test"
    test_scans: int = 0
    """How many are segmented; 0 for all."""
    fid_patches: int = 2000
    metrics: tuple[str, ...] = ("dice", "hausdorff", "mae")
    average: Literal["mean", "median"] = "mean"
    """Over patients."""
    compare: str = ""
    """The key of the grid, or "case", along which rows are compared; by default, the last."""
    figures: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check(self, may_be_zero=["test_scans", "shares"])
        if self.generator_share >= 1:
            raise OctavoError("generator_share must be below 1, to leave the model some time")
        if len(self.shares) != 3 or abs(sum(self.shares) - 1) > 0.011 or not self.shares[0]:
            raise OctavoError("shares must be three that sum to 1: training, validation and test")
        for kind, known in (("metrics", METRICS), ("figures", FIGURES)):
            for word in set(getattr(self, kind)) - {*known, ""}:
                raise OctavoError(f"no {word!r} in {kind}; the nearest is {nearest(word, known)!r}")

    def asks_for(self, metric: str) -> bool:
        """A Hausdorff distance passes over what was missed altogether, so that is counted too."""
        if metric == "missed":
            return "hausdorff" in self.metrics or "hausdorff95" in self.metrics
        return metric.removesuffix("_um") in self.metrics


@dataclass(frozen=True)
class Row:
    """A row's place on each axis of the grid, and its choices."""

    place: tuple[tuple[str, str], ...]
    choices: Choices

    @property
    def name(self) -> str:
        """How tables and messages refer to it."""
        return ", ".join(v if k == "case" else f"{k}={v}" for k, v in self.place) or "all"


@dataclass(frozen=True)
class Study:
    """A study file's contents, and the changes that the command line makes to every row."""

    protocol: Protocol
    fixed: Mapping[str, Any] = field(default_factory=dict)
    cases: Sequence[Mapping[str, Any]] = ()
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def rows(self, devices: Sequence[str] = ("each",)) -> Iterator[Row]:
        """Every case with every combination of the grid. `devices` take the place of "each"."""
        axes = {key: values for key, values in self.grid.items() if key not in self.overrides}
        axes = {
            k: devices if f"{k}={_text(v)}".casefold() == "device=each" else v
            for k, v in axes.items()
        }
        start = Choices().changed(self.fixed)
        for number, case in enumerate(self.cases or [{}], 1):
            own = start.changed({key: value for key, value in case.items() if key != "name"})
            named = [("case", str(case.get("name", number)))] * bool(self.cases)
            for values in itertools.product(*axes.values()):
                chosen = dict(zip(axes, values, strict=True))
                place = (*named, *((key, _text(value)) for key, value in chosen.items()))
                yield Row(place, own.changed(chosen).changed(self.overrides))


def named_studies() -> list[str]:
    """Those that ship with Octavo."""
    return sorted(path.stem for path in NAMED.glob("*.toml"))


def read_study(name: str | Path, changes: Sequence[str] = ()) -> Study:
    """A named study or a file, with changes such as "seeds=1". Every row is checked."""
    known = str(name).casefold() in named_studies()
    path = NAMED / f"{str(name).casefold()}.toml" if known else Path(name)
    if not path.is_file():
        raise OctavoError(
            f"{name}: no such study or file; the nearest name is "
            f"{nearest(str(name), named_studies())!r}"
        )
    try:
        table = {_key(k): v for k, v in tomllib.loads(path.read_text("utf-8-sig")).items()}
        parts = {key: table.pop(key, {}) for key in ("fixed", "grid", "cases")}
        given = {_key(k): v.strip() for k, _, v in (change.partition("=") for change in changes)}
        general = [entry.name for entry in fields(Protocol)]
        if stray := table.keys() - set(general):
            word = nearest(min(stray), [*general, *parts, *(f.name for f in fields(Choices))])
            where = "" if word in (*general, *parts) else ", under [fixed] or [grid]"
            raise OctavoError(f"unknown key {min(stray)!r}; the nearest is {word!r}{where}")
        table |= {key: given.pop(key) for key in general if key in given}
        grid = {k: v if isinstance(v, list) else [v] for k, v in _flat(parts["grid"]).items()}
        study = Study(
            assigned(Protocol(), {key: _text(value) for key, value in table.items()}),
            _flat(parts["fixed"]),
            [_flat(case) for case in parts["cases"]],
            grid,
            given,
        )
        rows = list(itertools.islice(study.rows(), MAX_RUNS + 1))
        if not 0 < len(rows) == len({row.name for row in rows}) <= MAX_RUNS:
            raise OctavoError(f"the grid must have 1 to {MAX_RUNS:,} rows, each of its own name")
        axes = ["case", *grid] if study.cases else [*grid]
        if (axis := study.protocol.compare) and axis not in axes:
            raise OctavoError(f"can't compare along {axis!r}; choose among {', '.join(axes)}")
        of_patches = {"accuracy", "patch_loss", "fid", "confusion", "umap"}
        wanted = of_patches & {*study.protocol.metrics, *study.protocol.figures}
        if wanted and not any(row.choices.recipe in PATCH_RECIPES for row in rows):
            raise OctavoError(f"{min(wanted)} needs a patch recipe; leave it out")
    except (OctavoError, ValueError) as error:
        raise OctavoError(f"{name}: {error}") from error
    return study


def _key(word: str) -> str:
    return word.strip().casefold().replace("-", "_")


def _flat(table: Any) -> dict[str, Any]:
    """TOML reads `gan.loss = ...` as a table within a table."""
    if not isinstance(table, dict):
        raise OctavoError("write [fixed] and [grid] as tables, and [[cases]] with double brackets")
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{_key(key)}.{inner}": each for inner, each in _flat(value).items()}
        else:
            flat[_key(key)] = value
    return flat


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
