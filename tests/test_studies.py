import csv
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import TINY, phantom, run, save_set
from scipy import stats

import octavo
from octavo.recipes import training
from octavo.studies import cells, design, folds, tables
from octavo.synthesis.patches.gan import GanTask

QUICK = """
seeds = 2
metrics = ["dice", "hausdorff"]
[fixed]
recipe = "unet"
unet.widths = [4, 4]
unet.batch = 2
[grid]
synthesis = ["none", "affine"]
"""


def save_cohort(folder, columns):
    save_set(folder, [phantom(i, 96, columns, fluid=i % 2) for i in range(30)])
    said = 'patient_pattern = "p(\\\\d+)"\ndevice_pattern = "p(1?)\\\\d_"\ndevice = "other"\n'
    (folder / "dataset.toml").write_text(said + "[spacing]\naxial_um = 4\nlateral_um = 12\n")
    return folder


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return save_cohort(tmp_path_factory.mktemp("cohort"), 64)


@pytest.fixture
def quick(tmp_path):
    (tmp_path / "quick.toml").write_text(QUICK)
    return tmp_path / "quick.toml"


def small_features():
    weights = np.random.default_rng(0).normal(size=(1024, 4))
    return lambda patches: np.tanh(patches.reshape(-1, 1024) / 2550 @ weights)


@pytest.mark.parametrize("name", design.named_studies())
def test_every_named_study_runs(name, cohort, tmp_path, tmp_path_factory, monkeypatch):
    if name == "patch-analysis":  # Compiling UMAP takes far longer than 48 points do without.
        with mock.patch("numba.config.DISABLE_JIT", True):
            pytest.importorskip("umap")
    if name in ("patch-boundaries", "patch-classifiers"):  # Each row classifies every pixel.
        cohort = save_cohort(tmp_path_factory.mktemp("narrow"), 24)
    monkeypatch.setattr("octavo.synthesis.kinship.SCANS", 1)
    monkeypatch.setattr("octavo.recipes.crops.POOL", 4)
    monkeypatch.setattr("octavo.recipes.classifier.POOL", 64)
    monkeypatch.setattr("octavo.synthesis.patches.fitting.CHECKED_PER_CLASS", 8)
    monkeypatch.setattr("octavo.recipes.patch.SYNTHETIC_SCANS", 4)
    monkeypatch.setattr("octavo.synthesis.learned.generator.CHECKED", 4)
    changes = [change for group in TINY.values() for change in group]
    changes += ["seeds=1", "repeats=1", "test_scans=1", "fid_patches=24", "each_subject=false"]
    study = design.read_study(name, changes)
    rows, threads = list(study.rows(["1", "other"])), torch.get_num_threads()
    outcome = octavo.study(
        name, cohort, tmp_path, changes=changes, steps=1, features=small_features
    )
    assert (outcome["failures"], torch.get_num_threads()) == ([], threads)
    assert [line["runs"] for line in outcome["table"]] == ["1 of 1"] * len(rows)
    if name == "patch-losses":  # Twelve rows share four GANs, and those without one share a run.
        kept = ("octavo-generators", "octavo-runs")
        assert [len(list((tmp_path / folder).iterdir())) for folder in kept] == [4, 9]
    assert np.isfinite(outcome["table"][-1][study.protocol.metrics[0]])
    for figure in (study.protocol.metrics[0], *study.protocol.figures):
        assert list(tmp_path.glob(f"{figure}*.png"))


@pytest.mark.parametrize("by", ["none", "volume", "diseased", "device"])
def test_folds_hold_whole_patients_in_the_papers_shares(cohort, by):
    data = octavo.read_dataset(cohort)
    data = replace(
        data, scans=tuple(replace(s, diseased=int(s.patient) % 3 == 0) for s in data.scans)
    )
    for seed in range(10):
        dealt = folds.deal(folds.patients_of(data), data.scheme, (0.6, 0.2, 0.2), by, seed)
        patients = [{scan.patient for group in fold for scan in group} for fold in dealt]
        assert [len(own) for own in patients] == [9, 3, 3]
        assert len(set.union(*patients)) == 15
        if by in ("diseased", "device"):
            rare = (lambda s: s.diseased) if by == "diseased" else (lambda s: s.device == "1")
            assert [sum(rare(group[0]) for group in fold) for fold in dealt] == [3, 1, 1]


