"""The default recipe: a small U-Net on the straightened retina."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch

from octavo.core.arrays import Bytes, Floats
from octavo.core.labels import LabelScheme
from octavo.core.scan import DataSet, LabelledScan
from octavo.core.segmentation import Segmentation
from octavo.core.work import in_threads
from octavo.engine.checkpoint import Part
from octavo.engine.loop import Run, fit, seeded
from octavo.engine.losses import segmentation_loss
from octavo.engine.optimise import Muon, descend, mixed_precision, others_than, schedule
from octavo.inference.bands import BandGeometry, head_sizes, segment_bscan
from octavo.inference.model import usable_rows
from octavo.inference.retina import locate
from octavo.io.datasets import label_presence
from octavo.networks.bandnet import BandNet
from octavo.networks.unet import BandUNet
from octavo.recipes.crops import POOL, REUSE, Crops, label_reach, zoomed
from octavo.recipes.generators import GENERATOR_SHARE, fitted
from octavo.recipes.plan import Plan, Trained
from octavo.recipes.teacher import Teacher
from octavo.recipes.transfer import start_from_builtin
from octavo.recipes.validation import Split, validate
from octavo.synthesis.kinship import kinship
from octavo.synthesis.mixed import is_plentiful

log = logging.getLogger(__name__)

type Segment = Callable[[Bytes], Segmentation]
WORKING_ROWS = 620  # The height at which the built-in model sees a scan.
MAX_ZOOM = 1.5


@dataclass(frozen=True)
class BandSettings:
    """The network's shape and its training."""

    widths: tuple[int, ...] = (48, 64, 96, 128, 160)
    depths: tuple[int, ...] = (1, 1, 2, 2, 2)
    stem: tuple[int, int] = (4, 4)
    pitch: int = 2
    batch: int = 4
    crop: int = 256
    lr: float = 0.015
    adam_lr: float = 0.005
    weight_decay: float = 0.03
    fall: float = 1.0
    loss_stride: int = 3
    """The loss looks at every this many columns of cells."""
    region_weight: float = 1.0
    network: str = "band"
    zoom: float = 1.0
    """Rows of the network for each row of a scan."""
    retreat: float = 0.0
    """At the end, the weights go up to this share of the way back to where they started."""
    free_steps: int = 0
    """They keep as much of the way as this many steps would have taken them."""

    @property
    def block(self) -> tuple[int, int]:
        """The network takes multiples of this many rows and columns."""
        shrink = 2 ** (len(self.widths) - 1)
        return self.stem[0] * shrink, self.stem[1] * shrink

    def retreat_after(self, steps: int) -> float:
        """Weights drift with the root of the steps. A short run needs all that it learned."""
        return float(np.clip(1 - (self.free_steps / steps) ** 0.5, 0, self.retreat))

    @classmethod
    def of(cls, data: DataSet, plan: Plan) -> BandSettings:
        """The settings that suit a data set."""
        settings = cls._of_band(data, plan.pretrained)
        if plan.recipe == "band":
            return settings
        unet = plan.settings.unet
        shape = replace(settings, network=plan.recipe, widths=unet.widths, stem=(1, 1), pitch=1)
        return replace(shape, batch=unet.batch, crop=unet.crop or 2**16, adam_lr=unet.lr, fall=1)

    @classmethod
    def _of_band(cls, data: DataSet, pretrained: bool) -> BandSettings:
        settings, scheme = cls(fall=1.5), data.scheme
        if pretrained:  # The fewer the scans, the more of what it knows must be kept.
            highest = 0.002 if is_plentiful(data) else 0.004
            settings = replace(settings, lr=min(0.0012 * len(data.scans) ** 0.3, highest))
        if not scheme.layers:
            if pretrained and kinship(data):
                # Fluid differs more between patients than a few of them can show. At the built-in
                # model's scale, and with weights partway back to its own, more of that is kept.
                rows = np.median([len(scan.image) for scan in data.scans])
                zoom = round(float(np.clip(WORKING_ROWS / rows, 1, MAX_ZOOM)), 2)
                settings = replace(settings, zoom=zoom, retreat=0.5, free_steps=5 * len(data.scans))
            return replace(settings, loss_stride=1)
        weight = min(max(len(scheme.regions) / len(scheme.layers), 0.3), 1)
        settings = replace(settings, region_weight=weight)
        if scheme.has_lesions:
            return settings
        # Only fluid has walls as fine across as in depth. Wider cells see more, and cost half.
        return replace(settings, stem=(4, 8), pitch=4, crop=512 if is_plentiful(data) else 384)


