"""The parts of a report. The page template renders tables, and `assets/` draws charts."""

import base64
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

# A box runs from the minimum through the quartiles to the maximum.
BOX_QUANTILES = [0, 0.25, 0.5, 0.75, 1]


@dataclass(frozen=True)
class Cell:
    """A number as text. `shade` runs from 0 to 1 along the table's palette."""

    text: str
    shade: float | None = None
    value: float | None = None


@dataclass(frozen=True)
class TargetLink:
    """A cell that opens the series of `key`: a sector, a region and a scheme's display name."""

    text: str
    key: tuple[str, str, str]


@dataclass(frozen=True)
class Table:
    """Text and `Cell`s. `palette` is `error` (blue to red) or `amount` (white to blue).

    The first `key_count` columns name a row, and are repeated if a narrow page splits the table.
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    palette: str = "error"
    key_count: int = 1
    is_sortable: bool = False


@dataclass(frozen=True)
class Chart:
    """Plain data for the function of `assets/` that `kind` names."""

    kind: str
    data: Mapping[str, Any]


@dataclass(frozen=True)
class Figure:
    """One view for each tuple of the reader's `choices`; the first is shown first.

    `paper` names the figure of Takakura et al. (2021) that this one corresponds to.
    """

    title: str
    caption: str
    views: Mapping[Any, Table | Chart]
    choices: tuple[str, ...] = ()
    paper: str = ""


def format_number(value: float, spec: str = ".3f", shade: float | None = None) -> Cell:
    """Return a cell that shows `value` in the format `spec`, or a dash if it is not finite."""
    if not math.isfinite(value):
        return Cell("\N{EN DASH}")
    text = format(value, f"z{spec}" if abs(value) < 1e9 else ".1e")
    return Cell(text, None if shade is None else round(min(max(shade, 0), 1), 2), value)


def format_rsr(value: float) -> Cell:
    return format_number(value, shade=value)


def build_heat_table(table: pd.DataFrame, index_heading: str, palette: str = "error") -> Table:
    """Return a table of RSRs, shaded by their values."""
    rows = [[name, *map(format_rsr, values)] for name, *values in table.itertuples()]
    return Table([index_heading, *table.columns], rows, palette)


def round_values(values: Iterable[float]) -> list[float | None]:
    """Round to five significant digits. NaN, which JSON lacks, becomes None."""
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values]


def encode_base64(data: bytes) -> str:
    """Return `data` as text for `decodeBase64` in `assets/drawing.js`."""
    return base64.b64encode(data).decode()


def compress_bytes(data: bytes) -> str:
    """Return `data` as text for `decompressBytes` in `assets/drawing.js`."""
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return encode_base64(compressor.compress(data) + compressor.flush())


def build_box_chart(
    quantiles: pd.DataFrame,
    legend: Sequence[tuple[str, str]],
    categories: Mapping[Any, str],
    axis_titles: tuple[str, str],
) -> Chart:
    """Return box plots of `quantiles`: rows by (emulator, category), columns `BOX_QUANTILES`.

    `legend` has each emulator's name and colour, and `categories` each category's display name.
    """
    by_key = dict(zip(quantiles.index, quantiles.to_numpy().tolist(), strict=True))
    data = [[round_values(by_key.get((name, key), [])) for key in categories] for name, _ in legend]
    names, (x, y) = list(categories.values()), axis_titles
    return Chart("boxes", {"legend": legend, "categories": names, "boxes": data, "x": x, "y": y})
