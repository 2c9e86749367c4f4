"""Aggregating an emulator's results to the caller's regions, as means weighted by GDP."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from emulators.data.ensemble import UNNAMED, Target
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.units import is_fraction_unit
from emulators.inference import prediction, sampling
from emulators.inference.features import DriverSource
from emulators.model.emulator_model import EmulatorModel
from emulators.model.inputs import Inputs, Variable
from emulators.model.outputs import Outputs, Sector
from emulators.tables import normalize_label, read_table

GDP = "gdp"
RegionMembers = str | Sequence[str] | Mapping[str, float]


class _TargetKey(NamedTuple):
    """A target, with its month separate from its region or grid cell."""

    sector: str
    region: str
    month: int | None


class RegionMap:
    """An emulator's results in your regions, as means weighted by each year's GDP.

    Monthly targets are aggregated month by month.

    Args:
        emulator: An emulator whose outputs are fractions or percentages of GDP.
        regions: For each of your regions, the emulator's regions in it: a name, a list, or a
            mapping to the fraction of each one's GDP that lies in it. Alternatively, a file with
            the columns `region`, `emulator_region` and, optionally, `share`.

    Raises:
        EmulithError: If an output has another unit, a region is unknown, a fraction is not between
            0 and 1, or a sector exists in only part of one of your regions.
    """

    def __init__(
        self, emulator: EmulatorModel, regions: Mapping[str, RegionMembers] | str | os.PathLike[str]
    ) -> None:
        sectors, source_keys = emulator.outputs.sectors, _list_target_keys(emulator.outputs)
        for name, sector in sectors.items():
            if sector.unit and not is_fraction_unit(sector.unit):
                raise EmulithError(
                    f"{name} is in {sector.unit!r}. Only fractions of GDP can be weighted by GDP."
                )
        source_regions = list(dict.fromkeys(key.region for key in source_keys))
        canonical_names = {normalize_label(name): name for name in source_regions}
        members_by_region = regions if isinstance(regions, Mapping) else _read_region_file(regions)
        fractions = {
            region: _parse_fractions(region, members, canonical_names)
            for region, members in members_by_region.items()
        }
        if not fractions:
            raise EmulithError("`regions` is empty.")
        member_names = set().union(*fractions.values())
        used_regions = [name for name in source_regions if name in member_names]
        self.emulator = emulator
        keys = list(_list_aggregated_keys(source_keys, fractions))
        self.outputs = _build_outputs(keys, sectors)
        # Declared as a log ratio only so that it must be positive.
        self.weights = Inputs((Variable(GDP, tuple(used_regions), transform="log_ratio"),))
        source_indices = {key: index for index, key in enumerate(source_keys)}
        gdp_indices = {name: index for index, name in enumerate(used_regions)}
        # For each output target: its parts' indices among the targets and in `gdp`, and fractions.
        parts = [
            (
                np.array(
                    [source_indices[_TargetKey(sector, name, month)] for name in fractions[region]]
                ),
                np.array([gdp_indices[name] for name in fractions[region]]),
                np.array(list(fractions[region].values())),
            )
            for sector, region, month in keys
        ]
        self._source_indices, self._gdp_indices, self._fractions = map(
            np.concatenate, zip(*parts, strict=True)
        )
        self._part_starts = np.cumsum([0, *(len(indices) for indices, _, _ in parts[:-1])])

    @property
    def targets(self) -> list[Target]:
        """The (sector, region) of each value that `apply` returns."""
        return list(self.outputs.targets)

    def predict(
        self, drivers: DriverSource, **options: Unpack[prediction.PredictionOptions]
    ) -> prediction.PredictionTable:
        """Predict in your regions.

        Args:
            drivers: As in `Emulator.predict`. They must include the regional variable `gdp`.
            **options: The keyword arguments of `Emulator.predict`.

        Returns:
            A table like that of `Emulator.predict`. A region is in range if all its parts are.

        Raises:
            EmulithError: As in `Emulator.predict`, or if `gdp` is missing or not positive.
        """
        return prediction.predict_table(self.emulator, drivers, self, **options)

    def predict_batches(
        self,
        drivers: DriverSource,
        rows: int = prediction.DEFAULT_BATCH_ROW_COUNT,
        **options: Unpack[prediction.PredictionOptions],
    ) -> Iterator[prediction.PredictionTable]:
        """Predict in your regions, in batches of complete scenarios.

        Args:
            drivers: As in `predict`.
            rows: The approximate number of rows in a batch, before aggregation.
            **options: The keyword arguments of `Emulator.predict`.

        Returns:
            An iterator over tables like that of `predict`.

        Raises:
            EmulithError: As in `predict`, when the first batch is requested.
        """
        return prediction.predict_batches(self.emulator, drivers, rows, self, **options)

    def sample(
        self,
        drivers: DriverSource,
        sample_count: int = 100,
        *,
        seed: int = 0,
        **options: Unpack[prediction.PredictionOptions],
    ) -> prediction.PredictionTable:
        """Draw trajectories in the emulator's regions, and aggregate each to your regions.

        Args:
            drivers: As in `predict`.
            sample_count: As in `Emulator.sample`.
            seed: As in `Emulator.sample`.
            **options: The other keyword arguments of `Emulator.sample`.

        Returns:
            A table like that of `Emulator.sample`.

        Raises:
            EmulithError: As in `predict` and `Emulator.sample`.
        """
        return sampling.sample_table(self.emulator, drivers, sample_count, seed, self, **options)

    def apply(self, values: np.ndarray, gdp: Mapping[str, Any]) -> np.ndarray:
        """Aggregate the result of one step.

        Args:
            values: The values, interval ends or `in_range` flags of a step, [target] or
                [scenario, target].
            gdp: That year's GDP by the emulator's region: a number each, or one for each scenario.

        Returns:
            The aggregated array, whose last axis is in the order of `targets`.

        Raises:
            EmulithError: If `gdp` lacks a region or is not positive, or the shapes do not match.
        """
        values, target_count = np.asarray(values), len(self.emulator.outputs.targets)
        if not hasattr(gdp, "keys") and not hasattr(gdp, "coords"):
            raise EmulithError("`gdp` must be a mapping from region name to GDP.")
        weights, is_batch = self.weights.read_step_values({GDP: gdp})
        rows = np.atleast_2d(values)
        if rows.shape[1:] != (target_count,) or len(weights) not in (1, len(rows)):
            raise EmulithError(
                f"Expected {target_count} values for each of the {len(weights)} scenario(s) "
                f"of `gdp`, but got the shape {values.shape}."
            )
        combined = self.aggregate_targets(rows.T, weights.T).T
        return combined if is_batch or values.ndim == 2 else combined[0]

    def aggregate_targets(self, values: np.ndarray, gdp: np.ndarray) -> np.ndarray:
        """Aggregate arrays from the emulator's regions to the mapped ones.

        Args:
            values: The emulator's values or flags, [target, ...].
            gdp: The weights, [emulator region, ...].

        Returns:
            The GDP-weighted means, [mapped target, ...]. A flag is true if it is in every part.
        """
        values = values[self._source_indices]
        if values.dtype == bool:
            return np.logical_and.reduceat(values, self._part_starts)
        weights = gdp[self._gdp_indices] * self._fractions.reshape(-1, *[1] * (gdp.ndim - 1))
        total = np.add.reduceat(weights * values, self._part_starts)
        return total / np.add.reduceat(weights, self._part_starts)


def _parse_fractions(
    region: str, members: RegionMembers, canonical_names: Mapping[str, str]
) -> dict[str, float]:
    """Return the nonzero GDP fractions of `region`, by the emulator's spelling of each name."""
    if not isinstance(members, Mapping):
        members = dict.fromkeys([members] if isinstance(members, str) else members, 1.0)
    for name, fraction in members.items():
        if normalize_label(name) not in canonical_names:
            raise make_unknown_name_error(
                f"emulator region for {region}:", name, canonical_names.values()
            )
        if not 0 <= fraction <= 1:
            raise EmulithError(f"The `share` of {name} in {region} must be 0 to 1, not {fraction}.")
    if not any(members.values()):
        raise EmulithError(f"{region} has none of the emulator's regions.")
    return {
        canonical_names[normalize_label(name)]: float(fraction)
        for name, fraction in members.items()
        if fraction
    }


