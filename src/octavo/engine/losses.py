"""Losses for segmentation."""

import torch
from torch import Tensor

from octavo.core.labels import IGNORE


def segmentation_loss(logits: Tensor, target: Tensor, dice_classes: slice) -> Tensor:
    """Cross-entropy plus soft Dice over the batch, which gives thin layers their due weight.

    `logits` is (N, classes, ...) and `target` (N, ...), with IGNORE where the truth is unknown.
    """
    logits = logits.transpose(0, 1).flatten(1).float()
    truth = (target.flatten() == torch.arange(len(logits), dtype=target.dtype)[:, None]).float()
    known = truth.sum(0)
    log_chance = logits.log_softmax(0)
    loss = -(log_chance * truth).sum() / known.sum().clamp(min=1)
    chance, truth = log_chance[dice_classes].exp(), truth[dice_classes]
    if len(truth):
        sizes = truth.sum(1)
        dice = (2 * (chance * truth).sum(1) + 1) / (chance @ known + sizes + 1)
        # The Dice of a label that the batch lacks would teach never to draw a rare one.
        loss = loss + ((1 - dice) * (sizes > 0)).mean()
    return loss


def lesion_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Soft Dice of each region in each crop that holds it, so that small lesions count as much."""
    chance, target = logits.float().softmax(1)[:, 1:].flatten(2), target.flatten(1)[:, None]
    truth = target == torch.arange(1, logits.shape[1], dtype=target.dtype)[:, None]
    sizes, drawn = truth.sum(2), (chance * (target != IGNORE)).sum(2)
    dice = (2 * (chance * truth).sum(2) + 10) / (drawn + sizes + 10)
    return ((1 - dice) * (sizes > 0)).sum() / (sizes > 0).sum().clamp(min=1)
