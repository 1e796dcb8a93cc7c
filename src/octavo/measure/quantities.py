"""Every number of one scan."""

from collections.abc import Iterator

import numpy as np

from octavo.core.names import layer_between
from octavo.measure.case import Case
from octavo.measure.choroid import vascularity
from octavo.measure.number import Number, Wanted
from octavo.measure.regions import regions


def _thicknesses(case: Case, wanted: Wanted) -> Iterator[Number]:
    spans = dict(case.structures)
    for span in (case.span(*pair) for pair in wanted.between):
        if span not in spans.values():
            spans[layer_between(*span)] = span
    if not spans:
        return
    zones, axial = case.zones, case.scan.spacing.axial_um
    values = np.array([case.rows_between(span) for span in spans.values()]) * (axial or 1)
    means, coverages = (part.tolist() for part in zones.means(values, wanted.min_coverage))
    unit = "um" if axial else "px"
    for place, (name, span) in enumerate(spans.items()):
        rest = (*span, not case.unchecked.isdisjoint((name, *span)))
        each = zip(zones.names, means[place], coverages[place], zones.sizes.tolist(), strict=True)
        for zone, mean, coverage, size in each:
            yield Number(name, zone, "thickness", mean, unit, *rest)
            if zones.mesh and axial:
                yield Number(name, zone, "volume", mean * size / 1000, "mm3", *rest)
            yield Number(name, zone, "coverage", coverage, "", *rest)
        if wanted.profiles and case.scan.shape[0] == 1:
            for column, value in enumerate(values[place, 0].tolist()):
                yield Number(name, f"column_{column}", "thickness", value, unit, *rest)


def _fovea(case: Case, wanted: Wanted) -> Iterator[Number]:
    if (centre := case.zones.centre) and centre.confidence is not None:
        yield Number("fovea", "all", "confidence", centre.confidence, "")


MEASURES = (_thicknesses, regions, vascularity, _fovea)


def numbers(case: Case, wanted: Wanted) -> list[Number]:
    """In the order of a table's rows."""
    return [number for measure in MEASURES for number in measure(case, wanted)]
