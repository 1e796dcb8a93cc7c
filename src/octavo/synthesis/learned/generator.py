"""A fitted synthesiser of whole scans: fitting, sampling, saving and loading."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from octavo import synthesis
from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.labels import LabelScheme
from octavo.core.scan import DataSet, LabelledScan, aliases
from octavo.core.work import in_threads
from octavo.engine.checkpoint import to_bytes
from octavo.engine.loop import Run, fit, seeded
from octavo.io.files import PathLike
from octavo.io.generators import read_generator, write_generator
from octavo.synthesis.base import Synthesiser
from octavo.synthesis.dataset import ScanDataset
from octavo.synthesis.learned.bases import Base, Framing, supplied_layers, with_anatomy
from octavo.synthesis.learned.cgan import Cgan
from octavo.synthesis.learned.dagan import Dagan
from octavo.synthesis.learned.geogan import GeoGan, LiteralGeoGan
from octavo.synthesis.learned.health import Health
from octavo.synthesis.learned.method import Method
from octavo.synthesis.learned.registration import Registration
from octavo.synthesis.learned.settings import GeneratorSettings

log = logging.getLogger(__name__)

METHODS: dict[str, type[Method]] = {
    "geogan": GeoGan,
    "geogan-literal": LiteralGeoGan,
    "dagan": Dagan,
    "cgan": Cgan,
    "registration": Registration,
}
CHECKED = 12
TRIAL_STEPS = 100  # No generator is sound this early; such a run only shows that the options work.


@dataclass(frozen=True, eq=False)
class ScanGenerator:
    """Makes labelled scans from its base scans, which it keeps."""

    method: str
    scheme: LabelScheme = field(repr=False)
    bases: Sequence[Base] = field(repr=False)
    settings: GeneratorSettings = field(default_factory=GeneratorSettings, repr=False)
    framing: Framing | None = field(default=None, repr=False)
    """None for a method that learns nothing."""
    weights: dict[str, Tensor] = field(default_factory=dict, repr=False)
    record: dict[str, Any] = field(default_factory=dict, repr=False)
    """What it was fitted on, its learning curve and its health."""

    def __getstate__(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    @cached_property
    def engine(self) -> Method | Synthesiser:
        """What does the work."""
        if self.framing is None:
            scans = tuple(base.scan for base in self.bases)
            return synthesis.SYNTHESISERS[self.method](DataSet(scans, self.scheme))
        with seeded(0):
            method = METHODS[self.method](self.bases, self.scheme, self.framing, self.settings)
        method.network.load_state_dict(self.weights)
        method.network.eval()
        return method

    @torch.no_grad()
    def sample(self, base: int, rng: np.random.Generator) -> LabelledScan:
        """A new scan from base scan number `base`. Safe to call from several threads."""
        if not isinstance(self.engine, Method):
            return self.engine.sample(base, rng)
        source = torch.Generator().manual_seed(int(rng.integers(2**62)))
        return self.engine.sample(self.bases[base], source)

    def dataset(self, n: int, seed: int = 0, size: tuple[int, int] | None = None) -> ScanDataset:
        """`n` samples as a PyTorch data set, of one `size`: by default, that of most bases."""
        usual = Counter(base.anatomy.shape for base in self.bases).most_common(1)[0][0]
        return ScanDataset(self, len(self.bases), n, seed, size or usual)

    def on(self, data: DataSet) -> ScanGenerator:
        """The same generator, with these base scans."""
        if data.scheme.labels != self.scheme.labels:
            raise OctavoError(
                "these scans have other labels than the generator's; label them alike"
            )
        if [base.scan for base in self.bases] == list(data.scans):
            return self
        return replace(self, bases=with_anatomy(data) if self.framing else _as_they_are(data))

    def save(self, folder: PathLike, with_scans: bool = True) -> None:
        """Write into a new or empty folder, with its real base scans under digests for names."""
        alias = aliases(base.scan.patient for base in self.bases)
        tensors, scans = {f"network/{k}": v for k, v in self.weights.items()}, []
        for place, base in enumerate(self.bases if with_scans else ()):
            scan = base.scan
            tensors[f"base/{place}"] = torch.from_numpy(
                np.stack([scan.image, scan.mask, base.anatomy])
            )
            scans.append([alias.get(scan.patient), scan.diseased, scan.bases, base.trusted])
        config = {
            "method": self.method,
            "scheme": self.scheme.to_json(),
            "settings": asdict(self.settings),
            "framing": self.framing and asdict(self.framing),
            "bases": scans,
            "record": self.record,
        }
        write_generator(Path(folder), config, to_bytes(tensors))

    @classmethod
    def load(cls, folder: PathLike) -> ScanGenerator:
        """Open a saved generator, or the one that `octavo synthesise` left in its output."""

        def tuples(table: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in table.items()}

        config, content = read_generator(Path(folder))
        try:
            tensors, bases = safetensors.torch.load(content), []
            for place, (patient, diseased, origins, trusted) in enumerate(config["bases"]):
                image, mask, anatomy = tensors.pop(f"base/{place}").numpy()
                scan = LabelledScan("", image, mask, patient, bases=(*origins,), diseased=diseased)
                bases.append(Base(replace(scan, name=scan.digest()), anatomy, trusted))
            return cls(
                config["method"],
                LabelScheme.from_json(config["scheme"]),
                bases,
                GeneratorSettings(**tuples({"shape_every": 1} | config["settings"])),
                config["framing"] and Framing(**tuples(config["framing"])),
                {name.partition("/")[2]: tensor for name, tensor in tensors.items()},
                config["record"],
            )
        except (KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
            raise OctavoError(f"{folder}: damaged ({error}); copy the generator again") from error


def _as_they_are(data: DataSet) -> list[Base]:
    return [Base(scan, scan.mask) for scan in data.scans]


def fit_generator(
    name: str,
    data: DataSet,
    settings: GeneratorSettings,
    run: Run,
    unlabelled: Sequence[Bytes] = (),
    samples: int = 0,
) -> ScanGenerator:
    """Train and check a generator, leaving enough of the run's time to draw `samples` from it."""
    record = {"data": data.digest(), "scans": [scan.digest() for scan in data.scans]}
    if name not in METHODS:
        return ScanGenerator(name, data.scheme, _as_they_are(data), record=record)
    if len(data.scans) + len(unlabelled) * (name == "registration") < 2 and name != "cgan":
        raise OctavoError(
            f"{name} learns how scans differ, and there is only one; label more, or use classical"
        )
    bases = with_anatomy(data)
    framing = Framing.of(bases, settings.frame, len(data.scheme.labels) - 1 + supplied_layers(data))
    with seeded(run.seed):
        method = METHODS[name](bases, data.scheme, framing, settings)

    def current() -> ScanGenerator:
        weights = method.network.state_dict()
        return ScanGenerator(name, data.scheme, bases, settings, framing, weights, record)

    if not run.steps:
        run = replace(run, seconds=run.seconds - _seconds_each(current()) * (samples + 2 * CHECKED))
        if run.seconds <= 0:
            raise OctavoError(f"{samples} samples would take all the minutes; allow more of them")
    method.prepare(run, unlabelled)
    end = fit(method, replace(run, stage="Fitting the generator"))
    generator = current()
    health = _health(generator, run.seed)
    if fault := health.fault():
        if end.step >= TRIAL_STEPS:
            run.abandon()
            raise OctavoError(f"{fault}; train it longer, lower generator.lr or change the seed")
        log.warning(
            "%d steps make a trial only, and its scans are unfit for use: %s", end.step, fault
        )
    learned = {"seed": run.seed, "steps": end.step, "history": end.history}
    return replace(generator, record={**record, **learned, "health": asdict(health)})


def _seconds_each(generator: ScanGenerator) -> float:
    """To draw a sample; half as much again is allowed for writing it."""
    generator.sample(0, np.random.default_rng(0))
    start = time.monotonic()
    list(in_threads(lambda i: generator.sample(0, np.random.default_rng(i)), range(6)))
    return (time.monotonic() - start) / 6 * 1.5


def _health(generator: ScanGenerator, seed: int) -> Health:
    bases, scheme = generator.bases, generator.scheme
    # A dry scan can't show that lesions have been lost.
    telling = [i for i, base in enumerate(bases) if base.scan.lesions(scheme).any()]
    telling = telling or list(range(len(bases)))

    def triple(turn: int) -> tuple[LabelledScan, LabelledScan, LabelledScan]:
        index, rng = telling[turn * len(telling) // CHECKED], np.random.default_rng([seed, turn])
        return bases[index].scan, generator.sample(index, rng), generator.sample(index, rng)

    return Health.of(list(in_threads(triple, range(CHECKED))), scheme)
