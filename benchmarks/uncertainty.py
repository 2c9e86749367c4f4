"""The coverage of the intervals, and the spread of the samples, on real ensembles.

Run `python -m benchmarks.uncertainty`. Coverage is that of `coverage.csv` in the hardest scheme.
The spread is the standard deviation over runs of a sector's mean error over all regions and the
second half of the years, for samples around the out-of-fold values, over that of the real errors.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import DATA_DIRECTORY, OTHER_CONFIG, OTHER_ENSEMBLES, REFERENCE_ENSEMBLES
from training import cross_validate
from training.config.sweep import read_config
from training.sweeps.results import SweepResult
from training.workflows.sweep.data import read_data

MIN_PATH_COUNT = 1000


def validate_form(data_directory: Path, name: str, form: str) -> SweepResult:
    """Cross-validate `form` with the inputs and schemes of the ensemble `name`."""
    if name in OTHER_ENSEMBLES:
        config, directory = read_config(OTHER_CONFIG)[0], data_directory / name
    else:
        config, directory = read_config(data_directory / "ensembles" / name / "sweep.yaml")
    settings = config.model_dump(exclude_unset=True, exclude={"data"}) | {"emulators": {form: {}}}
    return cross_validate(read_data(config, directory), settings)


def compute_spread_ratios(result: SweepResult, form: str, cv: str) -> pd.Series:
    """Return the sampled spread over the real one, by sector."""
    ensemble, values = result.plan.ensemble, result.predictions[form, cv].astype(float)
    outputs, generator = result.emulators[form].outputs, np.random.default_rng(0)
    late = slice(len(ensemble.years) // 2, None)
    sectors = np.array([target.sector for target in ensemble.targets])

    def average_errors(simulated: np.ndarray) -> pd.DataFrame:
        errors = np.nan_to_num(simulated - values)[..., late].mean(axis=2)
        return pd.DataFrame(errors).groupby(sectors).mean().T

    sampled = pd.concat(
        average_errors(outputs.draw_samples(values, ensemble.years, generator))
        for _ in range(1 + MIN_PATH_COUNT // values.shape[1])
    )
    return sampled.std(ddof=0) / average_errors(ensemble.values).std(ddof=0)


def measure_ensemble(data_directory: Path, name: str, form: str) -> dict[str, str]:
    """Return one row of the table."""
    result = validate_form(data_directory, name, form)
    cv = str(result.compute_medians(result.metrics, ["cv"]).idxmax())
    counts = result.tables.coverage[result.tables.coverage["cv"] == cv]
    by_sector, by_group = (counts.groupby(k).sum(numeric_only=True) for k in ("sector", "group"))
    ratios = compute_spread_ratios(result, form, cv)
    return {
        "ensemble": name,
        "scheme": cv,
        "coverage": f"{counts['covered'].sum() / counts['values'].sum():.0%}",
        "worst sector": f"{(by_sector['covered'] / by_sector['values']).min():.0%}",
        "worst fold": f"{(by_group['covered'] / by_group['values']).min():.0%}",
        "spread": " to ".join(dict.fromkeys(f"{r:.2f}" for r in (ratios.min(), ratios.max()))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA_DIRECTORY, help="the data directory")
    parser.add_argument("--form", default="ols2", help="the form to fit")
    parser.add_argument("ensembles", nargs="*", default=[*REFERENCE_ENSEMBLES, *OTHER_ENSEMBLES])
    arguments = parser.parse_args()
    rows = [measure_ensemble(arguments.data, name, arguments.form) for name in arguments.ensembles]
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