def fit_geometry(data: DataSet, settings: BandSettings) -> tuple[BandGeometry, int]:
    """Margins that hold the training labels, and the height of a training crop."""
    scans = [zoomed(s, settings.zoom) for s in data.scans[:: -(-len(data.scans) // 200)]]
    retinas = list(in_threads(lambda scan: locate(scan.image), scans))
    reaches = [(r, label_reach(scan.mask, r)) for r, scan in zip(retinas, scans, strict=True)]
    beyond = [(r.top - reach[0], reach[1] - r.bottom) for r, reach in reaches if reach]
    above, below = np.quantile(beyond or [(0, 0)], 0.6, axis=0).clip(0).astype(int).tolist()
    block = settings.block
    geometry = BandGeometry(settings.pitch, block, above + 12, below + 8, zoom=settings.zoom)
    heights = [geometry.extent(retina)[1] for retina, reach in reaches if reach] or [block[0]]
    return geometry, max(int(np.quantile(heights, 0.7, method="higher")), 2 * block[0])


def base_chances(data: DataSet) -> Floats:
    """Draw scans with rare labels more often, and patients with many scans less often."""
    held = label_presence(data)
    chances = (held / held.sum(axis=0).clip(1)).max(axis=1) ** 0.75
    _, patient, scans = np.unique(
        [scan.patient or scan.name for scan in data.scans], return_inverse=True, return_counts=True
    )
    chances /= np.sqrt(scans[patient])
    return np.asarray(chances / chances.sum())


class BandTask:
    """Trains the default network; see `engine.loop.Task`."""

    def __init__(
        self,
        scheme: LabelScheme,
        geometry: BandGeometry,
        settings: BandSettings,
        batch: Callable[[int, float], tuple[Floats, Bytes]],
        validate: Callable[[Segment, float], Mapping[str, float]],
        seed: int,
    ) -> None:
        self.scheme, self.geometry, self.settings = scheme, geometry, settings
        self.batch, self.validate = batch, validate
        outputs, widths = sum(head_sizes(self.scheme)), settings.widths
        with seeded(seed):
            self.network = (
                BandNet(outputs, widths, settings.depths, settings.stem, settings.pitch)
                if settings.network == "band"
                else BandUNet(outputs, widths, dense=settings.network == "dense-unet")
            )
        self.norms = [m for m in self.network.modules() if isinstance(m, torch.nn.BatchNorm2d)]
        weights = list(self.network.parameters())
        # The U-Nets are the paper's, and so is their optimiser.
        hidden = [w for w in weights[1:-2] if w.ndim == 4 and settings.network == "band"]
        others = others_than(hidden, self.network)
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            "adam": torch.optim.Adam(others, settings.adam_lr, (0.9, 0.99), fused=True)
        }
        if hidden:
            self.optimisers["muon"] = Muon(hidden, settings.lr, settings.weight_decay)
        self.others: dict[str, torch.nn.Module] = {}
        """The weights that it started from, and its teacher, where it has them."""
        self.steps = 0

    @property
    def parts(self) -> Mapping[str, Part]:
        """The network and its optimisers."""
        return {"network": self.network, **self.others, **self.optimisers}

    def step(self, index: int, share: float) -> Mapping[str, float]:
        """One update on a batch of crops."""
        pictures, classes = map(torch.as_tensor, self.batch(index, share))
        cells = slice(index % self.settings.loss_stride, None, self.settings.loss_stride)
        per_cell = self.settings.stem[1] // self.settings.pitch
        classes = torch.unflatten(classes, 2, (-1, per_cell))[:, :, cells].flatten(2, 3)
        for norm in self.norms:  # Small batches differ a lot, so average over many of them.
            norm.momentum = max(3 / (index + 3), 0.005 + 0.03 * (1 - share))
        self.network.train()
        with mixed_precision():
            logits = self.network(pictures.contiguous(memory_format=torch.channels_last), cells)
        stack, cover = logits.split(head_sizes(self.scheme), dim=1)
        loss = segmentation_loss(cover, classes[:, 1], slice(1, 1 + len(self.scheme.regions)))
        if self.scheme.layers:
            loss = loss * self.settings.region_weight
            loss = loss + segmentation_loss(stack, classes[:, 0], slice(1, -1))
        schedule(self.optimisers.values(), index, share, self.settings.fall)
        descend(loss, [*self.optimisers.values()])
        self.steps = index + 1
        return {"loss": loss.item()}

    @torch.inference_mode()
    def run(self, band: Floats) -> Floats:
        """The network as it stands."""
        return np.ascontiguousarray(self.network.eval()(torch.as_tensor(band)).numpy(force=True))

    def review(self, share: float) -> Mapping[str, float]:
        """Scores on the validation scans, the last of them with the final weights."""
        if share >= 1 and self.settings.retreat:
            start = self.others["start"].state_dict()
            for name, tensor in self.network.state_dict().items():
                if tensor.is_floating_point():
                    tensor.lerp_(start[name], self.settings.retreat_after(self.steps))
        return self.validate(
            lambda image: segment_bscan(image, self.run, self.scheme, self.geometry), share
        )


def _fit_to_learn_from(pictures: Sequence[Bytes], split: Split) -> list[Bytes]:
    """A model's labels are no good on scans of another size than its own."""
    low, high = usable_rows([len(scan.image) for scan in split.everything.scans])
    kept = [
        picture for picture in split.without_validation(pictures) if low <= len(picture) <= high
    ]
    log.info("Learning from %d of %d unlabelled B-scans too.", len(kept), len(pictures))
    return kept


def train(split: Split, plan: Plan, run: Run, settings: BandSettings | None = None) -> Trained:
    """The last weights are kept: validation reports, and chooses nothing."""
    scheme = split.training.scheme
    settings = settings or BandSettings.of(split.everything, plan)
    geometry, height = fit_geometry(split.training, settings)
    width = int(np.median([scan.image.shape[1] for scan in split.training.scans]))
    crop = max(min(settings.crop, width) // settings.block[1], 1) * settings.block[1]
    shape = (settings.batch, height, crop)
    steps = max(POOL * REUSE * width // (crop * settings.batch), 1)

    generator = fitted(split, plan, run.part("Fitting", 0, GENERATOR_SHARE))

    def crops_of(data: DataSet) -> Crops:
        synthesiser, chances = generator.on(data), base_chances(data)

        def draw(rng: np.random.Generator) -> LabelledScan:
            scan = teacher.lesson(rng) if teacher else None
            scan = scan or synthesiser.sample(rng.choice(len(chances), p=chances), rng)
            return zoomed(scan, geometry.zoom)

        return Crops(draw, scheme, geometry, shape, steps, plan.seed)

    def batch(step: int, share: float) -> tuple[Floats, Bytes]:
        if teacher and step % steps == 0:  # Between pools only, so that a resumed run repeats.
            teacher.follow(task.network, share)
        return crops[split.at(share)].batch(step)

    crops = {data: crops_of(data) for data in {split.at(0), split.at(1)}}
    task = BandTask(
        scheme, geometry, settings, batch, lambda f, share: validate(f, split, share), plan.seed
    )
    if plan.pretrained and isinstance(task.network, BandNet):
        start_from_builtin(task.network, split.training)
    if settings.retreat:
        task.others["start"] = copy.deepcopy(task.network)
    pictures = _fit_to_learn_from(plan.unlabelled, split) if plan.semi_supervised else []
    teacher = Teacher(task.network, pictures, scheme, geometry) if pictures else None
    if teacher:
        task.others["teacher"] = teacher
    end = fit(task, run)
    scores = next((point for point in reversed(end.history) if "dice" in point), None)
    example = (1, 1, *geometry.block)
    return Trained(task.network, example, scheme, geometry, asdict(settings), end, scores)
