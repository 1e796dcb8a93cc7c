import json

import highdicom
import made_up
import numpy as np
import pydicom
import pytest
import SimpleITK
from conftest import phantom, save_set
from made_up import APART, AXIAL, LATERAL, NAME
from PIL import Image

import octavo
from octavo import Facts, OctavoError

PIXELS = np.array([phantom(i, 127, 191, fluid=i == 1)[0] for i in range(3)])


def segmented(path, model, tmp_path):
    octavo.segment_files(path, tmp_path / "results", model)
    return octavo.segment(path, model).mask


@pytest.mark.parametrize(("to", "name"), [("png", "a"), ("TIF", "a.tif"), ("nifti", "a.nii.gz")])
def test_scans_keep_their_pixels_and_replace_nothing(tmp_path, to, name):
    source = made_up.vol(tmp_path / "a.vol", PIXELS)
    for _ in range(2):
        assert not octavo.convert(source, tmp_path / "out", to).failures
    assert (octavo.read(tmp_path / "out" / name).pixels == PIXELS).all()
    made_up.vol(source, PIXELS[::-1])
    assert "already exists" in octavo.convert(source, tmp_path / "out", to).failures[0]


@pytest.mark.parametrize("name", ["a.mha", "a.nii.gz", "a.nrrd", "depth.nii", "a.vol"])
def test_a_nifti_mask_lies_on_its_scan(tmp_path, model, name):
    writers = {"depth.nii": made_up.depth_last, "a.vol": made_up.vol}
    source = writers.get(name, lambda *both: made_up.itk(*both, turned=True))(
        tmp_path / name, PIXELS
    )
    mask = segmented(source, model, tmp_path)
    octavo.convert(tmp_path / "results", tmp_path / "out", "nifti")
    if name == "a.vol":
        octavo.convert(source, tmp_path / "out", "nifti")
        source = tmp_path / "out/a.nii.gz"
    ours, theirs = map(SimpleITK.ReadImage, (next(tmp_path.glob("out/*.mask.nii.gz")), source))
    for fact in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(ours, fact)() == pytest.approx(getattr(theirs, fact)(), abs=1e-6)
    assert sorted(ours.GetSpacing()) == pytest.approx(np.divide([AXIAL, LATERAL, APART], 1000))
    values, greys = map(SimpleITK.GetArrayFromImage, (ours, theirs))
    assert [greys[values == i].sum() for i in range(5)] == [
        PIXELS[mask == i].sum() for i in range(5)
    ]


def test_a_dicom_segmentation_refers_to_its_source(tmp_path, model):
    source = made_up.dicom(tmp_path / "a.dcm", PIXELS)
    mask, scan = segmented(source, model, tmp_path), pydicom.dcmread(source)
    octavo.convert(tmp_path / "results", tmp_path / "out", "dicom")
    ours = highdicom.seg.segread(tmp_path / "out/a.seg.dcm")
    read = ours.get_pixels_by_source_frame(scan.SOPInstanceUID, [1, 2, 3], combine_segments=True)
    assert (read == mask).all()
    assert (ours.FrameOfReferenceUID, ours.Laterality) == (scan.FrameOfReferenceUID, "L")
    place = ours.PerFrameFunctionalGroupsSequence[1].PlanePositionSequence[0].ImagePositionPatient
    assert place == [5, 7, -APART / 1000]
    assert NAME.encode() not in (tmp_path / "out/a.seg.dcm").read_bytes()
    octavo.convert(tmp_path / "results", tmp_path / "named", "dicom", identity=True)
    assert pydicom.dcmread(tmp_path / "named/a.seg.dcm").PatientName == NAME


def test_a_dicom_segmentation_of_a_lossy_scan_says_so(tmp_path, model):
    scan = pydicom.dcmread(source := made_up.dicom(tmp_path / "a.dcm", PIXELS))
    scan.LossyImageCompression = "01"
    scan.save_as(source)
    segmented(source, model, tmp_path)
    octavo.convert(tmp_path / "results", tmp_path / "out", "dicom")
    assert pydicom.dcmread(tmp_path / "out/a.seg.dcm").LossyImageCompression == "01"


def test_a_dicom_segmentation_of_another_format_needs_its_spacing(tmp_path, model):
    pages = [Image.fromarray(bscan) for bscan in PIXELS]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    mask = segmented(tmp_path / "a.tif", model, tmp_path)
    assert "--axial-um" in octavo.convert(tmp_path / "results", tmp_path, "dicom").failures[0]
    octavo.convert(tmp_path / "results", tmp_path, "dicom", facts=Facts(AXIAL, LATERAL, APART))
    volume = highdicom.seg.segread(tmp_path / "a.seg.dcm").get_volume(combine_segments=True)
    assert volume.spacing == pytest.approx(np.divide([APART, AXIAL, LATERAL], 1000))
    assert (volume.array[:: 1 if volume.position[2] == 0 else -1] == mask).all()


def test_nnunet_folds_validate_on_patients_that_nothing_has_seen(tmp_path):
    real = save_set(tmp_path / "real", [phantom(i, fluid=i % 2) for i in range(12)])
    octavo.synthesise(real, tmp_path / "made", 30, patient_pattern="p.")
    with pytest.raises(OctavoError, match="give the data set"):
        octavo.convert(tmp_path / "made", tmp_path, "nnunet")
    octavo.convert([tmp_path / "made", real], tmp_path, "nnU-Net", patient_pattern=r"p\d|syn")
    folder, scans = tmp_path / "Dataset001_Octavo", octavo.read_dataset(real).scans
    patient = {key: s.name[:2] for s in scans for key in (s.name.replace("_", "-"), s.digest())}
    bases = {
        s.name.replace("_", "-"): s.bases for s in octavo.read_dataset(tmp_path / "made").scans
    }
    folds = json.loads((folder / "splits_final.json").read_text())
    assert sorted(len(fold["val"]) for fold in folds) == [2, 2, 2, 2, 4]
    for fold in folds:
        trained = {
            patient[key] for case in fold["train"] for key in bases.get(case[6:], [case[6:]])
        }
        assert trained.isdisjoint(patient[case[6:]] for case in fold["val"])
        assert len(fold["train"]) > 15
    again = octavo.read_dataset(folder).scans
    assert len(again) == 42
    assert all((a.mask == b.mask).all() for a, b in zip(again, scans, strict=False))
