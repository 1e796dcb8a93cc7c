"""The synthesiser of whole scans that a recipe learns from."""

from octavo.engine.loop import Run
from octavo.recipes.plan import Plan
from octavo.recipes.validation import Split
from octavo.synthesis.learned.generator import ScanGenerator, fit_generator

GENERATOR_SHARE = 0.5  # Of a run's time or steps, where the synthesiser has anything to learn.


def fitted(split: Split, plan: Plan, run: Run) -> ScanGenerator:
    """Fitted on the training scans alone, so that validation scans stay unseen."""
    if isinstance(plan.generator, ScanGenerator):
        return plan.generator
    pictures = split.without_validation(plan.unlabelled)
    return fit_generator(plan.synthesis, split.training, plan.settings.generator, run, pictures)
