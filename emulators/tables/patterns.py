"""File name patterns with wildcards and labels, such as `runs/{gcm}_*.csv`."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from emulators.data.errors import EmulithError

_LABEL = re.compile(r"\{([^{}/]+)\}")


def find_matching_files(pattern: str) -> Iterator[tuple[Path, dict[str, str]]]:
    """Expand a pattern.

    Args:
        pattern: A path, a glob, or a pattern with labels.

    Yields:
        Each matching file, with the labels in its path.

    Raises:
        EmulithError: If nothing matches, or a path matches in two ways.
    """
    path = Path(pattern).expanduser()
    if path.exists() or not re.search(r"[*?{]", pattern):
        yield path, {}
        return
    pattern = path.as_posix()
    names = _LABEL.findall(pattern)
    wildcards = _LABEL.sub("*", pattern).replace("[", "[[]")
    match_count = 0
    for file_name in sorted(glob.glob(re.sub(r"\*+", "*", wildcards))):  # noqa: PTH207
        path = Path(file_name)
        shortest, longest = (
            re.fullmatch(_build_regex(pattern, is_lazy=is_lazy), path.as_posix())
            for is_lazy in (True, False)
        )
        if not shortest or not longest or path.name.startswith("~$"):  # Excel's lock file
            continue
        label_sets = [
            dict(zip(names, match.groups(), strict=True)) for match in (shortest, longest)
        ]
        if label_sets[0] != label_sets[1]:
            raise EmulithError(
                f"{path} matches {pattern} in two ways: {label_sets[0]} and {label_sets[1]}. "
                "Make the pattern more specific, or separate the labels by other characters."
            )
        match_count += 1
        yield path, label_sets[0]
    if not match_count:
        raise EmulithError(f"No file matches {pattern}.")


def _build_regex(pattern: str, *, is_lazy: bool) -> str:
    """Translate `pattern` into a regex whose labels match lazily or greedily."""
    quantifier = "+?" if is_lazy else "+"
    wildcard_regexes = {"*": "[^/]*" if is_lazy else "[^/]*?", "?": "[^/]"}
    groups: dict[str, int] = {}
    regex = ""
    for token in re.split(r"(\{[^{}/]+\}|[*?])", pattern):
        if not _LABEL.fullmatch(token):
            regex += wildcard_regexes.get(token) or re.escape(token)
        elif token in groups:
            regex += f"((?P=g{groups[token]}))"
        else:
            regex += f"(?P<g{groups.setdefault(token, len(groups))}>[^/]{quantifier})"
    return regex
