"""Hindcasts and out-of-sample forecasts of the fuzzy climate model, and their scores."""

import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from physics.fuzzy import HORIZON_YEARS, FuzzyClimateModel
from training.fuzzy.baselines import predict_baselines
from training.fuzzy.fitting import MIN_TRAINING_YEARS, fit
from training.fuzzy.samples import build_samples
from training.processes import map_in_processes

HINDCAST_RUN_COUNT = 50
MAX_FORECAST_COUNT = 51  # 1950-2000 with the built-in history
# One standard deviation of fossil emissions, as a fraction, and of land-use emissions, in GtC/yr:
# Global Carbon Budget 2019 (Friedlingstein et al. 2019). We apply the fraction to the total.
RELATIVE_EMISSIONS_STD, ABSOLUTE_EMISSIONS_STD = 0.05, 0.7
METRICS = ["rmse", "bias", "inside"]


def run_hindcast(
    model: FuzzyClimateModel, history: pd.DataFrame, start_year: int, seed: int
) -> pd.DataFrame:
    """Run `model` `HINDCAST_RUN_COUNT` times with noisy emissions, until the end of `history`.

    Args:
        model: A model fitted to all of `history`.
        history: A table from `read_history`.
        start_year: The first predicted year.
        seed: The seed of the noise.

    Returns:
        `value` by `test`, `predictor`, `sector`, `run` and `year`, baselines included.

    Raises:
        EmulithError: If `history` lacks `start_year` or the two years before it.
    """
    past, future = _split_history(history, start_year, 2, "hindcasts")
    emissions = future["emissions"].to_numpy()
    std = np.hypot(RELATIVE_EMISSIONS_STD * emissions, ABSOLUTE_EMISSIONS_STD)
    rng = np.random.default_rng([seed, start_year])
    noisy_emissions = rng.normal(emissions, std, (HINDCAST_RUN_COUNT, len(emissions)))
    # Validation must also score the runs that leave the validity range.
    state = model.start(history=past.reset_index(), extrapolate=True)
    values = model.run(state, future.index, noisy_emissions)
    return _build_run_table(f"hindcast from {start_year}", model, values, past, future)


def run_forecast(history: pd.DataFrame, start_year: int, method: str, seed: int) -> pd.DataFrame:
    """Fit the years before `start_year`, and predict `HORIZON_YEARS` from observed emissions.

    Args:
        history: A table from `read_history`.
        start_year: The first predicted year.
        method: As for `fit`.
        seed: As for `fit`.

    Returns:
        `value` by `test`, `predictor`, `sector`, `run` and `year`, baselines included.

    Raises:
        EmulithError: If `history` lacks `start_year` or the `MIN_TRAINING_YEARS` before it.
    """
    past, future = _split_history(history, start_year, MIN_TRAINING_YEARS, "forecast")
    future = future.iloc[:HORIZON_YEARS]
    model = fit(past, method, seed)
    values = model.run(model.start(extrapolate=True), future.index, [future["emissions"]])
    return _build_run_table(f"forecast from {start_year}", model, values, past, future)


def run_rolling_forecasts(history: pd.DataFrame, method: str, seed: int) -> pd.DataFrame:
    """Call `run_forecast` for the latest `MAX_FORECAST_COUNT` start years with a full horizon.

    If `history` is too short for a full horizon, there is one forecast, from the earliest
    possible year.

    Args:
        history: A table from `read_history`.
        method: As for `fit`.
        seed: As for `fit`.

    Returns:
        `value`, `observed` and `error` by `start_year`, `predictor`, `sector` and `year`.

    Raises:
        EmulithError: If `history` has no more than `MIN_TRAINING_YEARS` years.
    """
    earliest_start = history.index[0] + MIN_TRAINING_YEARS
    latest_start = max(earliest_start, history.index[-1] - HORIZON_YEARS + 1)
    start_years = range(earliest_start, latest_start + 1)[-MAX_FORECAST_COUNT:]
    tables = map_in_processes(
        lambda year: run_forecast(history, year, method, seed).assign(start_year=year), start_years
    )
    forecasts = pd.concat(tables, ignore_index=True)
    forecasts = forecasts[["start_year", "predictor", "sector", "year", "value"]]
    observed = _get_observations(forecasts, history)
    return forecasts.assign(observed=observed, error=forecasts["value"] - observed)


