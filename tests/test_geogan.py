"""The generators of whole scans, and the U-Nets."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import TINY, phantom, run, save_set
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from torch import distributions

import octavo
from octavo.core.scan import LabelledScan
from octavo.engine.loop import Run, seeded
from octavo.networks.critics import ShapeNet
from octavo.networks.geogan import Hierarchy, Latent
from octavo.synthesis.learned import generator as fitting
from octavo.synthesis.learned import geogan, grids, shapes
from octavo.synthesis.learned.bases import Framing, with_anatomy
from octavo.synthesis.learned.health import Health
from octavo.synthesis.learned.method import as_tensor
from octavo.synthesis.learned.registration import correlation
from octavo.synthesis.learned.settings import ABLATIONS, LEARNED

SETTINGS = octavo.Settings.of("default", TINY["generator"])


@pytest.fixture(scope="module")
def data(dataset):
    return octavo.read_dataset(dataset, patient_pattern="p.")


def method_of(data, kind=geogan.GeoGan, **changes):
    bases, settings = with_anatomy(data), replace(SETTINGS.generator, **changes)
    with seeded(0):
        return kind(bases, data.scheme, Framing.of(bases, settings.frame, 5), settings)


def test_each_levels_divergence_is_that_of_torch_distributions():
    torch.manual_seed(0)
    prior, posterior = (Hierarchy(3, (4,) * 6, finest=2) for _ in "12")
    x = torch.randn(2, 3, 64, 64)
    noise = [torch.randn(2, 2, 64 >> level, 64 >> level) for level in range(2, 6)]
    drawn = posterior(posterior.encode(x), noise)
    forced = prior(prior.encode(x), given=drawn)
    assert [latent.value.shape[-1] for latent in drawn] == [16, 8, 4, 2]
    for q, p, draw in zip(drawn, forced, noise, strict=True):
        normals = [distributions.Normal(z.mean, z.log_spread.exp()) for z in (q, p)]
        truth = distributions.kl_divergence(*normals).sum() / 2
        assert geogan.kl_divergence(q, p).item() == pytest.approx(truth.item(), rel=1e-4)
        assert torch.allclose(q.value, normals[0].loc + normals[0].scale * draw)
    # Each level depends on the value taken below it.
    moved = [*drawn[:3], Latent(*drawn[3][:2], drawn[3].value + 1)]
    assert not torch.allclose(prior(prior.encode(x), given=moved)[2].mean, forced[2].mean)


def random_grid(seed, size, shape=(32, 64)):
    source = torch.Generator().manual_seed(seed)
    fields = grids.stretches(size * torch.randn(1, 3, 8, 16, generator=source), shape)
    pose = torch.tanh(size * torch.randn(1, 5, generator=source))
    return grids.posed(grids.integrated(fields, 20), pose)


@given(st.integers(0, 999))
def test_resampling_is_scipys(seed):
    picture, grid = np.random.default_rng(seed).random((32, 64), "f"), random_grid(seed, 1)
    x, y = ((grid[0, ..., i].numpy() + 1) * n / 2 - 0.5 for i, n in enumerate((64, 32)))
    truth = ndimage.map_coordinates(picture, [y, x], order=1, mode="reflect")
    ours = grids.resample(torch.from_numpy(picture)[None, None], grid)[0, 0]
    assert np.allclose(ours, truth, atol=1e-4)


@given(st.integers(0, 999), st.floats(0, 30))
def test_no_output_of_the_network_can_fold_a_scan(data, seed, size):
    base = with_anatomy(data)[seed % 8]
    rows, columns = Framing.of([base], (32, 64), 5).source(base, random_grid(seed, size)[0].numpy())
    assert np.diff(rows, axis=0).min() > 0
    assert np.diff(columns).min() > 0


def test_a_scan_at_its_own_size_moves_as_its_frame_does(data):
    base = with_anatomy(data)[1]
    framing, grid = Framing.of([base], (64, 96), 5), random_grid(3, 0.5, (64, 96))
    rows, columns = framing.source(base, grid[0].numpy())
    moved = replace(
        base,
        anatomy=ndimage.map_coordinates(
            base.anatomy, [rows, columns + 0 * rows], order=0, mode="reflect"
        ),
    )
    moved = replace(moved, scan=replace(base.scan, mask=moved.anatomy))
    before, after = (as_tensor(framing.frame(each)[None])[:, 1:] for each in (base, moved))
    assert (grids.resample(before, grid) - after).abs().mean() < 0.2 * (before - after).abs().mean()
    still = framing.source(base, grids.identity(before)[0].numpy())
    assert np.allclose(np.broadcast_arrays(*still), np.indices(base.anatomy.shape), atol=1e-3)


@pytest.mark.parametrize("kind", [geogan.GeoGan, geogan.LiteralGeoGan])
def test_each_ablation_removes_exactly_its_own_terms_gradient(data, kind, monkeypatch):
    # With no noise in the latents, sampling them and taking their means make the same scans.
    draw = geogan.GeoGenerator.noise
    monkeypatch.setattr(geogan.GeoGenerator, "noise", lambda *a: [0 * z for z in draw(*a)])
    monkeypatch.setattr(geogan, "mixed_precision", lambda: torch.autocast("cpu", enabled=False))

    def gradients(ablation, each=None):
        method = method_of(data, kind, ablation=ablation)
        method.shapes.requires_grad_(False)
        weights, terms = method.optimisers["generator"].param_groups[0]["params"], method.terms

        def flat(slopes):
            own = zip(weights, slopes, strict=True)
            return torch.cat([(0 * w if g is None else g).flatten() for w, g in own]).detach()

        def watched(*arguments):
            found = terms(*arguments)
            for name, term in found.items() if each is not None else ():
                each[name] = flat(torch.autograd.grad(term, weights, None, True, allow_unused=True))
            return found

        method.terms = watched
        with seeded(1):
            method.step(0, 0)
        return flat([w.grad for w in weights])

    each = {}
    whole = gradients("none", each)
    for ablation, kept in ABLATIONS.items():
        removed = sum((each[name] for name in {*ABLATIONS["none"]} - {*kept}), 0 * whole)
        assert (removed.norm() > 0) == (ablation != "none")
        error = (whole - removed - gradients(ablation)).norm()
        assert error <= 0.05 * removed.norm() + 1e-6 * whole.norm()


def test_the_papers_weights_scale_their_terms(data):
    def terms(**weights):
        with seeded(1):
            return method_of(data, **weights).step(0, 0)

    ours, plain = terms(), terms(class_weight=1.0, shape_weight=1.0)
    assert ours["class_loss"] / plain["class_loss"] == pytest.approx(0.9)
    assert ours["shape_loss"] / plain["shape_loss"] == pytest.approx(0.95)
    first, second, third = (terms(kl_weight=weight)["sampling_loss"] for weight in (0.0, 1.0, 2.0))
    assert third - second == pytest.approx(second - first, rel=0.01)
    assert second > first
    assert ours["shape_loss"] / terms(shape_every=1)["shape_loss"] == pytest.approx(4)
    method = method_of(data)
    assert ["shape_loss" in method.step(index, 0) for index in range(3, 6)] == [False, True, False]


def test_the_shape_loss_is_least_for_what_the_network_believes(monkeypatch):
    monkeypatch.setattr(shapes, "belief", lambda *_: torch.tensor([0.9, 0.7]))
    loss = shapes.shape_loss(ShapeNet(3, (4,) * 5, 8), shapes.label_pairs(torch.ones(2, 3, 8, 8)))
    assert loss.item() == pytest.approx(0.2)


def test_the_shape_network_has_vgg16s_layout_and_learns_to_judge_pairs(data):
    layers = [type(m) for m in ShapeNet(5, (4,) * 5, 8).modules()]
    assert (layers.count(torch.nn.Conv2d), layers.count(torch.nn.Linear)) == (13, 3)
    seen, unseen = (replace(data, scans=part) for part in (data.scans[:6], data.scans[6:]))
    method = method_of(seen, shape_widths=(8, 16, 16, 16, 16), batch=8)
    method.prepare(Run(steps=1000), ())
    maps = torch.cat([method.frame_of(base) for base in with_anatomy(unseen)])[:, 1:]
    pairs = maps[:, [[0, 1], [1, 0], [1, 2], [2, 1]]].flatten(0, 1)
    first, shift = torch.tensor([0, 1, 1, 2] * 2), torch.tensor([[0.12, 0]] * 8)
    real, swapped, moved = (
        shapes.belief(method.shapes.eval(), kind, first).mean()
        for kind in (pairs, pairs.flip(1), shapes.displaced(pairs, shift))
    )
    assert real > 2 * max(swapped, moved)


def test_correlation_ignores_gain_and_offset():
    picture = torch.randn(1, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    assert correlation(picture, 3 * picture + 1).item() == pytest.approx(1, abs=0.01)
    assert correlation(picture, -picture).item() == pytest.approx(-1, abs=0.01)


@pytest.mark.parametrize("name", [*LEARNED, "affine"])
def test_a_saved_generator_gives_the_same_samples_without_names(generators, name, tmp_path):
    generators(name).save(tmp_path)
    loaded = octavo.load_synthesiser(tmp_path)
    assert "p0" not in (tmp_path / "generator.json").read_text()
    ours, theirs = generators(name).dataset(20), pickle.loads(pickle.dumps(loaded.dataset(20)))
    for index in (0, 7, 19):
        assert all(torch.equal(a, b) for a, b in zip(ours[index], theirs[index], strict=True))
        base = next(b.scan for b in generators(name).bases if b.scan.name in ours.scan(index).bases)
        assert theirs.scan(index).bases == (base.digest(),)
    assert len(list(ours)) == 20


def test_samples_feed_a_monai_network(generators, monkeypatch):
    # MONAI 1.6 imports this for a network that isn't used here, and PyTorch 2.16 lacks it.
    monkeypatch.setattr(torch.jit, "interface", lambda kind: kind, raising=False)
    monai = pytest.importorskip("monai")
    generator = generators("geogan")
    loader = torch.utils.data.DataLoader(generator.dataset(160, size=(64, 96)), batch_size=4)
    torch.manual_seed(0)
    network = monai.networks.nets.UNet(2, 1, len(generator.scheme.labels), (8, 16), (2,))
    loss = monai.losses.DiceCELoss(to_onehot_y=True, softmax=True)
    optimiser, losses = torch.optim.Adam(network.parameters(), 0.02), []
    for pictures, masks in loader:
        optimiser.zero_grad()
        losses.append(loss(network(pictures), masks[:, None]))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.7 * losses[0]


def test_fluid_alone_gets_layers_and_keeps_its_encoding(tmp_path):
    small = octavo.Protocol(scanner="averaged", rows=256, columns=256, axial_um=6, lateral_um=20)
    octavo.simulate_dataset(tmp_path / "all", 4, diseases=["irf"], diseased=1, protocol=small)
    scans = [(s.image, s.mask == 12) for s in octavo.read_dataset(tmp_path / "all").scans]
    save_set(tmp_path / "fluid", scans, lambda mask: Image.fromarray(mask * np.uint8(200)))
    changes = [word for change in TINY["generator"] for word in ("--set", change)]
    done = run(
        "synthesise",
        tmp_path / "fluid",
        "-o",
        tmp_path / "out",
        "-n",
        4,
        "--synthesis",
        "geogan",
        "--steps",
        3,
        *changes,
    )
    assert done.returncode == 0, done.stderr
    masks = [np.asarray(Image.open(path)) for path in (tmp_path / "out/masks").iterdir()]
    assert (np.unique(masks).tolist(), masks[0].shape) == ([0, 200], (256, 256))
    with pytest.raises(octavo.OctavoError, match="holds no real scans"):
        octavo.load_synthesiser(tmp_path / "out")
    generator = octavo.load_synthesiser(tmp_path / "out", tmp_path / "fluid")
    assert np.unique([base.anatomy for base in generator.bases]).tolist() == [0, 1, 2, 3, 4]
    assert "class_loss" not in generator.record["history"][-1]  # Every scan is diseased.


@pytest.mark.parametrize("name", LEARNED)
def test_dry_scans_work_and_a_single_one_works_or_is_refused(name, tmp_path):
    data = octavo.read_dataset(save_set(tmp_path, [phantom(0), phantom(1, 96, 150)]))
    generator = octavo.fit_synthesiser(name, data, steps=2, settings=SETTINGS)
    assert generator.sample(1, np.random.default_rng(0)).mask.shape == (96, 150)
    single = replace(data, scans=data.scans[:1])
    if name == "cgan":
        assert octavo.fit_synthesiser(name, single, steps=2, settings=SETTINGS).record["steps"] == 2
    else:
        with pytest.raises(octavo.OctavoError, match="there is only one"):
            octavo.fit_synthesiser(name, single, steps=2, settings=SETTINGS)


def test_divergence_and_collapse_are_named(data, monkeypatch):
    def fault(one, other):
        triples = [(s, one(s), other(s)) for s in data.scans]
        return Health.of(triples, data.scheme).fault() or "sound"

    def rolled(rows):
        return lambda s: LabelledScan("", np.roll(s.image, rows, 0), np.roll(s.mask, rows, 0))

    assert fault(rolled(4), rolled(-4)) == "sound"
    assert "copies" in fault(rolled(0), rolled(4))
    assert "one scan for each base" in fault(rolled(4), rolled(4))
    assert "contrast" in fault(lambda s: replace(s, image=s.image // 8), rolled(4))
    assert "labelled area" in fault(lambda s: replace(s, mask=0 * s.mask), rolled(4))

    monkeypatch.setattr(fitting, "TRIAL_STEPS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(geogan.GeoGan, "sample", lambda self, base, source: base.scan)
        with pytest.raises(octavo.OctavoError, match="collapsed"):
            octavo.train(data, steps=2, synthesis="geogan", settings=SETTINGS)
    wild = replace(SETTINGS, generator=replace(SETTINGS.generator, lr=1e4))
    with pytest.raises(octavo.OctavoError, match="diverged"):
        octavo.fit_synthesiser("dagan", data, steps=20, settings=wild)


def test_validation_scans_never_reach_the_generator(tmp_path, monkeypatch):
    dataset = save_set(tmp_path, [phantom(i) for i in range(16)])
    seen, build = [], geogan.GeoGan.build
    monkeypatch.setattr(geogan.GeoGan, "build", lambda self: (seen.append(self.bases), build(self)))
    model = octavo.train(
        dataset, steps=2, synthesis="geogan", settings=SETTINGS, patient_pattern="p."
    )
    aside = set(model.training["validation"]["scans"])
    assert aside
    assert not aside & {base.scan.digest() for base in seen[0]}


def test_registration_takes_unlabelled_targets(dataset, tmp_path):
    Image.fromarray(phantom(9, 100, 140)[0]).save(tmp_path / "scan.png")
    Image.fromarray(np.zeros((64, 64), np.uint8)).save(tmp_path / "blank.png")
    options = {"steps": 1, "settings": SETTINGS, "unlabelled": tmp_path}
    targets = octavo.fit_synthesiser("registration", dataset, **options).weights["targets"]
    assert len(targets.unique(dim=0)) == 8 + 1
    with pytest.raises(octavo.OctavoError, match="only registration"):
        octavo.fit_synthesiser("geogan", dataset, **options)


@pytest.mark.parametrize("recipe", ["unet", "dense-unet"])
def test_the_unets_learn_and_run_without_pytorch(dataset, recipe, tmp_path):
    settings = octavo.Settings.of("default", [*TINY["unet"], "unet.lr=0.02"])
    octavo.train(dataset, tmp_path, steps=120, recipe=recipe, synthesis="affine", settings=settings)
    image, _, lines = phantom(50, 120, 170)
    found = octavo.segment(image, octavo.Model.load(tmp_path))
    assert np.nanmedian(np.abs(found.boundaries[0] - lines)) < 1


def test_the_paper_preset_is_the_classic_unet():
    from octavo.networks.unet import UNet

    paper = octavo.Settings.of("paper")
    assert (paper.unet.batch, paper.unet.lr, paper.generator.batch) == (12, 1e-3, 12)
    with torch.device("meta"):
        network = UNet(1, 2, paper.unet.widths)
    assert round(sum(w.numel() for w in network.parameters()) / 1e6, 2) == 31.04


def test_the_papers_layout_of_latents_trains(data):
    method = method_of(data, latents="fine")
    assert method.network.noise(torch.zeros(1, 1, 32, 64))[0].shape[2:] == (32, 64)
    assert np.isfinite(list(method.step(0, 0).values())).all()


def test_settings_that_nothing_would_use_are_refused(dataset):
    for options in ({}, {"recipe": "unet"}):
        with pytest.raises(octavo.OctavoError, match="leave them out"):
            octavo.train(dataset, steps=1, settings=SETTINGS, **options)
