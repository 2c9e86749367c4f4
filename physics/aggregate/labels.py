"""The scenario labels of input files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from emulators.data.errors import EmulithError, format_list
from emulators.tables import normalize_label
from emulators.tables.patterns import find_matching_files

type Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
# A scenario's (name, value) pairs, sorted by name.
type Labels = tuple[tuple[str, str], ...]

_RESERVED_NAMES = {"year", "region", "sector", "value", "variable", "unit"}


def list_paths(files: Files) -> list[str]:
    """Return one path, or several, as a list of strings."""
    return [
        os.fspath(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)
    ]


def find_labeled_files(files: Files, labels: Mapping[str, str] | None) -> list[tuple[Path, Labels]]:
    """Return each file that `files` matches, with the labels in its name and `labels`."""
    constant_labels = {name: str(value) for name, value in (labels or {}).items()}
    labeled_files: list[tuple[Path, Labels]] = []
    for pattern in list_paths(files):
        for path, file_labels in find_matching_files(pattern):
            if repeated_names := file_labels.keys() & constant_labels.keys():
                raise EmulithError(
                    f"{format_list(repeated_names)} is both in {pattern} and given as a label."
                )
            labeled_files.append((path, tuple(sorted((file_labels | constant_labels).items()))))
    name_sets = {tuple(name for name, _ in file_labels) for _, file_labels in labeled_files}
    if len(name_sets) != 1:
        description = (
            " and ".join(f"({format_list(label_names)})" for label_names in sorted(name_sets))
            or "no files"
        )
        raise EmulithError(f"All files need the same label names; got {description}.")
    if reserved := _RESERVED_NAMES.intersection(*name_sets):
        raise EmulithError(f"{format_list(reserved)} cannot be a label. In a pattern, put * there.")
    return list(dict.fromkeys(labeled_files))


def prepend_history[Item](
    scenarios: Mapping[Labels, list[Item]], history: Mapping[str, str]
) -> dict[Labels, list[Item]]:
    """Return the scenarios that lack the labels in `history`, each after its history's items."""
    if not history:
        return dict(scenarios)

    def normalize_labels(labels: Mapping[str, str]) -> frozenset[tuple[str, str]]:
        return frozenset((name, normalize_label(value)) for name, value in labels.items())

    items_by_key = {
        normalize_labels(dict(scenario_labels)): items
        for scenario_labels, items in scenarios.items()
    }
    joined_scenarios = {}
    for scenario_labels, items in scenarios.items():
        history_labels = {**dict(scenario_labels), **history}
        if normalize_labels(history_labels) not in items_by_key:
            raise EmulithError(
                f"No files contain the history{format_labels(tuple(history_labels.items()))}."
            )
        if normalize_labels(history_labels) != normalize_labels(dict(scenario_labels)):
            joined_scenarios[scenario_labels] = (
                items_by_key[normalize_labels(history_labels)] + items
            )
    if not joined_scenarios:
        raise EmulithError("All files are history: no scenario follows it.")
    return joined_scenarios


def format_labels(labels: Labels) -> str:
    """Format `labels` to follow a noun in a message, such as ` (gcm=A, rcp=rcp26)`."""
    return f" ({', '.join(f'{name}={value}' for name, value in labels)})" if labels else ""