def _list_target_keys(outputs: Outputs) -> list[_TargetKey]:
    if "month" not in outputs.target_coordinates:
        return [_TargetKey(sector, region, None) for sector, region in outputs.targets]
    months = outputs.target_coordinates["month"].tolist()
    return [
        _TargetKey(sector, region.rpartition("month=")[0].strip() or UNNAMED, month)
        for (sector, region), month in zip(outputs.targets, months, strict=True)
    ]


def _build_outputs(keys: Sequence[_TargetKey], sectors: Mapping[str, Sector]) -> Outputs:
    if keys[0].month is None:
        return Outputs(tuple(Target(key.sector, key.region) for key in keys), sectors)
    targets = tuple(Target(key.sector, f"{key.region} month={key.month:g}") for key in keys)
    coordinates = {
        "region": np.array([key.region for key in keys], object),
        "month": np.array([key.month for key in keys]),
    }
    return Outputs(targets, sectors, target_coordinates=coordinates)


def _list_aggregated_keys(
    source_keys: Sequence[_TargetKey], fractions: Mapping[str, Mapping[str, float]]
) -> Iterator[_TargetKey]:
    """Yield the aggregated targets, omitting a sector from a region where no part has it."""
    known_keys = set(source_keys)
    sectors = dict.fromkeys(key.sector for key in source_keys)
    months = dict.fromkeys(key.month for key in source_keys)
    for sector, (region, members), month in product(sectors, fractions.items(), months):
        missing = [name for name in members if (sector, name, month) not in known_keys]
        if not missing:
            yield _TargetKey(sector, region, month)
        elif len(missing) < len(members):
            raise EmulithError(
                f"{region} includes {format_list(missing)}, where the emulator has no {sector}."
            )


def _read_region_file(path: str | os.PathLike[str]) -> dict[str, dict[str, float]]:
    table = read_table(path).rename(columns=normalize_label)
    if not {"region", "emulatorregion"} <= set(table) <= {"region", "emulatorregion", "share"}:
        raise EmulithError(
            f"{path} must have the columns region, emulator_region and, optionally, share."
        )
    pairs = table[["region", "emulatorregion"]]
    if (invalid_mask := pairs.isna().any(axis=1) | pairs.duplicated()).any():
        raise EmulithError(
            f"{path} has a blank or repeated pair: {format_list(pairs[invalid_mask].iloc[0])}."
        )
    table["share"] = pd.to_numeric(table.get("share", 1.0), errors="coerce")
    return {
        str(region): dict(zip(region_rows["emulatorregion"], region_rows["share"], strict=True))
        for region, region_rows in table.groupby("region", sort=False)
    }
