"""Training steps a second: as shipped, and in plain eager float32 with every optimisation off.

python benchmarks/steps.py DATA [--device cuda] [--rounds 4]

DATA is a data set with layers. Plain means no bfloat16, channels-first weights and activations,
unfused optimisers and normalisations, and StyleGAN2's penalties and GeoGAN's shape loss at every
step. A GPU is also timed beside the CPU. They take turns, and each one's best round counts.
"""

import argparse
import json
import time
from contextlib import ExitStack
from unittest import mock

import torch

import octavo
from octavo.core.patches import class_names
from octavo.engine import devices, optimise
from octavo.networks import blocks
from octavo.synthesis.learned.bases import Framing, with_anatomy
from octavo.synthesis.learned.geogan import GeoGan
from octavo.synthesis.patches.gan import GanTask


def stylegan2(data, changes=()):
    """On the top and the bottom boundary."""
    last = len(data.scheme.boundaries) - 1
    settings = octavo.Settings.of("default", [f"patches.boundaries=0,{last}", *changes])
    patches = octavo.real_patches(data, settings)
    return GanTask("stylegan2", patches, class_names(["top", "bottom"]), settings.gan, 0)


def geogan(data, changes=()):
    """With its shape network frozen, as after the first stage."""
    bases, settings = with_anatomy(data), octavo.Settings.of("default", changes).generator
    framing = Framing.of(bases, settings.frame, len(data.scheme.labels) - 1)
    method = GeoGan(bases, data.scheme, framing, settings)
    method.shapes.requires_grad_(False)
    return method


def rate(task, device, plain):
    """In a round of 16 steps, so that lazy penalties count in proportion."""
    with ExitStack() as stack:
        if plain:
            stack.enter_context(mock.patch.object(optimise, "_native_bfloat16", return_value=False))
            stack.enter_context(mock.patch.object(torch, "channels_last", torch.contiguous_format))
            stack.enter_context(
                mock.patch(f"{GeoGan.__module__}.packed", lambda *x: torch.cat(x, 1))
            )
            unfolded = torch.nn.Sequential.forward
            stack.enter_context(mock.patch.object(blocks.Block, "forward", unfolded))
            for part in task.parts.values():
                if isinstance(part, torch.nn.Module):
                    part.to(memory_format=torch.contiguous_format)
                for group in getattr(part, "param_groups", ()):
                    group.update(fused=False, foreach=False)
        stack.enter_context(devices.placed(task.parts.values(), device))
        start = time.perf_counter()
        for step in range(16):
            task.step(step, 0.1)
        return round(16 / (time.perf_counter() - start), 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    try:
        device = devices.choose(options.device)
    except octavo.OctavoError as error:
        parser.exit(0, f"Skipped: {error}\n")
    data = octavo.read_dataset(options.data)
    for name, make, every in (
        ("stylegan2", stylegan2, ["gan.penalty_every=1", "gan.path_length_every=1"]),
        ("geogan", geogan, ["generator.shape_every=1"]),
    ):
        ways = {
            "shipped": (make(data), device, False),
            "plain": (make(data, every), device, True),
            "plain_but_lazy": (make(data), device, True),
        }
        if device != "cpu":
            ways["cpu"] = make(data), "cpu", False
        rounds = [{key: rate(*way) for key, way in ways.items()} for _ in range(options.rounds)]
        rates = {key: max(each[key] for each in rounds) for key in ways}
        print(name, json.dumps({**rates, "ratio": round(rates["shipped"] / rates["plain"], 2)}))
