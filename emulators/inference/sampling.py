"""Sampling whole trajectories that include the emulator's error."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Unpack

import numpy as np

from emulators.data.errors import EmulithError
from emulators.inference import prediction
from emulators.inference.features import DriverSource
from emulators.inference.prediction import PredictionArrays, PredictionRequest
from emulators.model.emulator_model import EmulatorModel

SAMPLE = "sample"
# Paths are drawn in batches of about this many values, which bounds the temporary arrays.
BATCH_VALUE_COUNT = 250_000


def sample_table(
    model: EmulatorModel,
    source: DriverSource,
    sample_count: int,
    seed: int,
    aggregation: prediction.Aggregation | None = None,
    **options: Unpack[prediction.PredictionOptions],
) -> prediction.PredictionTable:
    """Return the samples for all scenarios of `source`. See `Emulator.sample`."""
    request = prediction.read_request(model, source, aggregation, **options)
    layout, batches = draw_batches(model, request, sample_count, seed)
    shape = len(layout.outputs.targets), len(layout.scenarios), len(layout.years)
    arrays = {"value": np.empty(shape, request.dtype), "in_range": np.empty(shape, bool)}
    for selection, batch in batches:
        for name, array in batch.items():
            arrays[name][:, selection] = array
    build = prediction.build_dataset if request.returns_dataset else prediction.build_frame
    return build(layout, slice(None), arrays)


def draw_batches(
    model: EmulatorModel, request: PredictionRequest, sample_count: int, seed: int
) -> tuple[PredictionRequest, Iterator[tuple[slice, PredictionArrays]]]:
    """Draw `sample_count` paths for each scenario of `request`.

    Returns:
        A request whose scenarios are the paths, which serves only to build or write their tables.
        Then the batches, each with its slice of the paths, and its `value` and `in_range`.

    Raises:
        EmulithError: If an argument is invalid, or `model` has no correlation of its errors.
    """
    for name, value, minimum in ("sample_count", sample_count, 1), ("seed", seed, 0):
        if not isinstance(value, Integral) or value < minimum:
            raise EmulithError(f"`{name}` must be an integer from {minimum} up, but got {value!r}.")
    model.outputs.get_intervals().get_correlation()
    if SAMPLE in request.scenarios:
        raise EmulithError(
            f"The drivers have a label `{SAMPLE}`, which is the column that numbers the samples. "
            f"Rename it with `columns`, or with --column {SAMPLE}=draw."
        )
    scenario_indices = np.arange(len(request.scenarios)).repeat(sample_count)
    paths = request.scenarios.iloc[scenario_indices].reset_index(drop=True)
    paths[SAMPLE] = np.arange(len(paths)) % sample_count
    layout = replace(
        request,
        features=replace(request.features, scenarios=paths),
        row_mask=None if request.row_mask is None else request.row_mask[scenario_indices],
    )
    return layout, _generate_batches(model, request, sample_count, np.random.default_rng(seed))


def _generate_batches(
    model: EmulatorModel,
    request: PredictionRequest,
    sample_count: int,
    generator: np.random.Generator,
) -> Iterator[tuple[slice, PredictionArrays]]:
    batch_size = max(1, BATCH_VALUE_COUNT // (len(model.outputs.targets) * len(request.step_years)))
    for selection in prediction.split_into_batches(request, batch_size):
        values, variances = prediction.compute_values(model, request, selection)
        in_range = prediction.find_values_in_range(model, request, selection)
        path_count, first_path = values.shape[1] * sample_count, selection.start * sample_count
        for start in range(0, path_count, batch_size):
            stop = min(start + batch_size, path_count)
            indices = np.arange(start, stop) // sample_count
            samples = model.outputs.draw_samples(
                values.take(indices, axis=1),
                request.years,
                generator,
                None if variances is None else variances.take(indices, axis=1),
            )
            arrays = {"value": samples, "in_range": in_range.take(indices, axis=1)}
            yield (
                slice(first_path + start, first_path + stop),
                prediction.finish_arrays(request, selection.start + indices, arrays),
            )
