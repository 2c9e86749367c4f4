"""Atomic file replacement, and the record of which files Emulith's commands wrote."""

import json
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# One per output directory, so that it is copied and moved together with the outputs.
RECORD_NAME = ".emulith-outputs"
CHECKSUM_BLOCK_BYTES = 1 << 20
# Keeps the suffix of a temporary file's name within the file system's limit of 255 bytes.
MAX_TEMPORARY_SUFFIX_LENGTH = 50


@contextmanager
def write_atomically(path: str | Path, *, record: bool = False) -> Iterator[Path]:
    """Yield a temporary path with `path`'s suffix, and rename it to `path` on success.

    A symbolic link is followed, and an existing file's permissions are kept. With `record`, the new
    content is added to the directory's record, so that `is_recorded` recognises it.

    Args:
        path: The destination.
        record: Add the content to the directory's record.

    Yields:
        The temporary path to write to.
    """
    suffix = Path(path).name[-MAX_TEMPORARY_SUFFIX_LENGTH:]
    path = Path(path).expanduser().resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{suffix}")
    try:
        yield temporary
        if record:
            # Recorded before the rename, so that an interruption never leaves an unrecorded output.
            record_output(path, temporary)
        with suppress(OSError):  # `path` is new, or its file system has no permissions.
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def record_output(path: Path, content_path: Path) -> None:
    """Record that a command wrote the content of `content_path` to `path`.

    Args:
        path: The output file.
        content_path: The file that currently has its content.
    """
    entry = _build_entry(path.name, content_path)
    # In a shared directory the record may belong to another user. The output is then unrecorded.
    with suppress(PermissionError):
        if entry not in _read_record(path.parent):
            # Appending needs no lock between concurrent commands.
            with (path.parent / RECORD_NAME).open("ab") as file:
                file.write(entry + b"\n")


def is_recorded(path: Path) -> bool:
    """Look up a file in its directory's record of outputs.

    Args:
        path: An existing file.

    Returns:
        Whether a command wrote this content under this name.
    """
    path = path.resolve()
    entries = _read_record(path.parent)
    return bool(entries) and _build_entry(path.name, path) in entries


def _read_record(directory: Path) -> list[bytes]:
    try:
        return (directory / RECORD_NAME).read_bytes().splitlines()
    except FileNotFoundError:
        return []


def _build_entry(name: str, content_path: Path) -> bytes:
    """Return a line of JSON with `name` and the size and CRC-32 of `content_path`."""
    checksum = 0
    with content_path.open("rb") as file:
        while block := file.read(CHECKSUM_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
        return json.dumps({"name": name, "bytes": file.tell(), "crc32": checksum}).encode()
