"""Open the tracked runs in MLflow's web interface, on this machine only."""

import argparse
import signal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, help="default: the first free port from 5000")


def run(arguments: argparse.Namespace) -> None:
    from training.tracking.ui import serve_ui

    # So that `kill` stops the server too, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve_ui(arguments.port)
