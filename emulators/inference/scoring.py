"""Scoring an emulator on simulations that it was not fitted to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from emulators.data.ensemble import Drivers, Ensemble
from emulators.data.errors import EmulithError, format_list
from emulators.data.labels import normalize_label
from emulators.data.metrics import METRICS, compute_metrics
from emulators.data.units import get_conversion_factor
from emulators.inference import prediction, streaming
from emulators.model.emulator_model import EmulatorModel
from emulators.model.inputs import YEAR
from emulators.model.range_checks import warn_caller
from emulators.tables import Source, read_ensemble


def score_runs(
    model: EmulatorModel,
    drivers: Source | Sequence[Source] | None,
    impacts: Source | Sequence[Source],
    missing_rows: str | None,
    **options: Unpack[prediction.PredictionOptions],
) -> pd.DataFrame:
    """Return the scores of each target that `impacts` has. See `Emulator.score`."""
    ensemble = read_ensemble(
        drivers,
        impacts,
        columns=options.pop("columns", None),
        variables=[name for name in model.inputs.column_slices if name != YEAR],
        history=model.history_labels,
        missing_rows=missing_rows,
    )
    for note in ensemble.notes:
        warn_caller(note)
    if model.has_time_axis != ensemble.has_time_axis:
        raise EmulithError(
            f"The impacts have {'a' if ensemble.has_time_axis else 'no'} column `year`, unlike the "
            "emulator's training data."
        )
    target_indices, simulated = _match_targets(model, ensemble)
    request = prediction.read_request(
        model, _include_all_years(ensemble.drivers), requested_years=ensemble.years, **options
    )
    year_mask = np.isin(ensemble.years, request.years)
    value_count = np.count_nonzero(~np.isnan(simulated))
    simulated = simulated.compress(year_mask, axis=2)
    emulated, counts = np.empty(simulated.shape), np.zeros((3, len(simulated)), int)
    for selection, batch in streaming.compute_batches(model, request):
        arrays = {name: array[target_indices] for name, array in batch.items()}
        emulated[:, selection], values = arrays["value"], simulated[:, selection]
        scored_mask = ~np.isnan(values - arrays["value"])
        covered_mask = (arrays.get("lower", np.inf) <= values) & (values <= arrays.get("upper", 0))
        masks = scored_mask, covered_mask, scored_mask & arrays["in_range"]
        counts += [mask.sum(axis=(1, 2)) for mask in masks]
    if omitted_count := value_count - counts[0].sum():
        warn_caller(f"{omitted_count:,} simulated values have no prediction, and are not scored.")
    metrics = compute_metrics(simulated, emulated, np.ones((1, len(ensemble.scenarios))))
    coverage, in_range = counts[1:] / np.where(counts[0], counts[0], np.nan)
    unvalidated = set(model.outputs.list_targets_without_interval())
    coverage[[model.outputs.targets[index] in unvalidated for index in target_indices]] = np.nan
    targets = streaming.build_target_table(request).iloc[target_indices].reset_index(drop=True)
    return targets.assign(
        **{name: metrics[name][0] for name in METRICS},
        coverage=coverage,
        in_range=in_range,
        values=counts[0],
    )


def _match_targets(model: EmulatorModel, ensemble: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the targets that `ensemble` has, and its values in their units."""
    targets = model.outputs.targets
    known = {tuple(map(normalize_label, target)): index for index, target in enumerate(targets)}
    indices = np.array([known.get(tuple(map(normalize_label, t)), -1) for t in ensemble.targets])
    unknown = format_list("/".join(ensemble.targets[i]) for i in np.flatnonzero(indices < 0))
    if (indices < 0).all():
        raise EmulithError(
            f"The emulator has none of the impacts' targets ({unknown}). It has "
            f"{format_list(map('/'.join, targets))}."
        )
    if (indices < 0).any():
        warn_caller(f"These targets are not the emulator's, and are not scored: {unknown}.")
    rows = indices.argsort()[np.count_nonzero(indices < 0) :]
    factors = []
    for row in rows.tolist():
        sector = ensemble.targets[row].sector
        source_unit = ensemble.units.get(sector)
        unit = model.outputs.sectors[targets[indices[row]].sector].unit
        factors.append(
            get_conversion_factor(sector, source_unit, unit) if source_unit and unit else 1
        )
    return indices[rows], ensemble.values[rows] * np.array(factors)[:, None, None]


def _include_all_years(drivers: Drivers) -> Drivers:
    """Merge `drivers.full_series`, which a base period may need, into the other series."""
    parts = [drivers, *drivers.full_series.values()]
    years = np.unique(np.concatenate([part.years for part in parts]))
    values = np.full((len(drivers.values), len(years), len(drivers.columns)), np.nan)
    for part in parts:
        columns = np.array([drivers.columns.index(column) for column in part.columns], int)
        values[:, np.searchsorted(years, part.years)[:, None], columns] = part.values
    return replace(drivers, years=years, values=values, full_series={})
