"""The out-of-fold error of `auto` on real ensembles, beside stock models on the same folds.

Run `python -m benchmarks.accuracy`. Each error is the geometric mean of the RSR over up to six
targets. The time of `auto` covers all targets, all schemes and the final fit. That of a stock model
covers only the scored targets in one scheme. All times are CPU seconds, summed over the cores.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from benchmarks.stock_models import STOCK_MODELS
from emulators.data.ensemble import Target
from training.config.sweep import read_config
from training.forms.auto.candidates import DEFAULT_TIME_SCALES, add_means, supports_means
from training.sweeps.execution import execute_plan
from training.sweeps.plan import SweepPlan, plan_sweep
from training.validation.folds import Scheme
from training.validation.metrics import compute_scores
from training.workflows.sweep.data import read_data

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
REFERENCE_ENSEMBLES = (
    "cil_mortality",
    "fredi_coastal",
    "fredi_sectors",
    "greenland",
    "glaciermip",
    "cmip6_regional",
    "cmip6_global",
    "pism_ppe",
    "gcam_desalination",
)
# These have no `sweep.yaml` and no reference scores.
OTHER_ENSEMBLES = "gcam", "glaciers"
OTHER_CONFIG = {
    "data": {"drivers": "drivers.csv", "impacts": "impacts.csv"},
    "inputs": ["global_temperature", "year"],
    "cv": ["gcm", "rcp"],
}
MAX_SCORED_TARGETS = 6


def plan_ensemble(data_directory: Path, name: str) -> SweepPlan:
    """Plan the sweep of `auto` on the ensemble `name` in `data_directory`."""
    if name in OTHER_ENSEMBLES:
        config, directory = read_config(OTHER_CONFIG)[0], data_directory / name
    else:
        config, directory = read_config(data_directory / "ensembles" / name / "sweep.yaml")
    return plan_sweep(config, read_data(config, directory), defer_explanations=True)


def select_targets(data_directory: Path, name: str, plan: SweepPlan) -> np.ndarray:
    """Return the indices of the reference targets, or else of evenly spaced ones that vary."""
    if name in OTHER_ENSEMBLES:
        indices = np.flatnonzero(np.nanstd(plan.ensemble.values, axis=(1, 2)) > 0)
        return np.unique(indices[np.linspace(0, len(indices) - 1, MAX_SCORED_TARGETS, dtype=int)])
    table = pd.read_csv(data_directory / "ensembles" / "reference_targets.csv")
    rows = table[table["ensemble"] == name].itertuples()
    return np.array([plan.ensemble.targets.index(Target(row.sector, row.region)) for row in rows])


def predict_stock_model(
    model: BaseEstimator, plan: SweepPlan, scheme: Scheme, targets: np.ndarray, with_means: bool
) -> np.ndarray:
    """Return the out-of-fold values [target, scenario, year] of `model`, within the bounds."""
    job, predictions = plan.jobs["auto"], np.full(plan.ensemble.values[targets].shape, np.nan)
    all_scenarios = np.ones((1, len(scheme.fold_indices)), bool)
    for index, target in enumerate(targets):
        [data] = job.build_training_sets(np.array([target]), all_scenarios)
        if with_means and supports_means(data):
            data = add_means(data, DEFAULT_TIME_SCALES)
        row_mask = job.get_row_mask(target)
        years, scenarios = (
            np.flatnonzero(row_mask.any(axis=1)),
            np.flatnonzero(row_mask.any(axis=0)),
        )
        folds = scheme.fold_indices[scenarios]
        for fold in np.unique(folds):
            training_set = data.select_scenarios(folds != fold)
            inputs, outputs, weights = training_set.get_observed_rows()
            fitted = clone(model).fit(inputs, outputs[:, 0], sample_weight=weights)
            inputs = training_set.scale_inputs(data.series[data.observed_indices][:, folds == fold])
            outputs = fitted.predict(inputs.reshape(-1, inputs.shape[-1]))
            values = np.clip(training_set.unscale_outputs(outputs), *data.bounds)
            cells = np.ix_(scenarios[folds == fold], years)
            predictions[index][cells] = values.reshape(len(years), -1).T
    return predictions


def compute_geometric_mean(values: np.ndarray | pd.Series) -> float:
    """Return the geometric mean of positive `values`."""
    return float(np.exp(np.log(values).mean()))


def measure_ensemble(
    data_directory: Path, name: str, stock_names: Sequence[str] = (), with_means: bool = False
) -> Iterator[dict[str, str | float]]:
    """Sweep one ensemble with `auto`, and fit stock models on the same folds and inputs.

    Args:
        data_directory: The directory that contains `ensembles`, `gcam` and `glaciers`.
        name: One of `REFERENCE_ENSEMBLES` or `OTHER_ENSEMBLES`.
        stock_names: Keys of `STOCK_MODELS`.
        with_means: Whether the stock models also get exponential means of the drivers.

    Yields:
        For each configured scheme, the errors and times by column name.
    """
    plan = plan_ensemble(data_directory, name)
    targets = select_targets(data_directory, name, plan)
    start_time = time.process_time()
    result = execute_plan(plan)
    seconds = time.process_time() - start_time
    estimated_seconds = sum(task.demand.seconds for task in plan.tasks)

    def compute_error(predictions: np.ndarray, scheme: Scheme) -> float:
        scores = compute_scores(
            plan.ensemble.values[targets], predictions, scheme, plan.run_weights
        )
        return compute_geometric_mean(scores["rsr"][0])

    for index, scheme in enumerate(plan.validation.schemes[: len(plan.config.cv)]):
        row: dict[str, str | float] = {"ensemble": name, "cv": scheme.name}
        row["auto"] = compute_error(result.predictions["auto", scheme.name][targets], scheme)
        if not index:
            row |= {"auto, s": seconds, "planned, s": estimated_seconds}
        for stock_name in stock_names:
            start_time = time.process_time()
            model = STOCK_MODELS[stock_name]
            predictions = predict_stock_model(model, plan, scheme, targets, with_means)
            row[stock_name] = compute_error(predictions, scheme)
            row[f"{stock_name}, s"] = time.process_time() - start_time
        yield row


def join_reference(data_directory: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Add the reference errors to rows of `measure_ensemble`, and `auto` over `best_stock`."""
    reference = pd.read_csv(data_directory / "ensembles" / "reference.csv")
    table = table.merge(reference[["ensemble", "cv", "auto_aff3e08", "best_stock"]], how="left")
    return table.assign(ratio=table["auto"] / table["best_stock"])


