"""Reviews on disk, in tables and over HTTP. test_browser.py has the page."""

import errno
import http.client
import socket
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
from conftest import phantom, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from serving import serving
from sklearn.metrics import cohen_kappa_score

import octavo
from octavo.app import suggest
from octavo.app.desk import Conflict, Desk
from octavo.inference.redraw import redrawn
from octavo.io import files, reviews
from octavo.io.stored import Finder, Stored
from octavo.measure.reliability import kappa
from octavo.synthesis.kinship import kinship


def desk_of(folder, grader="one"):
    return Desk(folder, grader, Finder())


def mark(desk, name, verdict="accepted", lift=0.0, bscan=0):
    """Raise the first boundary, and give a verdict."""
    scan = desk.names.index(name)
    said = desk.bscan(scan, bscan)
    lines = np.array(said["lines"], np.float32)
    lines[0] -= lift
    return desk.save(scan, bscan, said["revision"], lines, said["cover"], verdict, bool(lift))


def thickness(folder, **options):
    frame = octavo.measurements(octavo.Cases(folder, **options)).set_index("scan")
    return frame[
        (frame.structure == "layer1") & (frame.quantity == "thickness") & (frame.zone == "all")
    ]


def test_corrections_lie_beside_the_result_and_outlast_another_segmentation(results, model):
    before, files_before = thickness(results), {p: p.read_bytes() for p in results.glob("*.*")}
    mark(desk_of(results), "s0", lift=4)
    mark(desk_of(results), "s1", "ungradable")
    mark(desk_of(results), "s2")
    assert all(path.read_bytes() == content for path, content in files_before.items())
    octavo.segment_files(results.with_name("scans"), results, model)
    after = thickness(results)
    assert after.value["s0"] == pytest.approx(before.value["s0"] + 4, abs=0.02)
    assert after.value["s2"] == before.value["s2"]
    assert np.isnan(after.value["s1"])
    assert after["flags"]["s1"] == "1 B-scan(s) ungradable"
    assert after.source.tolist() == ["correction", *["model"] * 4]
    assert after.grader.fillna("").tolist() == ["one", "one", "one", "", ""]
    (review,) = reviews.read_reviews(results / "s0")
    assert (review.grader, review.time[:2]) == ("one", "20")
    octavo.write_report(results / "s0", results.with_name("s0.html"))
    page = results.with_name("s0.html").read_text("utf-8")
    assert "1 B-scan(s), by one" in page
    assert "corrected in 1 scan" in page


def test_the_mask_follows_an_edit_and_nothing_else_changes(dataset, model, tmp_path):
    octavo.segment_files(dataset / "images/p0_1.png", tmp_path, model)  # With fluid and the disc.
    desk, was = desk_of(tmp_path), Stored.read(tmp_path / "p0_1").segmentation()
    assert {4, 5} <= set(np.unique(was.mask))
    mark(desk, "p0_1")
    assert np.array_equal(Stored.read(tmp_path / "p0_1").segmentation().mask, was.mask)
    said = desk.bscan(0, 0)
    lines, cover = np.array(said["lines"], np.float32), (was.mask[0] == 5) * np.uint8(2)
    lines[0, :20], lines[:, 180:] = lines[0, :20] - 3, np.nan
    desk.save(0, 0, 1, lines, reviews.to_runs(cover), None, True)
    expected = np.where(was.mask[0] == 4, 2, was.mask[0])
    expected[:, :20] = np.maximum(expected, np.roll(expected, -3, 0) == 1)[:, :20]
    expected[:, 180:] = 0
    assert np.array_equal(Stored.read(tmp_path / "p0_1").segmentation().mask[0], expected)


def test_only_accepted_bscans_are_a_data_set(results):
    desk = desk_of(results)
    mark(desk, "s0", None, lift=2)
    with pytest.raises(octavo.OctavoError, match="no B-scan is accepted"):
        octavo.read_dataset(results)
    for name, verdict in (("s1", "accepted"), ("s2", "rejected"), ("s3", "accepted")):
        mark(desk, name, verdict)
    mark(desk, "volume", bscan=2)
    mark(desk_of(results, "two"), "s3", "rejected")
    scans = octavo.read_dataset(results).scans
    assert [(scan.name, scan.page) for scan in scans] == [("s1", None), ("volume", 2)]
    assert np.array_equal(scans[1].image, phantom(42)[0])


