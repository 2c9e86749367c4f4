"""Resolving an emulator's input patterns to variables, and to the columns that each target uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emulators.data.ensemble import Column, Ensemble
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.labels import normalize_label
from emulators.model.inputs import YEAR, Inputs, Variable
from training.config.emulators import EmulatorConfig, InputSettings
from training.config.sweep import DEFAULT_INPUTS, SweepConfig, VariableSettings
from training.sweeps.declarations import match_names, merge_variable_declarations


@dataclass(frozen=True, eq=False)
class InputSelection:
    """The inputs of one emulator.

    Attributes:
        inputs: The time-varying variables, then the static and categorical ones, then `year`.
        declarations: The configured settings of each variable.
        column_sets: Each distinct set of columns that a target uses, as indices into `inputs`.
        set_indices: The index in `column_sets` for each target.
    """

    inputs: Inputs
    declarations: Mapping[str, VariableSettings]
    column_sets: list[np.ndarray]
    set_indices: list[int]


def select_inputs(
    emulator_config: EmulatorConfig, ensemble: Ensemble, config: SweepConfig
) -> InputSelection:
    """Resolve an emulator's input patterns on an ensemble.

    Args:
        emulator_config: Supplies the patterns.
        ensemble: The training data.
        config: Supplies the `variables` declarations.

    Returns:
        The variables, and the columns of each target.

    Raises:
        EmulithError: If a name or a region is unknown, or a declaration does not apply.
    """
    regions_by_variable = _list_variable_regions(ensemble)
    series_names = list(dict.fromkeys(column.variable for column in ensemble.drivers.columns))
    static_names = [name for name in regions_by_variable if name not in series_names]
    entries = _resolve_entries(emulator_config, ensemble, list(regions_by_variable))
    names = sorted(entries, key=lambda name: (name == YEAR, name in static_names))
    impact_regions = list(dict.fromkeys(_list_impact_regions(ensemble)))
    local_sources = {
        name: _match_local_regions(name, regions_by_variable[name], impact_regions, ensemble)
        for name in names
        if regions_by_variable.get(name) and entries[name].regions == "own"
    }
    declarations = merge_variable_declarations(config, series_names, static_names)
    variables = []
    for name in names:
        regions = regions_by_variable.get(name, [])
        if name in local_sources:
            used_regions = {
                source for sources in local_sources[name].values() for source in sources
            }
            regions = [region for region in regions if region in used_regions]
        elif regions:
            regions = _select_regions(name, entries[name], regions)
        build = _build_static_variable if name in static_names else _build_variable
        variables.append(build(name, tuple(regions), declarations[name], ensemble))
    inputs = Inputs(tuple(variables))
    # Regions with equal keys use the same columns, which are listed once.
    region_keys = {
        r: tuple(sources[r] for sources in local_sources.values()) for r in impact_regions
    }
    key_indices = {key: index for index, key in enumerate(dict.fromkeys(region_keys.values()))}
    column_indices = {column: index for index, column in enumerate(inputs.columns)}
    column_sets = []
    for key in key_indices:
        sources = dict(zip(local_sources, key, strict=True))
        columns = [
            column
            for v in variables
            for column in (
                [Column(v.name, r) for r in sources[v.name]] if v.name in sources else v.columns
            )
        ]
        column_sets.append(np.array([column_indices[column] for column in columns]))
    set_indices = [key_indices[region_keys[region]] for region in _list_impact_regions(ensemble)]
    return InputSelection(inputs, declarations, column_sets, set_indices)


def _list_variable_regions(ensemble: Ensemble) -> dict[str, list[str]]:
    """Return the regions of each driver, static input and label. A global one has none."""
    drivers = ensemble.drivers
    regions_by_variable: dict[str, list[str]] = {}
    for variable, region in (*drivers.columns, *drivers.static):
        regions_by_variable.setdefault(variable, []).extend([] if region is None else [region])
    lowercase_names = {name.lower() for name in regions_by_variable}
    return regions_by_variable | {
        str(label): [] for label in ensemble.scenarios if label not in lowercase_names
    }


def _list_impact_regions(ensemble: Ensemble) -> list[str]:
    """Return the region whose drivers each target uses: its own, without any month."""
    if "region" in ensemble.target_coordinates:
        return ensemble.target_coordinates["region"].tolist()
    return [region for _, region in ensemble.targets]


def _resolve_entries(
    emulator_config: EmulatorConfig, ensemble: Ensemble, names: Sequence[str]
) -> dict[str, InputSettings]:
    """Map each input's name to the last entry of `emulator_config.inputs` that matches it."""
    entries: dict[str, InputSettings] = {}
    for entry in emulator_config.inputs:
        if entry.variable == "*":
            matches = list(ensemble.default_inputs)
        elif normalize_label(entry.variable) != YEAR:
            matches = match_names(entry.variable, names)
            if not (matches := [n for n in matches if _is_selectable(n, entry, ensemble)]):
                raise make_unknown_name_error("input", entry.variable, [*names, YEAR])
        elif ensemble.has_time_axis:
            matches = [YEAR]
        elif emulator_config.inputs == DEFAULT_INPUTS:
            matches = []
        else:
            raise EmulithError("`year` cannot be an input, since the impacts have no years.")
        entries |= dict.fromkeys(matches, entry)
    if not entries:
        raise EmulithError(f"The data have no driver. Name `inputs` from {format_list(names)}.")
    return entries


