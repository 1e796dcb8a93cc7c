"""The commands that make scans and models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import octavo
from octavo.cli.groups import Reading
from octavo.cli.options import (
    Boundaries,
    Changes,
    Count,
    Data,
    Device,
    Minutes,
    Out,
    Overwrite,
    Preset,
    Seed,
    Steps,
    Synthesis,
    settings_of,
    words,
)
from octavo.cli.terminal import (
    print_summary,
    progress_bars,
    results,
)


def simulate(
    out: Out,
    n: Count,
    seed: Seed = 0,
    diseased: Annotated[float, Option(help="The share of eyes that are ill.")] = 0.5,
    disease: Annotated[
        list[str] | None,
        Option(help="irf, srf, ped, drusen, atrophy, scar, erm, hole or foci; by default, a mix."),
    ] = None,
    pattern: Annotated[str, Option(help="macula, disc or circle.")] = "macula",
    scanner: Annotated[str, Option(help="averaged, speckled, single, swept or any.")] = "any",
    bscans: Annotated[int, Option(help="More than one makes each scan a volume.")] = 1,
    rows: int = 448,
    columns: int = 512,
    axial_um: float = 3.9,
    lateral_um: float = 11.7,
    slice_um: float = 120.0,
) -> None:
    """Write a labelled data set of simulated scans."""
    kinds: Any = pattern.casefold(), scanner.casefold()
    sizes = rows, columns, axial_um, lateral_um, bscans, slice_um
    protocol = octavo.Protocol(kinds[0], kinds[1], *sizes)
    with progress_bars() as progress:
        octavo.simulate_dataset(
            out,
            n,
            seed=seed,
            diseased=diseased,
            diseases=words(disease or []),
            protocol=protocol,
            progress=progress,
        )
    results.print(f"Wrote {n} scan(s) to {out}")


def synthesise(
    data: Data,
    out: Out,
    n: Count,
    reading: Reading,
    synthesis: Synthesis = "default",
    unlabelled: Annotated[
        Path | None, Option(help="Scans without masks, for registration.")
    ] = None,
    preset: Preset = "default",
    changes: Changes = None,
    boundaries: Boundaries = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Make new labelled scans, or patches, from a data set's."""
    octavo.join_processes(device)
    with progress_bars() as progress:
        octavo.synthesise(
            data,
            out,
            n,
            synthesis=synthesis,
            minutes=minutes,
            steps=steps,
            unlabelled=unlabelled,
            settings=settings_of(preset, changes, boundaries),
            seed=seed,
            **reading.arguments(),
            device=device,
            progress=progress,
        )
    results.print(f"Wrote {n} sample(s) and a contact sheet to {out}")


def train(
    data: Data,
    out: Out,
    reading: Reading,
    minutes: Minutes = None,
    steps: Steps = None,
    recipe: Annotated[
        str,
        Option(
            help="band (the default), unet, dense-unet, patch-cifar, patch-residual or "
            "patch-residual-dropout."
        ),
    ] = "default",
    unlabelled: Annotated[
        Path | None, Option(help="Scans without masks, to learn from as well.")
    ] = None,
    synthesis: Synthesis = "default",
    preset: Preset = "default",
    changes: Changes = None,
    boundaries: Boundaries = None,
    seed: Seed = 0,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Don't start from the built-in model.")
    ] = False,
    overwrite: Overwrite = False,
    device: Device = "auto",
) -> None:
    """Train a model. After Ctrl-C, the same command resumes."""
    octavo.join_processes(device)
    with progress_bars() as progress:
        model = octavo.train(
            data,
            out,
            minutes=minutes,
            steps=steps,
            recipe=recipe,
            unlabelled=unlabelled,
            settings=settings_of(preset, changes, boundaries),
            synthesis=synthesis,
            seed=seed,
            **reading.arguments(),
            from_scratch=from_scratch,
            overwrite=overwrite,
            device=device,
            progress=progress,
        )
    results.print(f"Wrote model {model.hash} to {out} after {model.training['steps']} steps.")
    if scores := model.training["validation"]["scores"]:
        names = {"dice": "Dice", "mae": "boundary error (px)", "accuracy": "patch accuracy"}
        shown = ", ".join(
            f"{name} {scores[key]:.3f}" for key, name in names.items() if key in scores
        )
        results.print(f"Validation at step {scores['step']}: {shown}.")


def pretrain(
    out: Out,
    unlabelled: Annotated[Path | None, Option(help="Real scans, for self-training.")] = None,
    patient_pattern: Annotated[
        str | None, Option(help="Finds a file name's patient, to keep a fifth of them aside.")
    ] = None,
    after: Annotated[
        list[Path] | None,
        Option(help="An earlier round's model to train on; several are averaged."),
    ] = None,
    steady: Annotated[
        bool, Option("--steady", help="Only teach that model to read coarse scans as sharp ones.")
    ] = False,
    minutes: Annotated[float | None, Option(help="Time for the whole command.")] = None,
    steps: Annotated[int | None, Option(help="Steps instead (18,000).")] = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Rebuild the built-in model, with no labels. After Ctrl-C, the same command resumes."""
    octavo.join_processes(device)
    with progress_bars() as progress:
        model = octavo.pretrain(
            out,
            unlabelled=unlabelled,
            patient_pattern=patient_pattern,
            after=after,
            steady=steady,
            minutes=minutes,
            steps=steps,
            seed=seed,
            device=device,
            progress=progress,
        )
    results.print(f"Wrote model {model.hash} to {out} after {model.training['steps']} steps.")


def demo(
    out: Annotated[Path | None, Option("-o", "--out", help="A new folder (octavo-demo).")] = None,
    minutes: Annotated[float, Option(help="Time for training.")] = 0.5,
) -> None:
    """Simulate, segment, train, evaluate and draw, with nothing to download."""

    def show(title: str, scores: dict[str, Any]) -> None:
        results.print(f"\n{title}, on simulated scans. Look at {scores['picture']}")
        print_summary(scores)

    with progress_bars() as progress:
        octavo.demo(out, minutes=minutes, show=show, progress=progress)
