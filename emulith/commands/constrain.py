"""Constrain an emulator's static inputs and its projections by observations."""

import argparse

from emulith.analysis_options import EMULATOR_HELP, add_analysis_options, run_analysis


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("emulator", help=EMULATOR_HELP)
    parser.add_argument(
        "observations", help="a table of year, sector, region, value and std; or hadcrut5"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="output directory")
    add_analysis_options(parser)
    parser.add_argument(
        "--structural-error",
        action="extend",
        nargs="+",
        metavar="TERM",
        help="the simulator's difference from reality, as [SECTOR=]STD[%%][:YEARS], where YEARS "
        "is its time scale (default: inferred): 0.1, or 0.1:2 10%%:100",
    )
    parser.add_argument(
        "--observation-error", type=float, metavar="STD", help="if the table states no error"
    )
    parser.add_argument(
        "--interval-level",
        type=float,
        metavar="P",
        help="the probability of the observations' lower to upper (default: 0.95)",
    )
    parser.add_argument(
        "--base-period",
        type=int,
        nargs=2,
        metavar=("FIRST", "LAST"),
        help="the years that the observations are relative to",
    )
    parser.add_argument("--years", type=int, nargs="+", metavar="YEAR", help="project these only")
    parser.add_argument(
        "--samples", type=int, dest="sample_count", metavar="N", help="sample size (default: 1000)"
    )


def run(arguments: argparse.Namespace) -> None:
    run_analysis("constrain", arguments)
