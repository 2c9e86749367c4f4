"""Score an emulator on new simulations: r, RMSE, RSR, bias and the intervals' coverage."""

from __future__ import annotations

import argparse
import math
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from emulith.options import (
    add_driver_options,
    add_force_option,
    add_level_option,
    read_driver_options,
)

if TYPE_CHECKING:
    import pandas as pd

MAX_LOGGED_SECTORS = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("emulator", help="a pretrained name, .emu file or MLflow URI")
    parser.add_argument(
        "drivers", nargs="*", help="tables of drivers, unless the impacts have them"
    )
    parser.add_argument("impacts", help="the table of simulated impacts")
    parser.add_argument("--out", metavar="FILE", help="write each target's scores to this table")
    add_level_option(parser)
    parser.add_argument(
        "--missing-rows",
        choices=["zero", "skip"],
        help="take a row that the impacts omit as zero, or as a gap",
    )
    add_driver_options(parser)
    add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from emulators import load
    from emulators.cards import summarize_scores
    from emulators.tables.output_writer import OutputWriter

    inputs = [arguments.emulator, arguments.drivers, arguments.impacts]
    writer = OutputWriter(filter(None, [arguments.out]), inputs=inputs, force=arguments.force)
    emulator = load(arguments.emulator)
    scores = emulator.score(
        arguments.drivers or None,
        arguments.impacts,
        level=arguments.level,
        missing_rows=arguments.missing_rows,
        **read_driver_options(arguments, emulator),
    )
    summary = summarize_scores(scores)
    print(
        f"Median scores over each sector's targets, and the fractions of values that are in the "
        f"{100 * arguments.level:g}% intervals and in the training range:"
    )
    print(summary.reset_index().to_string(index=False, float_format="{:.3g}".format, na_rep="-"))
    if arguments.out:
        writer.write_table(scores, arguments.out)
        print(f"Wrote {len(scores):,} rows to {arguments.out}")
    if find_spec("mlflow"):
        _log_run(arguments, scores)


def _log_run(arguments: argparse.Namespace, scores: pd.DataFrame) -> None:
    from emulators.cards import summarize_scores
    from training.tracking import log_command

    by_sector = summarize_scores(scores)
    overall = summarize_scores(scores.assign(sector="")).iloc[0]
    # RMSE and bias have their sectors' units, so they have no median over several sectors.
    metrics = (overall if len(by_sector) == 1 else overall.drop(["rmse", "bias"])).to_dict()
    if 1 < len(by_sector) <= MAX_LOGGED_SECTORS:
        metrics |= {
            f"{name}.{sector}": v for name in by_sector for sector, v in by_sector[name].items()
        }
    finite_metrics = {str(name): value for name, value in metrics.items() if math.isfinite(value)}
    files = [Path(arguments.out).expanduser()] if arguments.out else []
    log_command(
        "score", vars(arguments), finite_metrics, files[0].parent if files else Path(), files
    )
