"""Writing a command's tables and plots."""

import io
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from emulators.tables.output_writer import OutputWriter
from training.processes import map_in_processes

type FigureFactory = Callable[[], Figure]


def list_output_paths(
    output_directory: Path, table_names: Iterable[str], figure_names: Iterable[str]
) -> list[Path]:
    """Return the paths that `write_files` uses for these names.

    Args:
        output_directory: The directory of the files.
        table_names: The tables' names, without a suffix.
        figure_names: The figures' names, without a suffix.

    Returns:
        The tables' paths, followed by the figures'.
    """
    return [
        *(output_directory / f"{name}.csv" for name in table_names),
        *(output_directory / f"{name}.png" for name in figure_names),
    ]


def write_files(
    output_directory: Path,
    tables: Mapping[str, pd.DataFrame],
    figures: Iterable[tuple[str, Figure | FigureFactory]],
    dpi: int = 120,
    writer: OutputWriter | None = None,
) -> list[Path]:
    """Write each table as `NAME.csv` and each figure as `NAME.png`.

    Args:
        output_directory: The directory of the files.
        tables: The tables, by name.
        figures: (name, figure) pairs, rendered on all cores. A factory is also called there.
        dpi: The figures' resolution, in dots per inch.
        writer: The command's writer, which knows its inputs and `--force`.

    Returns:
        The paths written.

    Raises:
        EmulithError: If `writer` refuses to replace a file.
    """
    writer = writer or OutputWriter([])
    paths = list_output_paths(output_directory, tables, [])
    for table, path in zip(tables.values(), paths, strict=True):
        writer.write_table(table, path)
    figures_by_name = dict(figures)
    images = map_in_processes(partial(_render_png, dpi=dpi), list(figures_by_name.values()))
    image_paths = list_output_paths(output_directory, [], figures_by_name)
    for image, path in zip(images, image_paths, strict=True):
        with writer.replace_file(path) as temporary:
            temporary.write_bytes(image)
    return paths + image_paths


def _render_png(source: Figure | FigureFactory, dpi: int) -> bytes:
    figure = source if isinstance(source, Figure) else source()
    # With a layout engine, `savefig` would draw the figure twice.
    if layout_engine := figure.get_layout_engine():
        figure.set_dpi(dpi)
        layout_engine.execute(figure)
        figure.set_layout_engine(None)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()
