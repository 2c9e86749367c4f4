"""Write an emulator as C, Julia or Pyomo code, or as a table of coefficients."""

import argparse

from emulith.options import add_force_option


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("emulator", help="a .emu file, a pretrained emulator's name, or a URI")
    parser.add_argument("--out", required=True, metavar="FILE", help=".c, .jl, .py, .csv or .xlsx")
    parser.add_argument(
        "--to", choices=["c", "julia", "pyomo", "csv"], help="default: as the suffix says"
    )
    for name in ("sector", "region"):
        parser.add_argument(
            f"--{name}", nargs="+", action="extend", metavar="NAME", help=f"only these {name}s"
        )
    parser.add_argument("--unit", help='the unit of the values, such as "fraction of GDP"')
    add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from emulators import load
    from emulators.tables.output_writer import OutputWriter

    OutputWriter([arguments.out], inputs=[arguments.emulator], force=arguments.force)
    emulator = load(arguments.emulator)
    if arguments.unit:
        emulator = emulator.in_unit(arguments.unit)
    emulator.export(
        arguments.out,
        arguments.to,
        sectors=arguments.sector,
        regions=arguments.region,
        force=arguments.force,
    )
    print(f"Wrote {arguments.out}")