def main() -> None:
    """Print a Markdown row for each ensemble and scheme as it finishes, and then a summary."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    names = REFERENCE_ENSEMBLES + OTHER_ENSEMBLES
    parser.add_argument("--ensembles", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--stock",
        nargs="*",
        choices=STOCK_MODELS,
        default=list(STOCK_MODELS),
        help="the stock models to fit; give no names to skip them",
    )
    parser.add_argument(
        "--means", action="store_true", help="give the stock models means of the drivers too"
    )
    parser.add_argument("--data", type=Path, default=DATA_DIRECTORY, help="the data directory")
    arguments = parser.parse_args()
    columns = ["auto", "auto_aff3e08", "best_stock", "ratio", "auto, s", "planned, s"]
    columns += [column for name in arguments.stock for column in (name, f"{name}, s")]
    print(f"| ensemble | cv | {' | '.join(columns)} |\n|---|---|{'--:|' * len(columns)}")
    tables = []
    for name in arguments.ensembles:
        rows = measure_ensemble(arguments.data, name, arguments.stock, arguments.means)
        tables.append(join_reference(arguments.data, pd.DataFrame(rows)))
        for row in tables[-1].to_dict("records"):
            cells = " | ".join(_format_cell(column, row[column]) for column in columns)
            print(f"| {name} | {row['cv']} | {cells} |", flush=True)
    reference_rows = pd.concat(tables).dropna(subset="ratio")
    if len(ratios := reference_rows["ratio"]):
        print(
            f"\n`auto` over `best_stock` in {len(ratios)} cells: geometric mean "
            f"{compute_geometric_mean(ratios):.3f}, maximum {ratios.max():.3f}. "
            f"Their sweeps took {reference_rows['auto, s'].sum():.0f} s."
        )


def _format_cell(column: str, value: float) -> str:
    return "" if np.isnan(value) else format(value, ".1f" if column.endswith(", s") else ".3f")


if __name__ == "__main__":
    main()
