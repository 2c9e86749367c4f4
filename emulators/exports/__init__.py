"""Exports of an emulator to other languages, to optimisers and to a table of coefficients.

`selection` reduces a model to the requested targets, and `routines` traces its forward pass. `c`,
`julia` and `pyomo` translate that trace, and insert it in a template that steps through the years.
"""

import logging
import re
from pathlib import Path

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.exports import c, julia, pyomo, table
from emulators.exports.selection import TargetSelection
from emulators.tables.output_writer import OutputWriter

logger = logging.getLogger(__name__)

SOURCE_GENERATORS = {
    "c": c.generate_source,
    "julia": julia.generate_source,
    "pyomo": pyomo.generate_source,
}
FORMATS_BY_SUFFIX = {".c": "c", ".jl": "julia", ".py": "pyomo", ".csv": "csv", ".xlsx": "csv"}


def export(selection: TargetSelection, path: Path, to: str | None, *, force: bool = False) -> None:
    """Write the selected targets as source code or as a table of coefficients.

    Args:
        selection: The result of `select_targets`.
        path: The output file. Its stem becomes the name of the C functions or the Julia module.
        to: "c", "julia", "pyomo" or "csv", or None for the format of the suffix of `path`.
        force: Whether to replace a file that Emulith did not write.

    Raises:
        EmulithError: If the format is unknown, contradicts the suffix or cannot represent the
            emulator, or if `path` may not be replaced.
    """
    export_format = _resolve_format(path, to)
    writer = OutputWriter([path], force=force)
    if export_format == "csv":
        writer.write_table(table.build_table(selection), path)
    else:
        source = SOURCE_GENERATORS[export_format](selection, _make_identifier(path.stem))
        writer.write_text(source, path)
    logger.info("Exported %d targets to %s as %s.", len(selection.targets), path, export_format)


def _resolve_format(path: Path, requested_format: str | None) -> str:
    suffix_format = FORMATS_BY_SUFFIX.get(path.suffix.lower())
    export_format = requested_format or suffix_format
    if export_format is None:
        raise EmulithError(
            f"The suffix of {path.name} identifies no export format. "
            f"Use one of {format_list(FORMATS_BY_SUFFIX)}, or pass `to` (`--to`)."
        )
    formats = dict.fromkeys(FORMATS_BY_SUFFIX.values())
    if export_format not in formats:
        raise make_unknown_name_error("export format", export_format, formats)
    if export_format != suffix_format and (suffix_format or path.suffix == ".emu"):
        raise EmulithError(f"{path.name} has the wrong suffix for an export to {export_format}.")
    return export_format


def _make_identifier(stem: str) -> str:
    """Return the emulator's name in generated code, so that a program can link several."""
    name = "_".join(re.findall("[a-z0-9]+", stem.lower()))
    return name if name[:1].isalpha() else f"emulator_{name}".rstrip("_")