def score_runs(runs: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Score each test over its first `HORIZON_YEARS`, and a longer test also over all its years.

    Args:
        runs: Concatenated results of `run_hindcast` and `run_forecast`, with a unique index.
        history: The observations.

    Returns:
        `rmse`, `bias`, and the fraction of temperatures `inside` the observed bounds, by `test`,
        number of `years`, `sector` and `predictor`.
    """
    years = runs.groupby("test")["year"]
    lead, year_count = runs["year"] - years.transform("min"), years.transform("nunique")
    within_horizon = runs.assign(years=year_count.clip(upper=HORIZON_YEARS))[lead < HORIZON_YEARS]
    long_runs = runs.assign(years=year_count)[year_count > HORIZON_YEARS]
    return _compute_metrics(pd.concat([within_horizon, long_runs], ignore_index=True), history)


def score_rolling_forecasts(forecasts: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Pool `forecasts` from `run_rolling_forecasts` into one test, with `score_runs`' columns."""
    start_years = forecasts["start_year"]
    pooled = forecasts.assign(
        test=f"all forecasts from {start_years.min()}-{start_years.max()}",
        years=(forecasts["year"] - start_years).max() + 1,
    )
    return _compute_metrics(pooled, history)


def compare_training(
    initial_model: FuzzyClimateModel, trained_model: FuzzyClimateModel, history: pd.DataFrame
) -> pd.DataFrame:
    """Evaluate each system on observed inputs, before and after its fuzzy sets are trained.

    Args:
        initial_model: The result of `fit` with `train_memberships=False`.
        trained_model: The result of the same fit with training.
        history: The history of both fits.

    Returns:
        The `observed`, `initial` and `trained` values by `output` and `year`, and whether the year
        is for `checking`.
    """
    samples = build_samples(history)
    tables = {}
    for initial, trained in zip(initial_model.systems, trained_model.systems, strict=True):
        inputs = samples[list(trained.inputs)].to_numpy().T
        tables[trained.output] = samples[["checking"]].assign(
            observed=samples[trained.output], initial=initial(*inputs), trained=trained(*inputs)
        )
    return pd.concat(tables, names=["output", "year"]).reset_index()


def _get_observations(runs: pd.DataFrame, history: pd.DataFrame) -> pd.Series:
    """Return the observed value for the `sector` and `year` of each row of `runs`."""
    observations = history.loc[runs["year"]].set_axis(runs.index)
    is_temperature = runs["sector"] == "temperature"
    return observations["temperature"].where(is_temperature, observations["concentration"])


def _compute_metrics(runs: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    error = runs["value"] - _get_observations(runs, history)
    bounds = history.reindex(index=runs["year"], columns=["lower", "upper"]).set_axis(runs.index)
    inside = runs["value"].between(bounds["lower"], bounds["upper"]).astype(float)
    inside = inside.where((runs["sector"] == "temperature") & bounds["lower"].notna())
    table = runs.assign(rmse=error**2, bias=error, inside=inside)
    means = table.groupby(["test", "years", "sector", "predictor"], sort=False)[METRICS].mean()
    return means.assign(rmse=np.sqrt(means["rmse"])).reset_index()


def _split_history(
    history: pd.DataFrame, start_year: int, min_past_years: int, setting_name: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the years before `start_year`, and the remaining years."""
    earliest_start, last_year = history.index[0] + min_past_years, history.index[-1]
    if earliest_start > last_year:
        raise EmulithError(
            f"`history` needs at least {min_past_years + 1} years for `{setting_name}`; "
            f"got {len(history)}."
        )
    if not earliest_start <= start_year <= last_year:
        raise EmulithError(
            f"With this history, `{setting_name}` must be a year from {earliest_start} to "
            f"{last_year}; got {start_year}."
        )
    return history.loc[: start_year - 1], history.loc[start_year:]


def _build_run_table(
    test: str,
    model: FuzzyClimateModel,
    values: np.ndarray,
    past: pd.DataFrame,
    future: pd.DataFrame,
) -> pd.DataFrame:
    """Combine `values` [target, run, year] and the baselines' forecasts in one long table."""
    predictions = {
        ("fuzzy", sector): runs for (sector, _), runs in zip(model.targets, values, strict=True)
    }
    for key, baseline in predict_baselines(past, future["emissions"]).items():
        predictions[key] = baseline[None]
    years = future.index.tolist()
    records = [
        (test, predictor, sector, run_index, year, value)
        for (predictor, sector), runs in predictions.items()
        for run_index, run in enumerate(runs.tolist())
        for year, value in zip(years, run, strict=True)
    ]
    return pd.DataFrame(records, columns=["test", "predictor", "sector", "run", "year", "value"])
