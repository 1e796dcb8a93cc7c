"""The one training loop: budget, schedule, reviews, checkpoints and signals."""

import logging
import math
import shutil
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from octavo.core.errors import OctavoError, Stopped
from octavo.core.work import Progress, silent
from octavo.engine import devices, processes
from octavo.engine.checkpoint import Checkpoint, Part, Position
from octavo.io.models import CHECKPOINTS, PROGRESS

log = logging.getLogger(__name__)

REVIEWS = 10
CHECKPOINT_SECONDS = 60
ASLEEP_SECONDS = 120  # A step that seems this long was cut by a laptop's sleep.
MAX_LOSS = 1e8


class Task(Protocol):
    """What is trained. A step may depend only on `parts` and its arguments, so runs can resume."""

    @property
    def parts(self) -> Mapping[str, Part]:
        """The networks and optimisers that hold all state."""

    def step(self, index: int, share: float) -> Mapping[str, float]:
        """One update, `share` of the way through the run. Gives its losses."""

    def review(self, share: float) -> Mapping[str, float]:
        """Scores for the learning curve. Called after every tenth of the run."""


@dataclass(frozen=True)
class Run:
    """A number of steps, or else the seconds that everything since `started` may take."""

    steps: int | None = None
    seconds: float = 0.0
    started: float = field(default_factory=time.monotonic)
    seed: int = 0
    folder: Path | None = None
    """Where checkpoints and contact sheets go."""
    fingerprint: str = ""
    """Of the data and settings. Only a run with the same one may resume from a checkpoint."""
    progress: Progress = silent
    stage: str = "Training"
    device: str = "cpu"

    def stages(self, names: Sequence[str]) -> list[Run]:
        """Runs one after the other, which share the time equally or take the steps each."""
        return [
            replace(self, seconds=self.seconds * place / len(names), stage=name)
            for place, name in enumerate(names, 1)
        ]

    def part(self, stage: str, start: float, end: float) -> Run:
        """The stage that takes this stretch of the run's time or steps."""
        steps = self.steps and max(round(self.steps * (end - start)), 1)
        return replace(self, steps=steps, seconds=self.seconds * end, stage=stage)

    def sheets(self, name: str = "gan") -> Path | None:
        """A folder for pictures of the run's progress."""
        return self.folder / PROGRESS / name if self.folder and processes.leads() else None

    def abandon(self) -> None:
        """Drop the checkpoints of a failed run, so that the next one starts anew."""
        if self.folder:
            shutil.rmtree(self.folder / CHECKPOINTS, ignore_errors=True)

    def checkpoint(self) -> Checkpoint | None:
        """This stage's checkpoint."""
        name = f"{self.stage.split()[0].lower()}.safetensors"
        return (
            Checkpoint(self.folder / CHECKPOINTS / name, self.fingerprint) if self.folder else None
        )


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch without disturbing the caller's random numbers."""
    device = torch.get_default_device()
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus, device_type=device.type):
        torch.manual_seed(seed)
        yield


def fit(task: Task, run: Run) -> Position:
    """Train until the budget is spent. Ctrl-C and SIGTERM leave a checkpoint to resume from."""
    with devices.placed(task.parts.values(), run.device):
        return _fit(task, run)


def _fit(task: Task, run: Run) -> Position:
    checkpoint = run.checkpoint()
    at = checkpoint.load(task.parts) if checkpoint else Position()
    if sum(processes.largest(at.step, -at.step)):
        raise OctavoError(f"{run.folder}: differs between the machines; give one that they share")
    processes.follow_the_lead(task.parts.values())
    resumed = at.share
    began = saved = last = time.monotonic()
    seconds = max(run.started + run.seconds * (1 - resumed) - began, 0)
    review_seconds, pace = 0.0, math.inf
    losses: dict[str, list[float]] = defaultdict(list)

    with _deferred_signals() as signals, seeded(run.seed):
        length = f"{run.steps - at.step} steps" if run.steps else f"{seconds:.0f} s"
        log.info("%s for %s%s.", run.stage, length, f", on {run.device}" * (run.device != "cpu"))
        while at.share < 1:
            seeds = np.random.SeedSequence([processes.own(run.seed), at.step])
            torch.manual_seed(int(seeds.generate_state(1)[0]))
            for name, loss in task.step(at.step, at.share).items():
                if not abs(loss) < MAX_LOSS:
                    run.abandon()
                    raise OctavoError(
                        f"{run.stage.lower()} diverged at step {at.step} ({name} is {loss:g}); "
                        "try another seed or a lower learning rate"
                    )
                losses[name].append(loss)
            at.step += 1
            now, before = time.monotonic(), at.share
            if now - last > max(ASLEEP_SECONDS, 20 * pace):  # On Windows, the clock runs on.
                began += now - last
            pace, last = now - last, now
            if run.steps:
                at.share = at.step / run.steps
            else:
                spent = (now - began) / max(seconds - review_seconds, 1e-9)
                at.share = min(max(resumed + (1 - resumed) * spent, before), 1)
            at.share = processes.largest(at.share)[0]

            if int(at.share * REVIEWS) > int(before * REVIEWS):
                processes.follow_the_lead(task.parts.values())
                means = {name: float(np.mean(values)) for name, values in losses.items()}
                at.history.append({"step": at.step, **means, **task.review(at.share)})
                losses.clear()
                review_seconds = time.monotonic() - now  # One more follows the last step.
                last = time.monotonic()
            run.progress(run.stage, at.share)
            stop = processes.largest(len(signals))[0]
            due = stop or at.share >= 1 or now - saved > CHECKPOINT_SECONDS
            if checkpoint and due and processes.leads():
                checkpoint.save(task.parts, at)
                saved = now
            if stop:
                break
        # After the checkpoint, since a launcher kills the rest once one process has ended.
        if stop := processes.largest(signals[0] if signals else 0)[0]:
            remedy = "; run the same command again to resume" if checkpoint else ""
            raise Stopped(f"Stopped at step {at.step}{remedy}", int(stop))
    return at


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM instead of acting on them, so that no step is cut in half."""
    received: list[int] = []
    main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
    handlers = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
