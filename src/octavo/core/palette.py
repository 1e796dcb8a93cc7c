"""Colours that readers with colour blindness can tell apart (Okabe and Ito's set)."""

type Colour = tuple[int, int, int]

_LINES = ((86, 180, 233), (230, 159, 0), (0, 158, 115), (240, 228, 66), (204, 121, 167))
_AREAS = ((0, 114, 178), (213, 94, 0), (240, 228, 66), (0, 158, 115))


def layer_colour(place: int) -> Colour:
    """For the layer or boundary at this place from the top. Each round of hues is paler."""
    turn, hue = divmod(place, len(_LINES))
    red, green, blue = (round(255 - (255 - part) * 0.7**turn) for part in _LINES[hue])
    return red, green, blue


def region_colour(place: int) -> Colour:
    """For the region at this place in a scheme."""
    return _AREAS[place % len(_AREAS)]