def test_graders_are_blind_to_each_other_and_their_agreement_is_measured(results):
    one, two = desk_of(results), desk_of(results, "Two")
    for place in range(3):
        mark(one, f"s{place}", lift=1)
        assert two.bscan(place, 0)["revision"] == 0
        assert not any(entry["verdicts"].get(0) for entry in two.queue() if entry["scan"] == place)
        mark(two, f"s{place}", lift=2 + place)
    mark(one, "s3", lift=9)  # It counts in either's table, but not in their agreement.
    with pytest.raises(octavo.OctavoError, match="choose one with --grader"):
        thickness(results)
    with pytest.raises(octavo.OctavoError, match="the graders are Two, one"):
        thickness(results, grader="three")
    apart = thickness(results, grader="two").value - thickness(results, grader="one").value
    assert apart.tolist() == pytest.approx([1, 2, 3, 0, 0], abs=0.02)
    table = results.with_name("agreement.csv")
    done = run("measure", results, "-o", table, "--agreement", "--grader", "one", "--grader", "two")
    assert done.returncode == 0, done.stderr
    row = next(
        x.split(",") for x in table.read_text("utf-8-sig").splitlines() if ",layer1,all,thick" in x
    )
    assert [float(cell) for cell in row[5:9]] == pytest.approx([3, 2, 0.04, 3.96], abs=0.02)


def test_a_stale_tab_and_a_full_disk_lose_nothing(results, monkeypatch):
    desk = desk_of(results)
    stale = desk.bscan(0, 0)
    mark(desk, "s0", lift=3)
    kept = desk.bscan(0, 0)
    with pytest.raises(Conflict):
        desk_of(results).save(0, 0, 0, np.array(stale["lines"], "f"), stale["cover"], None, False)

    def full(number):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        mark(desk, "s0", lift=3)
    assert desk.bscan(0, 0) == kept
    assert len(list((results / "s0.review").iterdir())) == 1


def test_a_review_of_another_picture_is_refused(results, model):
    mark(desk_of(results), "s0", lift=3)
    Image.fromarray(phantom(99)[0]).save(results.with_name("scans") / "s0.png")
    octavo.segment_files(results.with_name("scans"), results, model)
    with pytest.raises(octavo.OctavoError, match="another picture"):
        thickness(results)


@given(st.integers(0, 500))
def test_a_redraw_finds_the_edge_between_the_points_and_keeps_the_order(seed):
    image, _, truth = phantom(seed)
    boundary, at = seed % 4, np.array([10, 95, 180])
    wrong = np.maximum.accumulate(
        truth + 12 * np.random.default_rng(seed).normal(size=(4, 1)).clip(-2, 2)
    )
    wrong[:, 60:70] = np.nan
    lines = redrawn(image, wrong, boundary, np.column_stack([at + 0.5, truth[boundary, at]]))
    assert np.abs(lines[boundary] - truth[boundary])[10:181].mean() < 0.6
    assert lines[boundary, at] == pytest.approx(truth[boundary, at], abs=0.01)
    assert (np.diff(lines, axis=0) >= 0).all()
    assert np.array_equal(lines[:, :10], wrong[:, :10])


def test_suggestions_are_doubtful_and_unlike_each_other():
    looks = [(0, 0.5), (0.01, 0.49), (1, 0.3), (2, 0.01), (5, 0.9), (5.01, 0.9)]
    pool = [suggest.Candidate(np.array([x]), doubt, x == 5) for x, doubt in looks]
    assert suggest.choose(pool, 2) == [0, 2]
    assert sorted(suggest.choose(pool, 9)) == [0, 1, 2, 3, 5]


@given(st.integers(0, 500))
def test_kappa_is_scikit_learns(seed):
    ratings = np.random.default_rng(seed).random((2, 40)) < [[0.7], [0.4]]
    assert kappa(ratings) == pytest.approx(cohen_kappa_score(*ratings))


