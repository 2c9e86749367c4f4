"""One colour for each emulator, in the report and in Matplotlib figures."""

import colorsys
from collections.abc import Iterable

PALETTE = (
    *("#e06a1b", "#1668a8", "#1a9a78", "#c2478f", "#d9a711"),
    *("#58b0e0", "#7553b8", "#8a5a3c", "#7d8a96", "#87ad2c"),
)
SIMULATED_COLOR = "#1d2733"
# Hues that are this fraction of the circle apart never repeat.
GOLDEN_RATIO_CONJUGATE = 0.618034


def assign_colors(names: Iterable[str]) -> dict[str, str]:
    """Return a distinct hexadecimal colour for each of `names`. The first ones differ most."""
    return {
        name: PALETTE[index] if index < len(PALETTE) else _generate_color(index)
        for index, name in enumerate(names)
    }


def _generate_color(index: int) -> str:
    channels = colorsys.hls_to_rgb(index * GOLDEN_RATIO_CONJUGATE % 1, 0.3 + index % 3 * 0.12, 0.6)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
