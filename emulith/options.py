"""Command-line options that several commands share."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from emulators import Emulator


def add_force_option(parser: argparse.ArgumentParser) -> None:
    """Add `--force`, which sets `arguments.force`."""
    parser.add_argument(
        "--force",
        action="store_true",
        default=False,
        help="replace files that Emulith did not write (never the command's inputs)",
    )


def add_column_option(parser: argparse.ArgumentParser) -> None:
    """Add `--column`, which sets `arguments.column` to (source name, canonical name) pairs."""
    parser.add_argument(
        "--column",
        type=_parse_renaming,
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="rename a column, or a value of `variable`, such as Jahr=year",
    )


def add_level_option(parser: argparse._ActionsContainer) -> None:
    """Add `--level` to a parser or a group of options, which sets `arguments.level`."""
    parser.add_argument(
        "--level",
        type=float,
        default=0.9,
        metavar="FRACTION",
        help="the fraction of simulated values that an interval should contain (default: 0.9)",
    )


def add_driver_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say how an emulator reads drivers, for `read_driver_options`."""
    parser.add_argument(
        "--baseline",
        type=_parse_baseline_mean,
        action="extend",
        nargs="+",
        default=[],
        metavar="[NAME=]MEAN",
        help="your series' mean over a base period that it does not cover: "
        "0.79, global_temperature=0.79 or gdp[USA]=13000",
    )
    parser.add_argument(
        "--units",
        type=parse_assignment,
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=UNIT",
        help="the unit of your drivers, where the table does not state it",
    )
    add_column_option(parser)
    parser.add_argument(
        "--extrapolate", action="store_true", help="accept inputs far outside the training range"
    )


def read_driver_options(arguments: argparse.Namespace, emulator: Emulator) -> dict[str, Any]:
    """Return the options of `add_driver_options` as keyword arguments of `emulator.predict`."""
    return {
        "baseline": _build_baseline(emulator, arguments.baseline),
        "units": dict(arguments.units),
        "extrapolate": arguments.extrapolate,
        "columns": dict(arguments.column),
    }


def parse_assignment(text: str) -> tuple[str, str]:
    """Split `NAME=VALUE` at its first `=`."""
    name, _, value = text.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _parse_renaming(text: str) -> tuple[str, str]:
    """Split `OLD=NEW` at its last `=`, since a heading may contain one."""
    source_name, _, canonical_name = text.rpartition("=")
    if not source_name or not canonical_name:
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return source_name, canonical_name


def _parse_baseline_mean(text: str) -> tuple[str, str | None, float]:
    """Parse `[NAME[[REGION]]=]MEAN` into (variable, region, mean)."""
    column, _, number = text.rpartition("=")
    match = re.fullmatch(r"(.+?)\[(.+)\]", column)
    variable, region = match.groups() if match else (column, None)
    try:
        return variable, region, float(number)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor NAME=NUMBER") from None


def _build_baseline(
    emulator: Emulator, means: list[tuple[str, str | None, float]]
) -> dict[str, Any]:
    from emulators import EmulithError
    from emulators.model.baseline import normalize_baseline

    scalar_means: dict[str, Any] = {}
    regional_means: dict[str, dict[str, float]] = {}
    for name, region, mean in means:
        if region:
            regional_means.setdefault(name, {})[region] = mean
        else:
            scalar_means |= normalize_baseline(emulator.inputs, {name: mean} if name else mean)
    if scalar_means.keys() & regional_means.keys() or len(scalar_means) + sum(
        map(len, regional_means.values())
    ) < len(means):
        raise EmulithError("--baseline gives the same input twice.")
    return scalar_means | regional_means
