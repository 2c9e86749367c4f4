"""Run an emulator on tables of drivers, and write a table of impacts."""

import argparse

from emulith.options import (
    add_driver_options,
    add_force_option,
    add_level_option,
    read_driver_options,
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("emulator", help="a pretrained name, .emu file or MLflow URI")
    parser.add_argument("drivers", nargs="+", help="one or more tables in the drivers layout")
    parser.add_argument(
        "--out", required=True, metavar="FILE", help=".csv, .csv.gz, .parquet, .xlsx or .nc"
    )
    add_driver_options(parser)
    parser.add_argument("--unit", help='the unit of the output, such as "fraction of GDP"')
    parser.add_argument(
        "--regions", metavar="FILE", help="your regions: columns region, emulator_region[, share]"
    )
    parser.add_argument(
        "--dtype",
        choices=["float64", "float32"],
        default="float64",
        help="the precision of the results",
    )
    uncertainty = parser.add_mutually_exclusive_group()
    add_level_option(uncertainty)
    uncertainty.add_argument(
        "--samples",
        type=int,
        metavar="N",
        help="write N trajectories with emulator error for each scenario, in place of intervals",
    )
    parser.add_argument("--seed", type=int, default=0, help="the seed of --samples (default: 0)")
    add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from emulators import load, write_predictions
    from emulators.cards import format_provenance
    from emulators.tables.output_writer import OutputWriter

    inputs = [arguments.emulator, arguments.drivers, arguments.regions]
    OutputWriter([arguments.out], inputs=inputs, force=arguments.force)
    emulator = load(arguments.emulator)
    emulator = emulator.in_unit(arguments.unit) if arguments.unit else emulator
    row_count = write_predictions(
        emulator,
        arguments.drivers,
        arguments.out,
        regions=arguments.regions,
        dtype=arguments.dtype,
        level=arguments.level,
        sample_count=arguments.samples,
        seed=arguments.seed,
        force=arguments.force,
        **read_driver_options(arguments, emulator),
    )
    print(f"{format_provenance(emulator)}\nWrote {row_count:,} rows to {arguments.out}")
