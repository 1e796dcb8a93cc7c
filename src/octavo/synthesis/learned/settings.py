"""The settings of the generators of whole scans. Needs no PyTorch."""

from dataclasses import dataclass
from typing import Literal

from octavo.core.errors import OctavoError
from octavo.core.settings import check

LEARNED = ("geogan", "geogan-literal", "dagan", "cgan", "registration")

# What each of the paper's ablations keeps beside the adversarial loss.
ABLATIONS = {
    "none": ("class", "shape", "sampling"),
    "no-class": ("shape", "sampling"),
    "no-shape": ("class", "sampling"),
    "no-sampling": ("class", "shape"),
    "only-class": ("class",),
    "only-shape": ("shape",),
    "only-sampling": ("sampling",),
}


@dataclass(frozen=True)
class GeneratorSettings:
    """The defaults suit a CPU; `PAPER` has the paper's numbers."""

    frame: tuple[int, ...] = (96, 128)
    """Rows and columns at which networks see the whole retina."""
    crop: tuple[int, ...] = (128, 128)
    """Rows and columns of the pieces, at the scan's own size, on which DAGAN and cGAN train."""
    widths: tuple[int, ...] = (8, 16, 24, 32, 32, 32)
    """Of GeoGAN's six resolution levels."""
    latents: Literal["coarse", "fine"] = "coarse"
    """Which four of the six hold a latent."""
    shape_widths: tuple[int, ...] = (8, 16, 32, 32, 32)
    baseline_widths: tuple[int, ...] = (32, 48, 64, 64)
    critic_widths: tuple[int, ...] = (16, 32, 64)
    batch: int = 8
    lr: float = 1e-3
    class_weight: float = 0.9
    shape_weight: float = 0.95
    shape_every: int = 4
    """The shape loss counts at every this many steps, and this many times over."""
    kl_weight: float = 0.005
    diversity: float = 0.3
    """The least mean difference, in the logarithm of local stretch, between two samples."""
    ablation: Literal[
        "none", "no-class", "no-shape", "no-sampling", "only-class", "only-shape", "only-sampling"
    ] = "none"

    def __post_init__(self) -> None:
        check(self, may_be_zero=["class_weight", "shape_weight", "kl_weight", "diversity"])
        if (len(self.widths), len(self.shape_widths), len(self.baseline_widths)) != (6, 5, 4):
            raise OctavoError("a generator needs 6 widths, 5 shape_widths and 4 baseline_widths")
        for name, sizes in (("frame", self.frame), ("crop", self.crop)):
            if len(sizes) != 2 or sizes[0] % 32 or sizes[1] % 32:
                raise OctavoError(f"{name} can't be {sizes}; give two multiples of 32")
        if self.batch % 2 or len(self.critic_widths) > 5:
            raise OctavoError("a generator needs an even batch, and at most 5 critic_widths")


PAPER = GeneratorSettings(
    frame=(256, 512),
    crop=(256, 256),
    widths=(32, 64, 128, 192, 192, 192),
    latents="fine",
    shape_widths=(64, 128, 256, 512, 512),
    baseline_widths=(64, 128, 256, 512),
    critic_widths=(64, 128, 256, 512),
    batch=12,
    shape_every=1,
)
