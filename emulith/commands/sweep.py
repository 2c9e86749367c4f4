"""Cross-validate emulators on an ensemble, then save, report and track them."""

import argparse
import time
from contextlib import nullcontext

from emulith.options import add_force_option


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", help="a YAML file, a built-in configuration such as `main`, or a table of drivers"
    )
    parser.add_argument("impacts", nargs="?", help="after a table of drivers, one of impacts")
    parser.add_argument("--out", metavar="DIR", help="the output directory (default: runs/NAME)")
    parser.add_argument("--dry-run", action="store_true", help="check, and estimate the cost")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda, cuda:N or auto")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from training.tracking import open_run_writer

    with nullcontext() if arguments.dry_run else open_run_writer():
        _run_sweep(arguments)


def _run_sweep(arguments: argparse.Namespace) -> None:
    start_time = time.perf_counter()
    from training.sweeps.estimates import describe_estimate
    from training.sweeps.output_directory import REPORT_FILE, check_output_directory
    from training.sweeps.store import TaskStore
    from training.sweeps.summary import describe_plan, describe_result
    from training.workflows.sweep.workflow import prepare_sweep, resolve_output_directory, sweep

    config = arguments.config
    if arguments.impacts:
        config = {"data": {"drivers": config, "impacts": arguments.impacts}}
    plan = prepare_sweep(config, arguments.device, arguments.scheduler)
    output_directory = resolve_output_directory(plan, arguments.out)
    store = TaskStore.from_output_directory(output_directory)
    estimate = describe_estimate(plan, store, time.perf_counter() - start_time)
    print(describe_plan(plan), estimate, sep="\n", flush=True)
    if arguments.dry_run:
        check_output_directory(output_directory, plan, force=arguments.force)
    else:
        result = sweep(
            plan,
            output_directory,
            scheduler=arguments.scheduler,
            progress=True,
            force=arguments.force,
        )
        print(f"\n{describe_result(result)}\n")
        print(f"Report: {output_directory / REPORT_FILE}\nRuns: emulith ui")