def test_scans_are_selected_by_device_and_state(cohort):
    data = octavo.read_dataset(cohort)
    dealt = folds.Folds(*folds.deal(folds.patients_of(data), data.scheme, (3, 1, 1), "device", 0))

    def select(draw=0, **choices):
        return folds.select(data, dealt, design.Choices(**choices), draw, "test", "none")

    chosen = select(device="1", fit_on="normal", train_on="diseased", test_on="diseased")
    for part, expected in (
        (chosen.fitting, ("1", False)),
        (chosen.training, ("1", True)),
        (chosen.scored, ("other", True)),
    ):
        assert {(scan.device, bool((scan.mask == 4).any())) for scan in part.scans} == {expected}
    draws = [{s.patient for s in select(draw, subjects=2).training.scans} for draw in range(4)]
    assert len(set.union(*draws)) == 8
    few = select(scans=6, unlabelled=True)
    assert (sum((s.mask == 4).any() for s in few.training.scans), len(few.unlabelled)) == (3, 12)


def test_no_test_scan_reaches_a_generator_a_network_or_a_stopping_rule(
    cohort, tmp_path, monkeypatch
):
    (tmp_path / "s.toml").write_text(
        '[fixed]\nsynthesis = "registration"\nunlabelled = true\nsubjects = 2\nrecipe = "unet"\n'
        '[grid]\nbases = ["training", "validation"]\n'
    )
    seen, scored = [], set()
    fit, train, score = cells.fit_generator, training.train_on, cells.Pairing.score

    def fitting(name, data, settings, run, pictures):
        seen.extend([*(scan.image for scan in data.scans), *pictures])
        return fit(name, data, settings, run, pictures)

    def train_on(split, plan, run):
        seen.extend(
            [*(s.image for s in split.everything.scans + split.validation), *plan.unlabelled]
        )
        return train(split, plan, run)

    def scoring(self, mask, lines, truth, *rest):
        scored.add(truth.patient)
        owners[truth.image.tobytes()] = "test"
        return score(self, mask, lines, truth, *rest)

    owners = {}
    monkeypatch.setattr(cells, "fit_generator", fitting)
    monkeypatch.setattr(training, "train_on", train_on)
    monkeypatch.setattr(cells.Pairing, "score", scoring)
    changes = TINY["generator"] + TINY["unet"]
    outcome = octavo.study(tmp_path / "s.toml", cohort, tmp_path / "o", steps=1, changes=changes)
    assert (outcome["failures"], len(scored), len(owners)) == ([], 3, 6)
    assert len({image.tobytes() for image in seen} - set(owners)) == 18 + 4
    assert not {image.tobytes() for image in seen} & set(owners)


def test_runs_are_kept_and_one_that_fails_loses_no_other(cohort, quick, tmp_path, monkeypatch):
    calls, train = [], training.train_on

    def train_on(split, plan, run):
        calls.append((plan.synthesis, plan.seed))
        if calls == [("none", 0), ("affine", 0)]:
            raise RuntimeError("out of memory")
        return train(split, plan, run)

    monkeypatch.setattr(training, "train_on", train_on)
    outcome = octavo.study(quick, cohort, tmp_path / "o", steps=2)
    assert outcome["failures"] == ["synthesis=affine, seed 0: out of memory"]
    assert "| affine | 1 of 2, 1 failed |" in (tmp_path / "o/table.md").read_text()
    outcome = octavo.study(quick, cohort, tmp_path / "o", steps=2)
    assert (calls[4:], outcome["failures"]) == ([("affine", 0)], [])
    with (tmp_path / "o/runs.csv").open() as file:
        lines = [
            x for x in csv.DictReader(file) if (x["synthesis"], x["metric"]) == ("none", "dice")
        ]
    assert len(lines) == 2 * 3
    assert outcome["table"][0]["dice"] == pytest.approx(np.mean([float(x["value"]) for x in lines]))
    octavo.study(quick, cohort, tmp_path / "o", steps=2, changes=["unet.lr=0.01"], cell=0)
    assert len(calls) == 6


