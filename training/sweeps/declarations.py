"""Applying a configuration's `variables` and `targets` to an ensemble's drivers and sectors."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError, make_unknown_name_error
from emulators.data.labels import normalize_label
from emulators.data.units import get_conversion_factor
from emulators.model.inputs import YEAR, Inputs
from emulators.model.outputs import Outputs, Sector
from training.config.sweep import SweepConfig, TargetSettings, VariableSettings
from training.settings import Settings
from training.sweeps.target_constraints import check_outputs, resolve_totals


def match_names(pattern: str, names: Sequence[str]) -> list[str]:
    """Match `pattern` exactly, or else as a glob, or else after normalization."""
    if pattern in names:
        return [pattern]
    if matched := [name for name in names if fnmatchcase(name, pattern)]:
        return matched
    return [name for name in names if normalize_label(name) == normalize_label(pattern)]


def merge_variable_declarations(
    config: SweepConfig, names: Sequence[str], static_names: Sequence[str]
) -> dict[str, VariableSettings]:
    """Resolve `config.variables` for each input.

    Args:
        config: The sweep's configuration.
        names: The time-varying drivers.
        static_names: The static and categorical inputs. A pattern gives them only its `unit`.

    Returns:
        The settings of each name, and of `year`.

    Raises:
        EmulithError: If a key matches nothing, or a base period is missing or does not apply.
    """
    merged = _merge_declarations(
        config.variables, [*names, *static_names, YEAR], "variable", VariableSettings()
    )
    for key, declared in config.variables.items():
        matches = match_names(key, list(merged))
        if declared != VariableSettings(unit=declared.unit) and set(matches).isdisjoint(names):
            reason = "the year is not re-based" if YEAR in matches else "it is constant in a run"
            field = next(
                f
                for f in ("relative_to", "transform", "baseline")
                if f in declared.model_fields_set
            )
            raise EmulithError(f"`variables.{key}` cannot have `{field}`: {reason}.")
    return merged | {
        name: VariableSettings(unit=merged[name].unit) for name in (*static_names, YEAR)
    }


def build_outputs(ensemble: Ensemble, config: SweepConfig, inputs: Inputs) -> Outputs:
    """Combine the ensemble's targets with `config.targets`, for an emulator with `inputs`.

    Raises:
        EmulithError: If a name is unknown, or a declaration contradicts another or the data.
    """
    names = list(dict.fromkeys(sector for sector, _ in ensemble.targets))
    kind = "target in `data.select`" if config.data and "sector" in config.data.select else "target"
    input_names = [variable.name for variable in inputs.variables if not variable.categories]
    sectors = {}
    for name, declared in _merge_declarations(
        config.targets, names, kind, TargetSettings()
    ).items():
        source_unit = ensemble.units.get(name)
        if (
            source_unit
            and declared.unit
            and get_conversion_factor(name, source_unit, declared.unit) != 1
        ):
            raise EmulithError(
                f"{name} is declared in {declared.unit!r}, but is in {source_unit!r}."
            )
        location = f"targets.{name}"
        zero_at = {
            match: value
            for key, value in (declared.zero_at or {}).items()
            for match in _match_all([key], input_names, f"numeric input in `{location}.zero_at`")
        }
        increasing_in = _match_all(
            declared.increasing_in, input_names, f"numeric input in `{location}.increasing_in`"
        )
        other_names = [other for other in names if other != name] if declared.sum_of else []
        sectors[name] = Sector(
            declared.unit or source_unit,
            declared.sign,
            declared.bounds,
            declared.transform,
            tuple(zero_at.items()),
            increasing_in,
            _match_all(declared.sum_of, other_names, f"other target in `{location}.sum_of`"),
        )
    outputs = Outputs(
        ensemble.targets, resolve_totals(sectors), target_coordinates=ensemble.target_coordinates
    )
    check_outputs(outputs, ensemble)
    return outputs


def _match_all(patterns: Sequence[str] | None, names: Sequence[str], kind: str) -> tuple[str, ...]:
    """Return the distinct `names` that `patterns` match, or raise if one matches nothing."""
    matches = []
    for pattern in patterns or ():
        if not (pattern_matches := match_names(pattern, names)):
            raise make_unknown_name_error(kind, pattern, names)
        matches += pattern_matches
    return tuple(dict.fromkeys(matches))


def _merge_declarations[Declared: Settings](
    declarations: Mapping[str, Declared], names: Sequence[str], kind: str, default: Declared
) -> dict[str, Declared]:
    """Merge the `declarations` that match each of `names`, field by field.

    Patterns apply in their order, and then names. Raises EmulithError if a key matches nothing.
    """

    def is_name(key: str) -> bool:
        return key in names or not any(wildcard in key for wildcard in "*?[")

    merged = dict.fromkeys(names, default)
    for key in sorted(declarations, key=is_name):
        if not (matches := match_names(key, names)):
            raise make_unknown_name_error(kind, key, names)
        fields = declarations[key].model_dump(exclude_unset=True)
        merged |= {name: merged[name].model_copy(update=fields) for name in matches}
    return merged
