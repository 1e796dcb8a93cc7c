"""Writing DICOM segmentation objects: a binary frame for each label in each B-scan."""

import io
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds

from octavo.core.arrays import Bytes
from octavo.core.errors import OctavoError
from octavo.core.labels import LabelScheme
from octavo.core.scan import Spacing
from octavo.io.formats.volumes import TO_RAS

# The standard wants these present, and lets them be empty.
IDENTITY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
TISSUE, ALTERED = ("85756007", "SCT", "Tissue"), ("49755003", "SCT", "Abnormal structure")
PURPOSE = ("121322", "DCM", "Source image for image processing operation")
DERIVATION = ("113076", "DCM", "Segmentation")


def _item(**values: Any) -> Dataset:
    item = Dataset()
    for name, value in values.items():
        setattr(item, name, value)
    return item


def _code(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [_item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def _decimals(numbers: Sequence[float]) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]


def to_dicom(
    mask: Bytes, scheme: LabelScheme, record: dict[str, Any], version: str, identity: Dataset | None
) -> bytes:
    """A result, by its record. It refers to the frames of a DICOM source, if it had one."""
    anchor, now = record["anchor"], datetime.now()
    spacing = Spacing(record["axial_um"], record["lateral_um"], record["slice_um"])
    source = None
    if "SOPInstanceUID" in anchor:
        source = {f"Referenced{name}": anchor[name] for name in ("SOPClassUID", "SOPInstanceUID")}
    elif not (spacing.axial_um and spacing.lateral_um and (spacing.slice_um or len(mask) == 1)):
        raise OctavoError("DICOM needs the spacing; give --axial-um, --lateral-um and --slice-um")
    places, orientations = _planes(anchor, spacing, len(mask))

    held = np.array([Image.fromarray(page).histogram() for page in mask]) > 0
    frames = [
        (number, index, page)
        for number, index in enumerate(scheme.drawn, 1)
        for page in np.flatnonzero(held[:, index]).tolist()
    ] or [(1, next(iter(scheme.drawn)), 0)]
    each = []
    for number, _, page in frames:
        groups = _item(
            SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=number)],
            FrameContentSequence=[
                _item(
                    DimensionIndexValues=[number, page + 1],
                    InStackPositionNumber=page + 1,
                    StackID="1",
                )
            ],
        )
        if source:
            image = _item(**source, ReferencedFrameNumber=anchor["frames"][page] + 1)
            image.PurposeOfReferenceCodeSequence = _code(*PURPOSE)
            image.SpatialLocationsPreserved = "YES"
            groups.DerivationImageSequence = [
                _item(SourceImageSequence=[image], DerivationCodeSequence=_code(*DERIVATION))
            ]
        if places and orientations:
            groups.PlanePositionSequence = [_item(ImagePositionPatient=_decimals(places[page]))]
            groups.PlaneOrientationSequence = [
                _item(ImageOrientationPatient=_decimals(orientations[page]))
            ]
        each.append(groups)

    organisation = uid.generate_uid()
    data = _item(
        **{name: (identity or Dataset()).get(name, "") for name in IDENTITY},
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.SegmentationStorage,
        SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID=anchor.get("StudyInstanceUID") or uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        Modality="SEG",
        SeriesNumber=900,
        InstanceNumber=1,
        ContentLabel="OCTAVO",
        ContentDescription="For research, not diagnosis",
        ContentCreatorName="",
        ContentDate=now.strftime("%Y%m%d"),
        ContentTime=now.strftime("%H%M%S"),
        Manufacturer="Octavo",
        ManufacturerModelName="Octavo",
        DeviceSerialNumber=record["model"],
        SoftwareVersions=version,
        ImageType=["DERIVED", "PRIMARY"],
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        SegmentSequence=_segments(scheme, record.get("corrected", False)),
        DimensionOrganizationSequence=[_item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=[
            _item(
                DimensionOrganizationUID=organisation,
                DimensionIndexPointer=Tag(name),
                FunctionalGroupPointer=Tag(group),
            )
            for name, group in (
                ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
                ("InStackPositionNumber", "FrameContentSequence"),
            )
        ],
        SharedFunctionalGroupsSequence=[_measures(spacing)],
        PerFrameFunctionalGroupsSequence=each,
        NumberOfFrames=len(frames),
        Rows=mask.shape[1],
        Columns=mask.shape[2],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        LossyImageCompression=anchor.get("LossyImageCompression", "00"),
    )
    if identity is None and record["subject"]:
        data.PatientID = record["subject"][:64].replace("\\", "-")
    if record["eye"]:
        data.Laterality = {"OD": "R", "OS": "L"}[record["eye"]]
    if places and orientations:
        data.FrameOfReferenceUID = anchor.get("FrameOfReferenceUID") or uid.generate_uid()
        data.PositionReferenceIndicator = ""
    if source:
        series = _item(SeriesInstanceUID=anchor.get("SeriesInstanceUID", ""))
        series.ReferencedInstanceSequence = [_item(**source)]
        data.ReferencedSeriesSequence = [series]
    # Frames follow each other without padding, and any eight of them fill whole bytes.
    eights = (frames[start : start + 8] for start in range(0, len(frames), 8))
    bits = b"".join(
        np.packbits([mask[page] == index for _, index, page in eight], bitorder="little").tobytes()
        for eight in eights
    )
    data.add_new("PixelData", "OB", bits + bytes(len(bits) % 2))
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    file = io.BytesIO()
    data.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _planes(anchor: dict[str, Any], spacing: Spacing, count: int) -> tuple[Any, Any]:
    """Each B-scan's corner and directions: the source's, or else those of our NIfTI files."""
    if "SOPInstanceUID" in anchor:
        return anchor["places"], anchor["orientations"]
    affine = TO_RAS @ anchor["affine"] if "affine" in anchor else np.eye(4)
    apart, down, across = affine[:3, 2::-1].T[anchor.get("axes", [0, 1, 2])]
    apart, down, across = (way / np.linalg.norm(way) for way in (apart, down, across))
    step = apart * (spacing.slice_um or 0) / 1000
    return [affine[:3, 3] + page * step for page in range(count)], [[*across, *down]] * count


def _measures(spacing: Spacing) -> Dataset:
    if not (spacing.axial_um and spacing.lateral_um):
        return Dataset()
    sizes = _item(PixelSpacing=_decimals([spacing.axial_um / 1000, spacing.lateral_um / 1000]))
    if spacing.slice_um:
        sizes.SliceThickness = sizes.SpacingBetweenSlices = _decimals([spacing.slice_um / 1000])[0]
    else:  # The standard wants a nominal thickness, even of a lone B-scan.
        sizes.SliceThickness = sizes.PixelSpacing[1]
    return _item(PixelMeasuresSequence=[sizes])


def _segments(scheme: LabelScheme, corrected: bool) -> list[Dataset]:
    return [
        _item(
            SegmentNumber=number,
            SegmentLabel=label.name[:64].replace("\\", "-"),
            SegmentAlgorithmType="SEMIAUTOMATIC" if corrected else "AUTOMATIC",
            SegmentAlgorithmName="Octavo",
            SegmentedPropertyCategoryCodeSequence=_code(*kind),
            SegmentedPropertyTypeCodeSequence=_code(*kind),
        )
        for number, label in enumerate(scheme.drawn.values(), 1)
        for kind in [ALTERED if label in scheme.regions and not label.interrupts else TISSUE]
    ]
