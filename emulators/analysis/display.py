"""How results are shown: their reprs, their figures and a progress bar."""

from __future__ import annotations

import html
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pandas as pd

from emulators.data.errors import import_optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from tqdm import tqdm

MAX_SUMMARY_ROWS = 20
PRIOR_COLOR = "0.78"
POSTERIOR_COLOR = "C0"


class AnalysisResult(ABC):
    """A result with a one-line repr, and a summary for `print` and for notebooks."""

    notes: tuple[str, ...]

    @abstractmethod
    def describe(self) -> str:
        """Return one line that says what the result holds."""

    @abstractmethod
    def summarize(self) -> pd.DataFrame:
        """Return a small table of the main figures."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.describe()}>"

    def __str__(self) -> str:
        table = self.summarize().to_string(float_format="{:.3g}".format, max_rows=MAX_SUMMARY_ROWS)
        return "\n".join([f"{self.describe()}.", table, *self.notes])

    def _repr_html_(self) -> str:
        table = self.summarize().to_html(float_format="{:.3g}".format, max_rows=MAX_SUMMARY_ROWS)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<p><b>{html.escape(self.describe())}</b></p>{table}{notes}"


@contextmanager
def create_panels(
    panel_count: int, max_column_count: int = 4, panel_size: tuple[float, float] = (3.0, 2.4)
) -> Iterator[tuple[Figure, list[Axes]]]:
    """Yield a figure and its panels. Text drawn within the context is never parsed as TeX."""
    matplotlib = import_optional("matplotlib", "analysis")
    from matplotlib.figure import Figure

    row_count = math.ceil(panel_count / max_column_count)
    column_count = math.ceil(panel_count / row_count)
    size = max(6.4, panel_size[0] * column_count), panel_size[1] * row_count + 0.6
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style):
        figure = Figure(figsize=size, layout="constrained")
        yield (
            figure,
            [figure.add_subplot(row_count, column_count, i + 1) for i in range(panel_count)],
        )


def create_progress_bar(description: str, total: float, is_shown: bool) -> tqdm:
    """Return a bar on standard error that shows the completed fraction of `total`."""
    return import_optional("tqdm", "analysis").tqdm(
        total=total,
        desc=description,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        disable=not is_shown,
    )
