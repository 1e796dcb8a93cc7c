"""The public calls, which join the parts below. Each command is one of them."""

from octavo.api.cases import Cases
from octavo.api.comparing import Comparison, change_table
from octavo.api.converting import convert
from octavo.api.demonstrating import demo
from octavo.api.evaluating import evaluate
from octavo.api.generating import simulate_dataset, synthesise
from octavo.api.measuring import measurement_table, measurements
from octavo.api.patches import analyse, fid, real_patches
from octavo.api.pretraining import pretrain
from octavo.api.reading import inspect, read, read_all, read_dataset
from octavo.api.reporting import write_report
from octavo.api.reviewing import blind, ratings, retrain, review, suggest
from octavo.api.segmenting import Result, segment, segment_files
from octavo.api.studying import study
from octavo.api.synthesisers import fit_synthesiser, load_synthesiser
from octavo.api.training import train
from octavo.core.errors import OctavoError
from octavo.core.facts import Facts
from octavo.core.scan import Scan
from octavo.inference.model import Model
from octavo.measure.quantities import Wanted
from octavo.recipes.settings import Settings
from octavo.simulate import Protocol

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
