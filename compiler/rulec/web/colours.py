"""A colour for each class."""

from colorsys import hls_to_rgb

# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
_CHOSEN = [
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#d9cc1e",
    "#7a5fc0",
    "#8c6239",
    "#8fc95f",
    "#a8204f",
    "#8a94a0",
    "#28359b",
    "#ffb3a0",
    "#1d5c2e",
    "#f032e6",
    "#3fe0d0",
    "#6b6b00",
    "#c9b3ff",
    "#ff2e3a",
]
_GOLDEN_TURN = 0.381966  # successive hues stay far apart


def class_colours(count: int) -> list[str]:
    others = (hls_to_rgb(place * _GOLDEN_TURN % 1, (0.35, 0.55, 0.75)[place % 3], 0.6) for place in range(count))
    return [*_CHOSEN, *("#" + bytes(round(255 * part) for part in own).hex() for own in others)][:count]
