"""Segment retinal OCT scans from very few labels.

>>> result = octavo.segment("scan.png")
>>> model = octavo.train("my-labels/", minutes=5)
>>> result = octavo.segment("scan.png", model)
"""

from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = [
    "Cases",
    "Comparison",
    "Facts",
    "Model",
    "OctavoError",
    "Protocol",
    "Result",
    "Scan",
    "Settings",
    "Wanted",
    "analyse",
    "blind",
    "change_table",
    "convert",
    "demo",
    "evaluate",
    "fid",
    "fit_synthesiser",
    "inspect",
    "load_synthesiser",
    "measurement_table",
    "measurements",
    "pretrain",
    "ratings",
    "read",
    "read_all",
    "read_dataset",
    "real_patches",
    "retrain",
    "review",
    "segment",
    "segment_files",
    "simulate_dataset",
    "study",
    "suggest",
    "synthesise",
    "train",
    "write_report",
]

if TYPE_CHECKING:
    from octavo.api import (
        Cases,
        Comparison,
        Facts,
        Model,
        OctavoError,
        Protocol,
        Result,
        Scan,
        Settings,
        Wanted,
        analyse,
        blind,
        change_table,
        convert,
        demo,
        evaluate,
        fid,
        fit_synthesiser,
        inspect,
        load_synthesiser,
        measurement_table,
        measurements,
        pretrain,
        ratings,
        read,
        read_all,
        read_dataset,
        real_patches,
        retrain,
        review,
        segment,
        segment_files,
        simulate_dataset,
        study,
        suggest,
        synthesise,
        train,
        write_report,
    )


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `octavo --help` starts at once.
    if name not in __all__:
        raise AttributeError(f"module 'octavo' has no attribute {name!r}")
    from octavo import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
