"""The Fréchet Inception distance over a GAN's training."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from octavo.core.arrays import Bytes, Floats
from octavo.core.errors import OctavoError
from octavo.core.work import Progress
from octavo.draw import plots
from octavo.io.files import json_bytes
from octavo.measure.frechet import frechet_distance
from octavo.synthesis.patches.generator import PatchGenerator

WEIGHTS = "inception_v3.tv_in1k"

type Features = Callable[[Bytes], Floats]


def inception() -> Features:
    """Inception v3's 2,048 pooled features, with torchvision's ImageNet weights."""
    timm = importlib.import_module("timm")
    try:
        network = timm.create_model(WEIGHTS, pretrained=True, num_classes=0).eval()
    except Exception as error:  # The hub's client raises many types.
        raise OctavoError(
            f"timm/{WEIGHTS} can't be fetched from huggingface.co ({type(error).__name__}); "
            "check the connection"
        ) from error
    mean, spread = (torch.tensor(network.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))

    @torch.no_grad()
    def features(patches: Bytes) -> Floats:
        batches = torch.split(torch.from_numpy(patches)[:, None] / 255, 8)
        pictures = (functional.interpolate(batch, (299, 299), mode="bilinear") for batch in batches)
        return torch.cat([network((picture - mean) / spread) for picture in pictures]).numpy()

    return features


def over_training(
    generator: PatchGenerator, real: Bytes, features: Features, progress: Progress
) -> list[float]:
    """The distance from real patches to as many samples, at each of a generator's milestones."""
    target, count, distances = features(real), len(generator.milestones), []
    for index in range(count):
        made = generator.at_milestone(index).sample(len(real))[0]
        distances.append(frechet_distance(target, features(made)))
        progress("Measuring", (index + 1) / count)
    return distances


def report(
    generator: PatchGenerator, distances: list[float], n: int
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The figures, and the files that show them."""
    shares = [(i + 1) / len(distances) for i in range(len(distances))]
    figures = {"weights": f"timm/{WEIGHTS}", "patches": n, "share": shares, "fid": distances}
    curve = plots.curves({generator.method: (shares, distances)}, "Share of training", "FID")
    return figures, {"fid.json": json_bytes(figures), "fid.png": plots.png(curve)}
