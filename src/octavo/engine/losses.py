"""Losses for segmentation."""

import torch
from torch import Tensor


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
