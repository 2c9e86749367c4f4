"""Estimate climate sensitivity and transient response from the energy budget."""

import argparse
from pathlib import Path

from emulith.options import add_force_option


def configure(parser: argparse.ArgumentParser) -> None:
    # An option that is omitted stays absent, so that only the workflow defines defaults.
    parser.argument_default = argparse.SUPPRESS
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    parser.add_argument(
        "--preset",
        metavar="NAME",
        help="ar6 (default), lewis-curry-2014, lewis-curry-2014-stevens or otto-2013",
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="YAML with your inputs, series or priors"
    )
    parser.add_argument(
        "--pattern-effect",
        metavar="NAME",
        help="correction to equilibrium sensitivity: none (default), ar6, coupled-models or own",
    )
    parser.add_argument("--seed", type=int, help="seed of the random draws (default: 0)")
    add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from training.tracking import open_run_writer

    with open_run_writer():
        from training.workflows.sensitivity import sensitivity

        print(sensitivity(**vars(arguments)))
        print(f"Wrote tables and plots to {arguments.out}")
