"""The settings of the papers' methods, and their presets. Needs no PyTorch."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from octavo.core.errors import OctavoError
from octavo.core.patches import PatchSettings
from octavo.core.settings import changed, check
from octavo.synthesis.learned import settings as learned
from octavo.synthesis.learned.settings import GeneratorSettings
from octavo.synthesis.patches.settings import METHODS, PAPER, GanSettings

PATCH_RECIPES = ("patch-cifar", "patch-residual", "patch-residual-dropout")
UNET_RECIPES = ("unet", "dense-unet")
RECIPES = ("band", *UNET_RECIPES, *PATCH_RECIPES)


@dataclass(frozen=True)
class ClassifierSettings:
    """A patch classifier and its training."""

    widths: tuple[int, ...] = (16, 32, 64, 64)
    """Of the residual classifiers' four blocks."""
    dropout: float = 0.25
    batch: int = 128
    lr: float = 2e-3
    decay: bool = True
    mirror: bool = True
    source: Literal["real", "synthetic", "combined"] = "combined"
    """Which patches to learn from, where there is any synthesis."""
    max_step: int = 0
    """Rows per column in the graph search; 0 takes it from the training labels."""

    def __post_init__(self) -> None:
        check(self, may_be_zero=["dropout", "max_step"])
        if len(self.widths) != 4 or self.dropout >= 1:
            raise OctavoError("a classifier needs four widths and a dropout under 1")


@dataclass(frozen=True)
class UnetSettings:
    """A U-Net or a Dense U-Net, and its training."""

    widths: tuple[int, ...] = (8, 16, 32, 48, 64)
    batch: int = 4
    crop: int = 128
    """Columns; 0 for the whole width."""
    lr: float = 3e-3

    def __post_init__(self) -> None:
        check(self, may_be_zero=["crop"])
        if len(self.widths) > 7 or self.batch > 32:
            raise OctavoError("a U-Net has at most 7 widths, and a batch of at most 32")


@dataclass(frozen=True)
class Settings:
    """Everything that the papers' methods let you choose."""

    patches: PatchSettings = field(default_factory=PatchSettings)
    gan: GanSettings = field(default_factory=GanSettings)
    classifier: ClassifierSettings = field(default_factory=ClassifierSettings)
    generator: GeneratorSettings = field(default_factory=GeneratorSettings)
    unet: UnetSettings = field(default_factory=UnetSettings)

    def used_by(self, recipe: str | None, synthesis: str) -> Settings:
        """With the defaults in every group that these methods pass over."""
        used = ["generator"] * (synthesis in learned.LEARNED) + ["unet"] * (recipe in UNET_RECIPES)
        used += ["patches", "gan", "classifier"] * (recipe in PATCH_RECIPES or synthesis in METHODS)
        return Settings(**{group: getattr(self, group) for group in used})

    def require_use(self, recipe: str | None, synthesis: str) -> None:
        """Refuse a change that would be passed over, and a preset that would be entirely."""
        used, methods = (
            self.used_by(recipe, synthesis),
            " with ".join(filter(None, (recipe, synthesis))),
        )
        paper = PRESETS["paper"]
        for group, own in vars(self).items():
            # A budget that is given sets `gan.steps` to 0.
            of_paper = own in (getattr(paper, group), replace(paper.gan, steps=0))
            if own != getattr(used, group) and not (of_paper and used != Settings()):
                raise OctavoError(f"{methods} has no use for {group} settings; leave them out")

    @classmethod
    def of(cls, preset: str = "default", changes: Iterable[str] = ()) -> Settings:
        """A preset, with changes such as "gan.loss=logistic"."""
        if preset.casefold() not in PRESETS:
            raise OctavoError(f"no preset {preset!r}; choose among {', '.join(PRESETS)}")
        return changed(PRESETS[preset.casefold()], changes)


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        gan=PAPER,
        classifier=ClassifierSettings(
            (32, 64, 128, 256), batch=1024, lr=1e-3, decay=False, mirror=False, max_step=1
        ),
        generator=learned.PAPER,
        unet=UnetSettings((64, 128, 256, 512, 1024), batch=12, crop=0, lr=1e-3),
    ),
}
