"""How well two sets of measurements of the same scans agree."""

import numpy as np

from octavo.core.arrays import Array, Floats


def agreement(first: Floats, second: Floats) -> dict[str, float]:
    """Bland and Altman's bias and 95 % limits of second minus first, and ICC(2,1).

    That is Shrout and Fleiss's form for absolute agreement, so a bias lowers it.
    """
    pairs = np.column_stack([first, second])
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    count, blank = len(pairs), dict.fromkeys(("bias", "lower_limit", "upper_limit", "icc"), np.nan)
    if count < 3:
        return {"n": count, **blank}
    differences = pairs[:, 1] - pairs[:, 0]
    bias, spread = float(differences.mean()), float(differences.std(ddof=1))
    # The mean squares of the two-way analysis of variance, which are short for two raters.
    scans, raters, error = 2 * pairs.mean(axis=1).var(ddof=1), count * bias**2 / 2, spread**2 / 2
    total = scans + error + 2 * (raters - error) / count
    return {
        "n": count,
        "bias": bias,
        "lower_limit": bias - 1.96 * spread,
        "upper_limit": bias + 1.96 * spread,
        "icc": float((scans - error) / total) if total > 0 else np.nan,
    }


def kappa(ratings: Array) -> float:
    """Of yes-or-no ratings (raters, items): Cohen's for two raters, and Conger's form for more."""
    if len(ratings) < 2 or not ratings.shape[1]:
        return np.nan
    first, second = np.triu_indices(len(ratings), 1)
    yes = ratings.mean(axis=1)
    seen = (ratings[first] == ratings[second]).mean()
    chance = (yes[first] * yes[second] + (1 - yes[first]) * (1 - yes[second])).mean()
    return float((seen - chance) / (1 - chance)) if chance < 1 else np.nan