def test_the_cost_is_stated_and_scales_to_a_budget(cohort, quick, tmp_path, caplog):
    caplog.set_level("INFO", "octavo")
    octavo.study(quick, cohort, tmp_path / "o", plan_only=True)
    assert "4 still to run, in 40 minutes" in caplog.text
    # Two models share each generator, which has half of a run's time.
    octavo.study("patch-losses", cohort, tmp_path / "o", plan_only=True, changes=["repeats=1"])
    assert "36 still to run, in 210 minutes" in caplog.text
    octavo.study(quick, cohort, tmp_path / "o", plan_only=True, minutes=6)
    assert "4 runs of 1.5 minutes each" in caplog.text
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        ("seeds", "sedes", "nearest is 'seeds'"),
        ("recipe", "recipie", "nearest is 'recipe'"),
        ("unet.batch", "unet.bacth", "nearest is 'unet.batch'"),
        ("[grid]", "[gird]", "nearest is 'grid'"),
        ('"dice"', '"dise"', "nearest is 'dice'"),
        ('"affine"', '"afine"', "no synthesis 'afine'"),
        ("seeds = 2", "subjects = 2", r"under \[fixed\]"),
        ('"affine"', '"none"', "each of its own name"),
    ],
)
def test_a_misspelt_study_is_refused_before_anything_runs(quick, tmp_path, wrong, right, message):
    quick.write_text(QUICK.replace(wrong, right))
    with pytest.raises(octavo.OctavoError, match=message):
        octavo.study(quick, tmp_path / "no data", tmp_path / "o")


def test_a_study_needs_patients_and_a_test_folder_of_other_ones(dataset, quick, tmp_path):
    with pytest.raises(octavo.OctavoError, match="--patient-pattern"):
        octavo.study(quick, dataset, tmp_path / "o")
    shutil.copytree(dataset, tmp_path / "both/train")
    save_set(tmp_path / "both/test", [phantom(i, fluid=True, disc=True) for i in (20, 21)])
    done = run(
        "study", quick, "--data", tmp_path / "both", "-o", tmp_path / "o", "--patient-pattern", "p."
    )
    assert done.returncode == 1
    assert "shares a patient" in done.stderr


def test_intervals_are_paired_and_need_five_patients():
    rng = np.random.default_rng(0)
    level, gain = rng.normal(0, 5, 200), rng.normal(1, 1, 200)
    found = tables.difference(dict(enumerate(level + gain)), dict(enumerate(level)))
    mean, low, high = (found[key] for key in tables.INTERVAL)
    truth = stats.ttest_1samp(gain, 0).confidence_interval()
    assert [mean, low, high] == pytest.approx([gain.mean(), *truth], abs=0.01)
    few = tables.difference({"a": 1, "b": 2, "c": 0}, {"b": 0.5, "a": 2})
    assert (few["difference"], few["low"]) == ("-1.000; +1.500", None)


def test_a_difference_leaves_out_seeds_that_one_row_lacks():
    def outcome(name, *scores):
        runs = [{"patients": {"a": {"dice": x}}} if x else {"error": "failed"} for x in scores]
        return tables.Outcome(design.Row((("case", name),), design.Choices()), runs)

    lines = tables.summary(design.Protocol(), [outcome("1", 0.5, 0.9), outcome("2", 0.6, None)])
    assert lines[1]["dice difference"] == "+0.100"


def test_each_subject_takes_a_turn_and_patch_gans_see_no_test_scan(cohort, tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text(
        'each_subject = true\nshares = [0.2, 0, 0.8]\nmetrics = ["accuracy"]\n[fixed]\n'
        'subjects = 1\nrecipe = "Patch-Residual"\nsynthesis = "stylegan2"\nunlabelled = true\n'
    )
    fitted, scored, begin, score = [], set(), GanTask.__init__, cells.Cell._classify

    def watched(task, method, patches, *rest):
        fitted.append({image.tobytes() for image in patches.images})
        begin(task, method, patches, *rest)

    def scoring(cell, *rest):
        scored.update(scan.image.tobytes() for scan in cell.scans.scored.scans)
        score(cell, *rest)

    monkeypatch.setattr(GanTask, "__init__", watched)
    monkeypatch.setattr(cells.Cell, "_classify", scoring)
    changes = [change for group in TINY.values() for change in group]
    outcome = octavo.study(tmp_path / "s.toml", cohort, tmp_path / "o", steps=1, changes=changes)
    assert (outcome["failures"], [len(own) for own in fitted]) == ([], [2, 6] * 3)
    assert len(set.union(*fitted[::2])) == 6
    assert (len(scored), set.union(*fitted) & scored) == (24, set())