def _is_selectable(name: str, entry: InputSettings, ensemble: Ensemble) -> bool:
    """A label that only identifies runs must be named: a pattern such as `g*` omits `gcm`."""
    return (
        name not in ensemble.scenarios
        or name in ensemble.default_inputs
        or normalize_label(name) == normalize_label(entry.variable)
    )


def _select_regions(name: str, entry: InputSettings, regions: list[str]) -> list[str]:
    """Return the `regions` of the driver `name` that `entry` selects for every target."""
    if entry.regions == "all":
        return regions
    requested = set(entry.regions)
    if unknown_regions := sorted(requested.difference(regions)):
        raise make_unknown_name_error(f"region of {name}", unknown_regions[0], regions)
    return [region for region in regions if region in requested]


def _match_local_regions(
    name: str, driver_regions: list[str], impact_regions: list[str], ensemble: Ensemble
) -> dict[str, tuple[str, ...]]:
    """For each impact region, find the `driver_regions` that it maps to or is named after."""
    indices = {region: index for index, region in enumerate(driver_regions)}
    by_label: dict[str, list[str]] = {}
    for region in driver_regions:
        by_label.setdefault(normalize_label(region), []).append(region)
    sources = {}
    for region in impact_regions:
        mapped = {source for source in ensemble.regions.get(region, ()) if source in indices}
        matches = sorted(mapped, key=indices.__getitem__) or by_label.get(normalize_label(region))
        if not matches:
            raise EmulithError(
                f"{name} has no region {region!r}, only {format_list(driver_regions)}. Map impact "
                "regions to driver regions with `data.regions`, or specify "
                f"{{variable: {name}, regions: all}}."
            )
        sources[region] = tuple(matches)
    return sources


def _build_variable(
    name: str, regions: tuple[str, ...], declared: VariableSettings, ensemble: Ensemble
) -> Variable:
    unit = declared.unit or ensemble.drivers.units.get(name)
    if not declared.relative_to:
        if declared.transform or declared.baseline is not None:
            raise EmulithError(
                f"variables.{name}: `{declared.transform or 'baseline'}` needs `relative_to`, "
                "a year or [first, last]."
            )
        return Variable(name, regions, unit)
    period = declared.relative_to[0], declared.relative_to[-1]
    return Variable(name, regions, unit, declared.transform or "anomaly", period)


def _build_static_variable(
    name: str, regions: tuple[str, ...], declared: VariableSettings, ensemble: Ensemble
) -> Variable:
    values = ensemble.drivers.get_static_values(Column(name, regions[0] if regions else None))
    if values is None or values.dtype.kind == "f":
        unit = declared.unit or ensemble.drivers.units.get(name)
        return Variable(name, regions, unit, is_static=True)
    if regions:
        raise EmulithError(f"{name} is categorical and varies by region, so it cannot be an input.")
    return Variable(name, is_static=True, categories=tuple(sorted(set(values.tolist()))))
