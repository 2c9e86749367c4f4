"""The entry point: parses the command line, runs a command and reports its errors."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from emulith import commands

_LOGGED_PACKAGES = ("emulators", "emulith", "physics", "training")
# Allocations between garbage collections. Python's default adds a third to the time of imports.
_GC_THRESHOLD = 500_000


class _Parser(argparse.ArgumentParser):
    """A parser that accepts `--verbose`. Subparsers have their parent's class, so all do."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # A subparser's default would overwrite the value that its parent parsed.
        self.add_argument(
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,
            help="log each step to standard error",
        )


class _VersionAction(argparse.Action):
    """Prints the version. Unlike argparse's action, it reads the metadata only when requested."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"emulith {version('emulith')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the command line, with a subparser for each module in `commands`."""
    parser = _Parser(
        prog="emulith", description="Emulators of climate change and its economic impacts."
    )
    parser.add_argument(
        "--version",
        action=_VersionAction,
        nargs=0,
        default=argparse.SUPPRESS,
        help="print the version and exit",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}")
        description = command.__doc__ or ""
        subparser = subparsers.add_parser(
            module.name, help=description.partition("\n")[0], description=description
        )
        subparser.set_defaults(run=command.run)
        command.configure(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command.

    Args:
        argv: The arguments after the program's name. Defaults to those of the process.

    Returns:
        The exit status: 0 on success, 1 after an error, 130 after an interrupt, and 141 if standard
        output was closed early.
    """
    if argv is None:
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)  # Skips the collection of every library's objects at exit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Labels and units may have characters that the console's encoding, such as cp1252, lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    # The command receives only the options that it declared.
    run_command, is_verbose = vars(arguments).pop("run"), vars(arguments).pop("verbose", False)
    from emulators.data.errors import EmulithError, make_missing_extra_error

    try:
        with warnings.catch_warnings(), _log_to_stderr() if is_verbose else nullcontext():
            warnings.showwarning = _show_warning
            run_command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has exited. Discard the buffer, which is flushed at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ModuleNotFoundError as error:
        return _report_error(make_missing_extra_error(str(error.name), "train"))
    except (EmulithError, OSError) as error:
        return _report_error(error)
    except KeyboardInterrupt:
        print("emulith: interrupted", file=sys.stderr)
        return 130
    return 0


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    """Print Emulith's INFO records, and no other library's, while the context is active."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("emulith: %(asctime)s %(message)s", "%H:%M:%S"))
    previous_levels = {logger: logger.level for logger in map(logging.getLogger, _LOGGED_PACKAGES)}
    for logger in previous_levels:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        for logger, level in previous_levels.items():
            logger.removeHandler(handler)
            logger.setLevel(level)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"emulith: warning: {message}", file=sys.stderr)


def _report_error(error: Exception) -> int:
    print(f"emulith: error: {error}", file=sys.stderr)
    return 1
