"""Telling a GAN that works from one that diverged, collapsed, ignores its classes or copies."""

from dataclasses import dataclass

import numpy as np

from octavo.core.arrays import Array, Bytes, Floats
from octavo.core.patches import PatchSet

MIN_VARIETY = 0.15
MAX_DISTANCE = 1.5
MIN_CLASS_FIT = 0.3


@dataclass(frozen=True)
class Health:
    """Synthetic patches against real ones, on 4 x 4 block means, so that speckle hides nothing."""

    variety: float
    """Their spread as a share of the real spread, in the poorest fifth of the classes."""
    distance: float
    """From the real class means to theirs, in units of the spread of all real patches."""
    class_fit: float | None
    """The share of the differences between real class means that theirs explain."""

    @classmethod
    def of(cls, real: tuple[Bytes, Array], made: tuple[Bytes, Array]) -> Health:
        """Compare two batches of patches and classes."""
        shared = np.intersect1d(real[1], made[1])
        means, spreads = [], []
        for patches, classes in (real, made):
            groups = [_blocks(patches[classes == k]) for k in shared]
            means.append(np.array([group.mean(axis=0) for group in groups]))
            spreads.append(np.array([_spread(group) for group in groups]))
        ours, theirs = (mean - mean.mean(axis=0) for mean in means)
        missed = np.square(ours - theirs).sum() / max(np.square(ours).sum(), 1e-9)
        error = np.square(means[0] - means[1]).mean() ** 0.5
        return cls(
            float(np.quantile((spreads[1] + 1e-3) / (spreads[0] + 1e-3), 0.2, method="lower")),
            float(error / max(float(_blocks(real[0]).var(axis=0).mean()) ** 0.5, 1e-9)),
            float(1 - missed) if len(shared) > 1 else None,
        )

    def fault(self) -> str | None:
        """Why these samples would do harm, if they would."""
        if not self.distance <= MAX_DISTANCE:
            return (
                f"the GAN diverged: its patches lie {self.distance:.1f} deviations from real ones"
            )
        if self.variety < MIN_VARIETY:
            return f"the GAN collapsed: its patches have {self.variety:.0%} of the real variety"
        if self.class_fit is not None and self.class_fit < MIN_CLASS_FIT:
            return "the GAN has not converged: it confuses its classes"
        return None


def _spread(blocks: Floats) -> float:
    """A typical patch's distance from the median one: a few odd patches change nothing."""
    return float(np.median(np.abs(blocks - np.median(blocks, axis=0)).mean(axis=1)))


def _blocks(patches: Bytes) -> Floats:
    blocks: Floats = patches.reshape(-1, 8, 4, 8, 4).mean(axis=(2, 4)).reshape(-1, 64)
    return blocks


def nearest(queries: Bytes, among: PatchSet) -> tuple[Floats, Bytes]:
    """For each query, the RMS grey difference to its nearest patch or mirror image, and that."""
    both = np.concatenate([queries, queries[..., ::-1]]).reshape(2 * len(queries), -1)
    ours = both.astype(np.float32) - 128
    best, found = np.full(len(ours), np.inf), np.zeros(len(ours), np.intp)
    for start in range(0, len(among), 8192):
        patches = among.take(np.arange(start, min(start + 8192, len(among))))[0]
        theirs = patches.reshape(len(patches), -1).astype(np.float32) - 128
        distance = np.square(theirs).sum(axis=1) - 2 * ours @ theirs.T
        closer = distance.min(axis=1) < best
        best[closer], found[closer] = (
            distance.min(axis=1)[closer],
            start + distance.argmin(1)[closer],
        )
    best = (best + np.square(ours).sum(axis=1)).reshape(2, -1)
    side, query = best.argmin(axis=0), np.arange(len(queries))
    patches = among.take(found.reshape(2, -1)[side, query])[0]
    patches[side == 1] = patches[side == 1, :, ::-1]
    return np.sqrt(best[side, query].clip(0) / ours.shape[1]), patches
