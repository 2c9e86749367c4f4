"""Describe your tables, and write a configuration for a sweep."""

import argparse
from pathlib import Path

from emulith.options import add_column_option, add_force_option, parse_assignment


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="impacts, any drivers and any region mapping; quote patterns: 'runs/{gcm}_{rcp}.csv'",
    )
    parser.add_argument(
        "--impacts",
        action="append",
        default=[],
        metavar="FILE",
        help="a file of impacts, where its columns do not show it; the others are then drivers",
    )
    add_column_option(parser)
    parser.add_argument(
        "--select",
        action="append",
        default=[],
        type=parse_assignment,
        metavar="LABEL=A,B",
        help="the values to keep of a label, sector or region, or year=FIRST,LAST",
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME",
        help="a label or other column of the impacts to add to the inputs",
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        type=_parse_run,
        metavar="LABEL=A,LABEL=B",
        help="drop the runs that have all of these label values",
    )
    parser.add_argument(
        "--ignore-column",
        action="append",
        default=[],
        metavar="NAME",
        help="a column to drop from every table",
    )
    parser.add_argument(
        "--missing-rows",
        choices=("zero", "skip"),
        help="whether an absent impact is zero, or was not simulated",
    )
    parser.add_argument(
        "--history",
        action="append",
        default=[],
        type=parse_assignment,
        metavar="LABEL=VALUE",
        help="the label value of the historical runs; default: historical",
    )
    parser.add_argument(
        "--weights",
        type=parse_assignment,
        metavar="KIND=NAME",
        help="equal=LABEL weights each value of a label equally; column=NAME reads run weights",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("sweep.yaml"), metavar="FILE", help="default: sweep.yaml"
    )
    add_force_option(parser)


def _parse_run(text: str) -> dict[str, str]:
    return dict(map(parse_assignment, text.split(",")))


def run(arguments: argparse.Namespace) -> None:
    from training.workflows.init import init

    print(
        init(
            arguments.files,
            arguments.out,
            impacts=arguments.impacts,
            columns=dict(arguments.column),
            select={label: values.split(",") for label, values in arguments.select},
            extra_inputs=arguments.input,
            history=dict(arguments.history) or None,
            ignore_columns=arguments.ignore_column,
            missing_rows=arguments.missing_rows,
            exclude=arguments.exclude,
            weights=dict([arguments.weights]) if arguments.weights else None,
            force=arguments.force,
        )
    )
