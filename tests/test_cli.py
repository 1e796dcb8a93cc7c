import inspect
import json
import signal
import subprocess
import sys
import time

import pytest
from conftest import command, phantom, run
from PIL import Image

import octavo


def test_one_bad_file_is_named_and_the_rest_are_done(model, tmp_path):
    Image.fromarray(phantom(0)[0]).save(tmp_path / "good.png")
    (tmp_path / "[red]bad.png").write_text("no picture")
    done = run(
        "segment", tmp_path, "nowhere.png", "-o", tmp_path / "out", "--model", model, "--no-overlay"
    )
    assert done.returncode == 1
    assert "[red]bad.png: not a picture" in done.stderr
    assert "nowhere.png: doesn't exist" in done.stderr
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {
        "octavo-failures.txt",
        "good.mask.png",
        "good.boundaries.csv",
        "good.json",
        "labels.json",
        "summary.csv",
    }


def test_only_training_imports_pytorch(dataset, model, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from octavo.cli import main; main()"

    def without(*words):
        line = [sys.executable, "-c", script, *map(str, words)]
        return subprocess.run(line, capture_output=True, text=True, check=False)

    assert without("segment", dataset, "-o", tmp_path / "out", "--model", model).returncode == 0
    scores = json.loads(without("evaluate", tmp_path / "out", dataset, "--json").stdout)
    assert scores["summary"]["scans"] == 8
    assert scores["summary"]["dice"] > 0.9
    assert "layer1_top" in without("evaluate", tmp_path / "out", dataset).stdout
    assert without("measure", tmp_path / "out", "-o", tmp_path / "t.xlsx").returncode == 0
    assert without("report", tmp_path / "out", "-o", tmp_path / "p.html").returncode == 0
    assert without("convert", dataset, "-o", tmp_path / "raw", "--to", "nnunet").returncode == 0
    assert without("synthesise", dataset, "-o", tmp_path / "more", "-n", 1).returncode == 0
    assert 'pip install ".[train]"' in without("train", dataset, "-o", tmp_path / "m").stderr


def test_inspecting_a_scan_guesses_nothing(tmp_path):
    Image.new("L", (40, 30)).save(tmp_path / "OD.png", dpi=(300, 300))
    unknown = dict.fromkeys(["axial_um", "lateral_um", "slice_um", "eye"])
    facts = json.loads(run("inspect", tmp_path / "OD.png", "--json").stdout)
    assert facts == facts | {"bscans": 1, "rows": 30, "columns": 40, "boundaries": [], **unknown}


def test_roles_can_be_given_by_value(dataset):
    facts = json.loads(run("inspect", dataset, "--json", "--layers", "120,180").stdout)
    assert [facts["labels"][name]["value"] for name in facts["layers"]] == [120, 180]
    assert "layers: none" in run("inspect", dataset, "--layers", "none").stdout


@pytest.mark.parametrize(
    "options", [["--minutes", "0"], ["--minutes", "1", "--steps", "5"], ["--synthesis", "magic"]]
)
def test_bad_options_get_one_line(dataset, tmp_path, options):
    done = run("train", dataset, "-o", tmp_path / "model", *options)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert not (tmp_path / "model").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows can't send SIGTERM to a process")
def test_sigterm_leaves_a_checkpoint(dataset, tmp_path):
    line = command("train", dataset, "-o", tmp_path, "--steps", 10**6)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        next(text for text in process.stderr if text.startswith("Training"))
        time.sleep(1)
        process.send_signal(signal.SIGTERM)
        assert "same command" in process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM
    assert (tmp_path / "octavo-checkpoints/training.safetensors").exists()


def test_the_demo_runs_to_its_picture(tmp_path):
    done = run("demo", "-o", tmp_path, "--minutes", 0.2)
    assert done.returncode == 0
    assert done.stdout.count("MAE px") == 2
    assert Image.open(tmp_path / "demo.png").width > 1500


def test_onnx_runtimes_telemetry_is_off_before_it_loads():
    script = """
import os, sys, numpy, octavo
del os.environ["ORT_DISABLE_TELEMETRY"]
def watch(event, about):
    if event == "import" and about[0] == "onnxruntime":
        os._exit(7 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
sys.addaudithook(watch)
octavo.Model.builtin().prepare()
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 7


def test_every_public_call_has_a_signature():
    public = [getattr(octavo, name) for name in octavo.__all__]
    methods = [x for kind in public if inspect.isclass(kind) for x in vars(kind).values()]
    calls = [call for call in public + methods if inspect.isfunction(call)]
    assert len([str(inspect.signature(call)) for call in calls]) > 50
