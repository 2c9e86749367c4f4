"""The writer of every command's output files."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from emulators.data.atomic_write import is_recorded, write_atomically
from emulators.data.errors import EmulithError, format_list
from emulators.tables.patterns import find_matching_files
from emulators.tables.writing import get_table_suffix, serialize_table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

logger = logging.getLogger(__name__)


class OutputWriter:
    """Writes files atomically, and refuses to replace those that are not Emulith's to replace.

    Create it before the expensive work: it raises EmulithError if one of `paths` cannot be
    written. Each path is checked again when it is written.

    `inputs` are the command's sources: paths, patterns, Datasets, or nested lists of them. Other
    values, such as None, are ignored. An input is never replaced. `force` allows replacing a file
    that no command wrote, or that was modified since.
    """

    def __init__(
        self, paths: Iterable[str | Path], *, inputs: Iterable[object] = (), force: bool = False
    ) -> None:
        self.force = force
        self._input_paths = [*_find_input_paths(inputs)]
        self.check_paths(paths)

    def check_paths(self, paths: Iterable[str | Path]) -> None:
        """Check that files may be written.

        Args:
            paths: The output files.

        Raises:
            EmulithError: If one cannot be written or must not be replaced.
        """
        unrecorded_paths = []
        for path in (Path(path).expanduser() for path in paths):
            _check_writable(path)
            if not path.exists():
                continue
            if self.is_input(path):
                raise EmulithError(
                    f"{path} is an input of this command, and is never replaced. "
                    "Choose another path with --out."
                )
            # An empty file, such as one from mktemp, has no content to lose.
            if not self.force and path.stat().st_size and not is_recorded(path):
                unrecorded_paths.append(path)
        if unrecorded_paths:
            raise EmulithError(
                f"Refusing to replace {format_list(unrecorded_paths)}: not written by Emulith, or "
                "modified since. Choose another path with --out, or add --force (force=True)."
            )

    def is_input(self, path: Path) -> bool:
        """Test whether a file is an input of the command.

        Args:
            path: An existing file.

        Returns:
            Whether it is, under any name or link.
        """
        return any(source.exists() and source.samefile(path) for source in self._input_paths)

    @contextmanager
    def replace_file(self, path: str | Path) -> Iterator[Path]:
        """Write a file atomically, and log its path.

        Args:
            path: The output file.

        Yields:
            A temporary path with the same suffix, which replaces `path` on success.

        Raises:
            EmulithError: If `path` must not be replaced.
        """
        with write_atomically(path, record=True) as temporary:
            yield temporary
            self.check_paths([path])
        logger.info("Wrote %s", path)

    def write_text(self, text: str, path: str | Path) -> None:
        """Write text as UTF-8 with LF line endings.

        Args:
            text: The content.
            path: The output file.

        Raises:
            EmulithError: If `path` must not be replaced.
        """
        with self.replace_file(path) as temporary:
            temporary.write_text(text, encoding="utf-8", newline="\n")

    def write_table(self, table: pd.DataFrame | xr.Dataset, path: str | Path) -> None:
        """Write a table in the format of the path's suffix.

        Args:
            table: The data.
            path: The output file.

        Raises:
            EmulithError: If the format is unknown, or `path` must not be replaced.
        """
        get_table_suffix(path)
        with self.replace_file(path) as temporary:
            serialize_table(table, temporary)


def _find_input_paths(sources: Iterable[object]) -> Iterator[Path]:
    for source in sources:
        if isinstance(source, list | tuple):
            yield from _find_input_paths(source)
        elif isinstance(source, str | os.PathLike):
            # "#" is either part of a file name or the start of a worksheet's name.
            pattern = os.fspath(source)
            ends = [index for index, character in enumerate(pattern) if character == "#"]
            for end in [*ends, len(pattern)]:
                with suppress(EmulithError):  # The reader reports a pattern that matches nothing.
                    yield from (path for path, _ in find_matching_files(pattern[:end]))
        elif isinstance(encoding := getattr(source, "encoding", None), dict):
            yield from _find_input_paths([encoding.get("source")])


def _check_writable(path: Path) -> None:
    if path.exists() and not path.is_file():
        kind = "a directory" if path.is_dir() else "not a regular file"
        raise EmulithError(f"Cannot write {path}: it is {kind}.")
    directory = next(parent for parent in path.resolve().parents if parent.exists())
    if not directory.is_dir():
        raise EmulithError(f"Cannot write {path}: {directory} is a file, not a directory.")
    if not os.access(directory, os.W_OK):
        raise EmulithError(f"Cannot write {path}: no write permission for {directory}.")
