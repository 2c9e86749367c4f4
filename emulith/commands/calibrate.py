"""Weight nonlinear energy-balance models by observed warming; project warming and damages."""

import argparse
from pathlib import Path

from emulith.options import add_force_option


def configure(parser: argparse.ArgumentParser) -> None:
    # An omitted option stays absent from the namespace, so that the settings define each default.
    parser.argument_default = argparse.SUPPRESS
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    parser.add_argument("--config", type=Path, metavar="FILE", help="YAML with priors and settings")
    parser.add_argument(
        "--method",
        metavar="NAME",
        help="two_layer (the default), or cael2022 for the one-layer models of Cael et al.",
    )
    parser.add_argument(
        "--observations", type=Path, metavar="FILE", help="your temperatures (default: HadCRUT5)"
    )
    parser.add_argument(
        "--forcing", type=Path, metavar="FILE", help="your forcing (default: RCMIP's SSPs)"
    )
    parser.add_argument("--scenarios", nargs="+", metavar="NAME", help="the scenarios to project")
    parser.add_argument(
        "--no-alternatives",
        dest="alternatives",
        action="store_false",
        help="skip the comparison with other priors and likelihoods",
    )
    parser.add_argument(
        "--model-runs",
        type=Path,
        metavar="FILE",
        help="climate models' temperatures, for a perfect-model test",
    )
    parser.add_argument(
        "--model-forcing",
        type=Path,
        metavar="FILE",
        help="the forcing of those runs' scenarios (default: that of --forcing)",
    )
    parser.add_argument(
        "--replicates", type=int, metavar="N", help="check the inference on N synthetic records"
    )
    parser.add_argument("--seed", type=int, help="seed of the random draws (default: 0)")
    add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from training.tracking import open_run_writer

    with open_run_writer():
        from training.workflows.calibrate import calibrate

        print(calibrate(**vars(arguments)))
        print(f"Wrote tables and plots to {arguments.out}")
