"""Create a space-filling first design, or select the most informative next runs."""

import argparse

from emulith.analysis_options import EMULATOR_HELP, add_analysis_options, run_analysis


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="ranges_or_emulator", help=f"a table of ranges, or {EMULATOR_HELP}"
    )
    parser.add_argument(
        "--runs", type=int, required=True, dest="run_count", metavar="N", help="number of runs"
    )
    parser.add_argument(
        "--out", required=True, metavar="FILE", help=".csv, .csv.gz, .parquet or .xlsx"
    )
    add_analysis_options(parser)
    parser.add_argument(
        "--existing", nargs="+", metavar="FILE", help="tables with the inputs of the runs so far"
    )


def run(arguments: argparse.Namespace) -> None:
    run_analysis("design", arguments)
