"""Size limits of files and arrays."""

from pathlib import Path

from emulators.data.errors import EmulithError

# 4 GB as float64: 300 times Takakura et al.'s 170 targets, 100 scenarios and 95 years.
MAX_VALUE_COUNT = 500_000_000
MAX_FILE_BYTES = 5 * 10**9


def check_size(
    value_count: int, description: str, advice: str = "Split it, and use a part."
) -> None:
    """Check an array's size before it is allocated.

    Args:
        value_count: The number of values.
        description: The subject of the error message.
        advice: Its last sentence.

    Raises:
        EmulithError: If `value_count` exceeds `MAX_VALUE_COUNT`.
    """
    if value_count > MAX_VALUE_COUNT:
        raise EmulithError(
            f"{description} would take {value_count:,} values, and the limit is "
            f"{MAX_VALUE_COUNT:,}. {advice}"
        )


def check_file(path: Path) -> None:
    """Check a file before it is opened.

    Args:
        path: The file.

    Raises:
        EmulithError: If it is a directory, is missing, or exceeds `MAX_FILE_BYTES`.
    """
    if path.is_dir():
        raise EmulithError(f"{path} is a directory. Name its files, as in {path / '*.csv'}.")
    if not path.exists():
        raise EmulithError(f"{path} does not exist.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise EmulithError(
            f"{path} has {size / 1e9:.1f} GB, and the limit is {MAX_FILE_BYTES / 1e9:g} GB. "
            "Split it, and use a part."
        )
