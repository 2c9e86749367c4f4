"""The exception for invalid input, and the error messages that modules share."""

import difflib
import importlib
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from types import ModuleType

MAX_KNOWN_NAMES = 20
MAX_KNOWN_NAMES_LENGTH = 360


class EmulithError(ValueError):
    """An error in the user's input. The command line prints it without a traceback."""


def format_list(items: Iterable[object], max_item_count: int = 8) -> str:
    """Format a list for a message.

    Args:
        items: The items.
        max_item_count: The number of items to show.

    Returns:
        The first items, comma-separated, with a count of the rest.
    """
    names = [str(item) for item in items]
    suffix = f" and {len(names) - max_item_count} more" if len(names) > max_item_count else ""
    return ", ".join(names[:max_item_count]) + suffix


def make_unknown_name_error(kind: str, name: object, known_names: Iterable[object]) -> EmulithError:
    """Build the error for a name that is not among the known ones.

    Args:
        kind: What the name identifies, such as "label".
        name: The unknown name.
        known_names: The valid names.

    Returns:
        An error that suggests the closest match.
    """
    names = [str(item) for item in known_names]
    close_matches = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close_matches[0]!r}?" if close_matches else ""
    lengths = accumulate(len(known_name) + 2 for known_name in names[:MAX_KNOWN_NAMES])
    listed_count = max(1, sum(length <= MAX_KNOWN_NAMES_LENGTH for length in lengths))
    listed_names = [known_name[:MAX_KNOWN_NAMES_LENGTH] for known_name in names]
    listing = format_list(listed_names, listed_count) or "none"
    return EmulithError(f"Unknown {kind} {name!r}.{hint} Known: {listing}.")


def make_missing_extra_error(module: str, extra: str) -> EmulithError:
    """Build the error for an optional library that is not installed.

    Args:
        module: The library.
        extra: The extra that installs it.

    Returns:
        An error with the install command.
    """
    return EmulithError(
        f"This needs {module}, which is not installed. "
        f'In a clone of Emulith, run: pip install ".[{extra}]"'
    )


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional library.

    Args:
        module: The module's name.
        extra: The extra that installs it.

    Returns:
        The module.

    Raises:
        EmulithError: If it is not installed.
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise make_missing_extra_error(error.name or module, extra) from error


def make_damaged_file_error(path: Path, error: Exception) -> EmulithError:
    """Build the error for a file that cannot be parsed.

    Args:
        path: The file.
        error: The parser's exception.

    Returns:
        An error that names both.
    """
    return EmulithError(f"{path} is damaged, or not what its suffix says: {error}")
