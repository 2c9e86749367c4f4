"""Turn NetCDF grids or country tables into a table of regional drivers."""

import argparse
from pathlib import Path

from emulith.options import add_force_option


class _AssignmentAction(argparse.Action):
    """Collects a repeated NAME=VALUE option in a dictionary."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        arguments: argparse.Namespace,
        text: object,
        option: str | None = None,
    ) -> None:
        name, _, value = (part.strip() for part in str(text).partition("="))
        pairs = vars(arguments).setdefault(self.dest, {})
        if not (name and value) or name in pairs:
            raise argparse.ArgumentError(self, f"needs {self.metavar}, once a name; got {text!r}")
        pairs[name] = value


def configure(parser: argparse.ArgumentParser) -> None:
    sources = parser.add_subparsers(title="sources", dest="source", metavar="SOURCE", required=True)

    def add_assignment_option(
        subparser: argparse.ArgumentParser, option: str, dest: str, metavar: str, description: str
    ) -> None:
        subparser.add_argument(
            option, action=_AssignmentAction, dest=dest, metavar=metavar, help=description
        )

    def add_source(name: str, description: str) -> argparse.ArgumentParser:
        # Omitted options stay out of the namespace, so each default is defined only once.
        options = sources.add_parser(
            name, help=description, description=description, argument_default=argparse.SUPPRESS
        )
        options.add_argument(
            "files", nargs="+", metavar="FILE", help="a file, or a pattern: 'tas_{gcm}_{rcp}_*.nc'"
        )
        options.add_argument(
            "--out", type=Path, required=True, metavar="FILE", help="the table: .nc, .csv, ..."
        )
        add_assignment_option(
            options, "--label", "labels", "NAME=VALUE", "a scenario label for all files"
        )
        add_assignment_option(
            options, "--variable", "variables", "KIND=NAME", "a variable's name in the files"
        )
        options.add_argument(
            "--years", type=int, nargs=2, metavar=("FIRST", "LAST"), help="the years to keep"
        )
        add_force_option(options)
        return options

    grids = add_source("grids", "CF NetCDF temperature and precipitation, to area-weighted means")
    grids.add_argument(
        "--regions", metavar="MASK", help="srex (default), global, a NetCDF mask, or polygons"
    )
    add_assignment_option(
        grids, "--history", "history", "NAME=VALUE", "the run that starts every scenario"
    )
    add_assignment_option(
        grids, "--select", "select", "DIMENSION=VALUE", "a further dimension's value, or all"
    )
    grids.add_argument(
        "--overlap",
        choices=("error", "earlier", "later"),
        help="the file to use where two of one series differ at a step (default: error)",
    )
    grids.add_argument("--population", metavar="FILE", help="a NetCDF map to weight regions by")
    grids.add_argument("--seasons", action="store_true", help="add DJF, MAM, JJA and SON means")
    add_assignment_option(
        grids, "--unit", "units", "KIND=UNIT", "a variable's unit, overriding the files'"
    )
    grids.add_argument(
        "--min-coverage",
        type=float,
        metavar="FRACTION",
        help="area that a mean needs (default: 0.9)",
    )

    countries = add_source("countries", "population and GDP by country, to regional totals")
    countries.add_argument(
        "--mapping",
        action="append",
        required=True,
        metavar="FILE",
        help="a table of country and region, or IAMC common-definitions YAML; may be repeated",
    )
    add_assignment_option(
        countries, "--model", "models", "QUANTITY=MODEL", "the model to use for population or gdp"
    )
    add_assignment_option(
        countries, "--column", "columns", "OLD=NEW", "rename a column, as in Nation=country"
    )
    countries.add_argument("--unmapped", metavar="NAME", help="a region for unmapped countries")


def run(arguments: argparse.Namespace) -> None:
    from physics.aggregate import aggregate_countries, aggregate_grids, check_output, write_drivers

    options = dict(vars(arguments))
    output_path, force = options.pop("out"), options.pop("force")
    inputs = [options.get(name, []) for name in ("files", "mapping", "regions", "population")]
    check_output(output_path, *inputs, force=force)
    is_gridded = options.pop("source") == "grids"
    drivers = aggregate_grids(**options) if is_gridded else aggregate_countries(**options)
    write_drivers(drivers, output_path, force=force)
    first_year, last_year = drivers.year.values[[0, -1]]
    print(f"Wrote {output_path}: {', '.join(map(str, drivers))}, {first_year}-{last_year}")