def test_the_server_answers_only_its_own_page(results):
    with serving(results) as server:
        address = urlsplit(server.address)
        root = f"http://{address.netloc}"
        assert address.hostname == "127.0.0.1"
        for path in ("", "review.js", "api/queue", "api/scans/0/0/greys"):
            assert server.ask(server.address + path)[0] == 200
            assert server.ask(f"{root}/{path}")[0] == server.ask(f"{root}/wrong/{path}")[0] == 403
            assert server.ask(server.address + path, Host="example.org")[0] == 403
            assert server.ask(server.address + path, Origin="http://example.org")[0] == 403
        assert server.ask("queue", Origin=root)[0] == 200
        for path in ("../server.py", "..%2Fserver.py", "%2Fetc%2Fhostname"):
            assert server.ask(server.address + path)[0] == 404
        assert server.ask("scans/-1/0")[0] == server.ask("scans/0/1")[0] == 400
        said = server.ask("scans/0/0")[1]
        for fault in (
            {"lines": said["lines"][::-1]},
            {"cover": [9, 128 * 192]},
            {"cover": [0, 2**40]},
        ):
            assert server.ask("scans/0/0", "PUT", said | fault)[0] == 400
        assert not list(results.glob("*.review"))
        with socket.socket() as other:  # Free on another loopback address, so not bound to all.
            other.bind(("127.0.0.2", address.port))
        taken = run("review", results, "--no-browser", "--port", address.port)
        assert (taken.returncode, "can't be used" in taken.stderr) == (1, True)


def test_killing_the_server_loses_no_acknowledged_correction(results):
    with serving(results) as server:
        said, acknowledged = server.ask("scans/0/0")[1], 0
        try:
            while True:
                said["lines"][0][0] = (acknowledged + 1) / 100
                acknowledged = server.ask(
                    "scans/0/0", "PUT", said | {"revision": acknowledged, "corrected": True}
                )[1]
                if acknowledged == 5:
                    threading.Timer(0.05, server.process.kill).start()
        except OSError, http.client.HTTPException:
            pass
    kept = desk_of(results).bscan(0, 0)
    assert 5 <= acknowledged <= kept["revision"] <= acknowledged + 1
    assert kept["lines"][0][0] == kept["revision"] / 100


def test_fluid_is_not_totalled_without_a_rejected_bscan(results):
    def volumes():
        frame = octavo.measurements(octavo.Cases(results / "volume", octavo.Facts(axial_um=4)))
        own = frame[(frame.structure == "region1") & (frame.quantity == "volume")]
        return own.set_index("zone").value

    assert volumes()[["all", "centre"]].notna().all()
    mark(desk_of(results), "volume", "rejected", bscan=0)
    assert volumes()[["all", "centre"]].notna().tolist() == [False, True]


def test_an_edit_of_the_files_after_a_review_is_not_passed_over(results):
    mark(desk_of(results), "s0")
    table = results / "s0.boundaries.csv"
    table.write_bytes(table.read_bytes() + b"\n")
    with pytest.raises(octavo.OctavoError, match="edited since its review"):
        thickness(results)


def test_retraining_the_built_in_model_keeps_its_fluids_and_its_caveats(tmp_path):
    octavo.simulate_dataset(tmp_path / "data", 3, diseased=0, protocol=octavo.Protocol(columns=256))
    octavo.segment_files(tmp_path / "data", out := tmp_path / "results", overlay=False)
    mark(desk_of(out), "sim0_00000")
    assert octavo.retrain(out, steps=3)[1:] == (2, [])
    assert Stored.read(out / "sim0_00001").record["unchecked"] == [
        "ELM",
        "BM",
        "subRPE",
        "SRF",
        "PED",
    ]
    assert "BM" in octavo.Model.load(out / "octavo-models/round-1").unchecked
    assert kinship(octavo.read_dataset(out)).fluids.tolist() == [12, 13, 14]
    assert len(set(octavo.measurements(out).model)) == 2


def test_a_model_that_has_learned_nothing_replaces_no_result(results):
    mark(desk_of(results), "s0")
    before = (results / "s1.json").read_bytes()
    with pytest.raises(octavo.OctavoError, match="no result was replaced"):
        octavo.retrain(results, steps=1)
    assert (results / "s1.json").read_bytes() == before
