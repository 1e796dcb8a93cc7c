"""The review page and the reader study, in Chromium."""

import csv
import re
import shutil

import numpy as np
import pytest
from conftest import phantom, run
from PIL import Image
from serving import CHROMIUM, QUIET, serving

import octavo
from octavo.io.reviews import read_reviews
from octavo.io.stored import Stored

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the browser tests need chromium on the PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def tab(browser):
    """Opens tabs. None may raise an error, or ask anything of another address."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 720}), []

    def open_tab(address):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(address) or faults.append(r.url))
        page.goto(address)
        return page

    yield open_tab
    context.close()
    assert not faults


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#saved")).not_to_have_text("Not saved yet")


def choose(page, name):
    page.locator(f'#queue button[title="{name}"]').click()
    expect(page.locator("#name")).to_have_text(name)
    settled(page)


def at(page, column, row):
    """Where a place in a phantom lies on the screen."""
    box = page.locator("#scan").bounding_box()
    scale = min(box["width"] / 192, box["height"] / 128)
    return (
        box["x"] + box["width"] / 2 + float(column - 96) * scale,
        box["y"] + box["height"] / 2 + float(row - 64) * scale,
    )


def drag(page, *places):
    page.mouse.move(*at(page, *places[0]))
    page.mouse.down()
    for place in places[1:]:
        page.mouse.move(*at(page, *place), steps=3)
    page.mouse.up()


def found(results, name):
    return Stored.read(results / name).segmentation()


def test_the_whole_loop(results, tab):
    was, truth = found(results, "s0").boundaries[0], phantom(30)[2]
    with serving(results) as server:
        page = tab(server.address)
        choose(page, "s0")
        drag(page, (60.5, was[0, 60]), (60.5, was[1, 60] + 5), (90.5, was[1, 60] + 5))
        settled(page)
        lines = found(results, "s0").boundaries[0]
        assert lines[:2, 62:90] == pytest.approx(was[1, 60] + 5, abs=0.3)  # The second is pushed.
        assert np.array_equal(lines[:, 130:], was[:, 130:])

        page.keyboard.press("z")
        settled(page)
        assert not read_reviews(results / "s0")
        page.keyboard.press("y")
        settled(page)
        page.keyboard.press("Escape")
        picture = page.locator("#scan").screenshot()
        page.reload()
        settled(page)
        expect(page.locator("#verdict")).to_have_text("edited")
        assert page.locator("#scan").screenshot() == picture

        page.keyboard.press("p")
        for boundary in (0, 1):
            page.locator("#labels button").nth(boundary).click()
            for column in (20, 75, 130):
                page.mouse.click(*at(page, column + 0.5, truth[boundary, column]))
            page.keyboard.press("Enter")
            settled(page)
        assert np.abs(found(results, "s0").boundaries[0] - truth)[:2, 20:130].mean() < 0.6

        page.keyboard.press("b")
        drag(page, (150, 60), (170, 60))
        page.keyboard.press("e")
        drag(page, (170, 50), (170, 70))
        settled(page)
        assert found(results, "s0").mask[0, 60, [150, 160, 170]].tolist() == [4, 4, 2]
        page.keyboard.press("a")
        settled(page)
        for name, key in (("s1", "a"), ("s2", "r")):
            choose(page, name)
            page.keyboard.press(key)
            settled(page)
        page.locator("#suggest").click()
        expect(page.locator("#suggested button")).to_have_count(1 + 5)

        models = {name: Stored.read(results / name).record["model"] for name in ("s0", "s3")}
        page.locator("#minutes").fill("0.5")
        page.locator("#retrain").click()
        expect(page.locator("#progress")).to_be_visible()
        expect(page.locator("#retraining")).to_contain_text("segmented 2 scan(s)", timeout=120_000)
    model = octavo.Model.load(results / "octavo-models/round-1")
    assert len(model.training["scans"]) == 2
    assert [Stored.read(results / x).record["model"] for x in models] == [models["s0"], model.hash]
    frame = octavo.measurements(results, wide=True).set_index("scan")
    assert frame.source.tolist() == ["correction", *["model"] * 4]
    assert frame.status["s2"] == "refused"


def test_slices_the_map_and_its_centre(results, tab):
    with serving(results) as server:
        page = tab(server.address)
        choose(page, "volume")
        expect(page.locator("#place")).to_contain_text("B-scan 2")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#place")).to_contain_text("B-scan 3")
        page.mouse.move(*at(page, 96, 20))
        page.mouse.wheel(0, 100)
        expect(page.locator("#place")).to_contain_text("B-scan 4")
        pictures = [page.locator("#scan").screenshot()]
        for change in ("+", "0", "h", "h"):
            page.keyboard.press(change)
            pictures.append(page.locator("#scan").screenshot())
        page.locator("#white").fill("120")
        pictures.append(page.locator("#scan").screenshot())
        page.locator("#labels input").first.uncheck()
        pictures.append(page.locator("#scan").screenshot())
        assert (pictures[0] == pictures[2] == pictures[4], len(set(pictures))) == (True, 5)

        page.locator("#map").click(position={"x": 5, "y": 5})
        expect(page.locator("#place")).to_contain_text("B-scan 0")
        box, (bscan, column) = (
            page.locator("#map").bounding_box(),
            server.ask("scans/4/map")[1]["centre"],
        )
        page.mouse.move(
            box["x"] + box["width"] * (column + 0.5) / 192,
            box["y"] + box["height"] * (bscan + 0.5) / 5,
        )
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.25, box["y"] + box["height"] * 0.3, steps=3)
        page.mouse.up()
        expect(page.locator("#recentre")).to_be_visible()
    assert read_reviews(results / "volume")[0].centre == pytest.approx([1, 47.5], abs=1)
    assert set(octavo.measurements(results / "volume").centred_on) == {"given"}


def test_faults_show_in_the_page(results, tab):
    name = "<img src=x onerror=alert(1)>"
    with serving(results, grader=name) as server:
        page, other = tab(server.address), tab(server.address)
        expect(page.locator("#grader")).to_have_text(name)
        page.locator("#retrain").click()
        expect(page.locator("#retraining")).to_contain_text(
            re.compile("failed.*no B-scan is accepted")
        )

        for each in (page, other):
            choose(each, "s0")
        page.keyboard.press("a")
        settled(page)
        other.keyboard.press("r")
        expect(other.locator("#alert")).to_contain_text("another tab")
        expect(other.locator("#name")).to_have_text("s0")
        other.locator("#discard").click()
        expect(other.locator("#verdict")).to_have_text("accepted")

        choose(page, "s1")
        (results / "s1.review").write_text(
            "A file in the folder's place fails as a full disk does."
        )
        page.keyboard.press("u")
        expect(page.locator("#alert")).to_contain_text("Not saved")
        (results / "s1.review").unlink()
        page.locator("#retry").click()
        expect(page.locator("#alert")).to_be_hidden()
        assert [review.verdict for review in read_reviews(results / "s1")] == ["ungradable"]

        page.locator("#retrain").click()
        page.locator("#cancel").click()
        expect(page.locator("#retraining")).to_have_text("Cancelled.", timeout=120_000)
    assert not (results / "octavo-models").exists()


def test_the_reader_study(tmp_path, tab):
    for name, shape in (("real", (128, 192)), ("made", (100, 150))):
        (tmp_path / name).mkdir()
        for seed in range(4):
            picture = phantom(seed, *shape)[0] // (1 if name == "real" else 3)
            Image.fromarray(picture).save(tmp_path / name / f"{seed}.png")
    study = tmp_path / "study"
    assert run("blind", tmp_path / "real", tmp_path / "made", "-o", study).returncode == 0
    shutil.rmtree(tmp_path / "made")
    for reader, fooled in (("one", 1), ("two", 2)):
        with serving(study, reader) as server:
            page, pictures = tab(server.address), [server.ask(f"pictures/{i}")[1] for i in range(8)]
            real = [max(picture) > 150 for picture in pictures]
            assert len({len(picture) for picture in pictures}) == 1
            assert real not in (sorted(real), sorted(real)[::-1])
            assert server.ask("ratings")[1].keys() == {"reader", "revision", "ratings", "shape"}
            for place in range(8):
                if place == 3:
                    page.reload()
                expect(page.locator("#place")).to_have_text(f"{place + 1} of 8")
                page.keyboard.press(
                    "y" if real[place] or real[:place].count(False) < fooled else "n"
                )
            expect(page.locator("#place")).to_have_text("All rated and saved.")
    assert run("ratings", study, "-o", tmp_path / "table.csv").returncode == 0
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        real, made = csv.DictReader(file)
    keys = ("scans", "all_readers", "at_least_one", "no_reader", "reader one", "kappa")
    assert [float(made[key]) for key in keys] == [4, 25, 50, 50, 25, 0.5]
    assert (float(real["all_readers"]), real["kappa"]) == (100, "")
