"""Learned transforms (Zhao et al., 2019): one scan's shape and another's look, on a third."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from octavo.core.arrays import Bytes
from octavo.core.scan import LabelledScan
from octavo.core.work import in_threads
from octavo.engine.loop import Run
from octavo.engine.optimise import descend, mixed_precision
from octavo.networks.unet import UNet
from octavo.synthesis.learned import grids
from octavo.synthesis.learned.bases import Base, deformed
from octavo.synthesis.learned.method import Method, as_tensor, mirrored

TARGETS = 256
WINDOW = 9  # Cells across which pictures are correlated.
SMOOTHNESS, LOOK_SMOOTHNESS = 30.0, 10.0
MAX_GAIN = 0.45
MAX_BEND = 0.1  # Of the picture's height.


def correlation(first: Tensor, second: Tensor) -> Tensor:
    """The mean of the local normalised cross-correlation."""
    moments = torch.cat([first, second, first * second, first.square(), second.square()], dim=1)
    a, b, ab, aa, bb = functional.avg_pool2d(moments, WINDOW, WINDOW // 2).unbind(1)
    return ((ab - a * b) / ((aa - a * a + 3e-3) * (bb - b * b + 3e-3)).sqrt()).mean()


class Transforms(nn.Module):
    """The two U-Nets, and the scans that they register to: frames' pictures and centre lines."""

    targets: Tensor
    centres: Tensor

    def __init__(self, widths: tuple[int, ...], shape: tuple[int, ...]) -> None:
        super().__init__()
        self.spatial = UNet(2, len(grids.STRETCH_LIMITS), widths, fold=4)
        self.appearance = UNet(2, 1, widths, fold=2)
        self.register_buffer("targets", torch.zeros(TARGETS, 1, *shape, dtype=torch.uint8))
        self.register_buffer("centres", torch.zeros(TARGETS, shape[1]))


class Registration(Method):
    """Every labelled scan is an atlas. Targets need no labels."""

    network: Transforms

    def build(self) -> None:
        """Both transforms train together, each on its own loss."""
        self.network = Transforms(self.settings.baseline_widths, self.framing.shape)
        self.adam("transforms", self.network, beta1=0.9)

    def prepare(self, run: Run, unlabelled: Sequence[Bytes]) -> None:
        """Choose the targets among the labelled and the unlabelled scans."""
        blank = (np.zeros_like(image) for image in unlabelled)
        others = [Base(LabelledScan("", x, m), m) for x, m in zip(unlabelled, blank, strict=True)]
        seen = in_threads(lambda base: base.retina.visible, others)
        pool = [*self.bases, *(base for base, ok in zip(others, seen, strict=True) if ok)]
        order = np.random.default_rng(run.seed).permutation(len(pool))
        chosen = [pool[i] for i in order[:TARGETS]]
        frames = np.stack(list(in_threads(lambda base: self.framing.frame(base)[:1], chosen)))
        across = np.linspace(0, 1, self.framing.shape[1])
        centres = np.array(
            [
                np.interp(across, np.linspace(0, 1, len(line)), line - line.mean()) / len(b.anatomy)
                for b in chosen
                for line in [b.retina.centre]
            ]
        )
        turns = np.arange(TARGETS) % len(chosen)
        self.network.targets.copy_(torch.from_numpy(frames[turns]))
        self.network.centres.copy_(torch.from_numpy(centres[turns]))

    def register(self, moving: Tensor, fixed: Tensor) -> tuple[Tensor, Tensor]:
        """The stretches, and the grid, that bring one picture onto another."""
        with mixed_precision():
            raw = self.network.spatial(torch.cat([moving, fixed], dim=1))
        fields = grids.stretches(functional.avg_pool2d(raw, 4), self.framing.shape)
        return fields, grids.integrated(fields, self.anchor)

    def look(self, atlas: Tensor, aligned: Tensor) -> Tensor:
        """The gain that makes an atlas look like a target aligned with it.

        Added greys would fog the vitreous and fill cysts wherever the two are not aligned.
        """
        with mixed_precision():
            change = self.network.appearance(torch.cat([atlas, aligned], dim=1))
        change = functional.avg_pool2d(change.float(), 3, 1, 1, count_include_pad=False)
        return MAX_GAIN * change.tanh()

    def update(self) -> Mapping[str, float]:
        """Register both ways with one network, then learn the look in the atlas's frame."""
        count = self.settings.batch // 2
        frames = mirrored(as_tensor(self.frames[self.draw(count)]))
        atlas = frames[:, :1]
        target = mirrored(as_tensor(self.network.targets[torch.randint(TARGETS, (count,))]))
        moving, fixed = torch.cat([atlas, target]), torch.cat([target, atlas])
        fields, grid = self.register(moving, fixed)
        moved = grids.resample(moving, grid)
        unlike = 1 - correlation(moved, fixed) + 3 * (moved - fixed).square().mean()
        spatial = unlike + SMOOTHNESS * grids.roughness(fields) + 0.5 * fields.pow(4).mean()

        change = self.look(atlas, moved[count:].detach())
        apart = grids.resample(atlas * (1 + change), grid[:count].detach()) - target
        look = apart.square().mean()
        for axis in (2, 3):  # Greys may change sharply only where one label meets another.
            inside = 1 - frames[:, 1:].diff(dim=axis).abs().amax(1, keepdim=True)
            look = look + LOOK_SMOOTHNESS * (inside * change.diff(dim=axis).square()).mean()
        descend(spatial + 5 * look, [self.optimisers["transforms"]])
        return {"spatial_loss": spatial.item(), "appearance_loss": look.item()}

    def sample(self, base: Base, source: torch.Generator) -> LabelledScan:
        """One target gives the shape and another the look."""
        chosen, atlas = torch.randint(TARGETS, (2,), generator=source), self.frame_of(base)[:, :1]
        shape, style = as_tensor(self.network.targets[chosen]).chunk(2)
        grid = self.register(torch.cat([atlas, style]), torch.cat([shape, atlas]))[1]
        change = self.look(atlas, grids.resample(style, grid[1:]))[0, 0].numpy()

        retina, height = base.retina, len(base.anatomy)
        cells = self.framing.cells(base, retina.centre)
        fade = (np.minimum(cells[0], self.framing.shape[0] - cells[0]) / 8).clip(0, 1)
        change = (
            self.framing.enlarge(change, cells) * fade * (base.picture - np.float32(retina.dark))
        )
        course = self.network.centres[chosen[0]].numpy() * height
        centre = np.interp(cells[1], np.arange(len(course)), course) + retina.centre.mean()
        # Bent much further, a steep scan would show its cut edges in the middle of the picture.
        bend = centre - retina.centre
        centre = retina.centre + bend * min(MAX_BEND * height / max(np.abs(bend).max(), 1), 1)
        reading = self.framing.source(base, grid[0].numpy(), centre.astype(np.float32))
        return deformed(base, *reading, base.picture + change.astype(np.float32))
