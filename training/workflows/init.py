"""An initial sweep configuration, inferred from the user's tables."""

import math
import os
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import yaml

from emulators.data.ensemble import Column, Ensemble
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.tables import read_ensemble
from emulators.tables.input_roles import WEIGHT_HEADINGS
from emulators.tables.output_writer import OutputWriter
from emulators.tables.selection import RESERVED_COLUMNS
from emulators.tables.survey import profile_file, survey_tables
from training.validation.outliers import screen_ensemble

# A shell pattern such as `*` also matches these files, which hold no table.
NON_TABLE_SUFFIXES = (".yaml", ".yml", ".md")
MAX_LISTED_COLUMNS = 20
_IMPACT_NAME = re.compile("impact|damage", re.IGNORECASE)
# Labels that sample climate uncertainty or internal variability. A caller has no value for them.
_SAMPLING_LABEL = re.compile(
    r"(?:.*[ _.])?(?:gcm|esm|rcm|climate[ _.]?model|source[ _.]?id|member|run|reali[sz]ation"
    r"|variant|ens(?:emble)?|sample|seed|batch|draw|rep(?:licate|etition)?|trial|id)"
    r"(?:[ _.]?(?:id|label|name|number))?"
)
FOOTER = """\
# With no `emulators`, the form is chosen automatically. To compare forms, name them:
# emulators:
#   quadratic: {form: ols2}
#   network: {form: mlp}
# If a driver is an anomaly, declare its base period, so that callers' series are re-based:
# variables:
#   global_temperature: {unit: K, relative_to: [1991, 2010]}
# If your drivers start after that period, add their mean over it: `baseline: 0` for anomalies.
"""


def init(
    files: Sequence[str | Path],
    out: str | Path = "sweep.yaml",
    *,
    impacts: Sequence[str | Path] = (),
    columns: Mapping[str, str] | None = None,
    select: Mapping[str, list[str] | list[int]] | None = None,
    extra_inputs: Sequence[str] = (),
    history: Mapping[str, str] | None = None,
    ignore_columns: Sequence[str] = (),
    missing_rows: str | None = None,
    exclude: Sequence[Mapping[str, str]] = (),
    weights: Mapping[str, str] | None = None,
    force: bool = False,
) -> str:
    """Write a sweep configuration for a set of tables.

    Label values and years without drivers, and incomplete drivers, are dropped and reported.

    Args:
        files: Paths or patterns of drivers, impacts and a region mapping, classified by their
            columns.
        out: The YAML file to write.
        impacts: The impact files, overriding the classification.
        columns: As in `read_ensemble`.
        select: As in `read_ensemble`.
        extra_inputs: Labels or other columns of the impacts to add to the inferred inputs.
        history: As in `read_ensemble`.
        ignore_columns: As in `read_ensemble`.
        missing_rows: As in `read_ensemble`.
        exclude: As in `read_ensemble`.
        weights: The configuration's `weights`: `{"equal": label}` or `{"column": name}`.
        force: Replace an `out` that Emulith did not write, or that was edited since.

    Returns:
        A printable summary of the tables.

    Raises:
        EmulithError: If the tables form no ensemble, or `out` cannot be written.
    """
    out, columns = Path(out), dict(columns or {})
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise EmulithError(f"A configuration is a .yaml file, which {out} is not.")
    if weights and (len(weights) > 1 or not weights.keys() <= {"equal", "column"}):
        raise EmulithError(f"`weights` is {dict(weights)}; expected equal=LABEL or column=NAME.")
    skipped = [str(name) for name in files if Path(name).suffix.lower() in NON_TABLE_SUFFIXES]
    table_names = [str(name) for name in files if str(name) not in skipped]
    writer = OutputWriter([out], inputs=[*table_names, *impacts], force=force)
    roles = _assign_file_roles(table_names, [*map(str, impacts)], columns)
    drivers, impacts = roles["drivers"], roles["impacts"]
    regions = next(iter(roles["regions"]), None)
    survey = survey_tables(
        drivers,
        impacts,
        columns,
        select or {},
        history=history,
        ignore_columns=ignore_columns,
        exclude=exclude,
    )
    ensemble = read_ensemble(
        drivers,
        impacts,
        columns=columns,
        select=survey.select,
        regions=regions,
        variables=[*survey.variables, *extra_inputs] if survey.gaps or extra_inputs else None,
        history=history,
        ignore_columns=ignore_columns,
        missing_rows=missing_rows,
        exclude=exclude,
        weight_column=(weights or {}).get("column"),
    )
    equal_label = (weights or {}).get("equal")
    if equal_label is not None and equal_label.lower() not in ensemble.scenarios:
        raise make_unknown_name_error("label in `weights`", equal_label, ensemble.scenarios)
    categorical_labels = _select_categorical_labels(ensemble, survey.driver_labels)
    labels = dict.fromkeys([*categorical_labels, *extra_inputs])
    inputs = [
        *_build_inputs(ensemble),
        *(name for name in labels if name not in (*ensemble.default_inputs, "year")),
    ]
    if ensemble.has_time_axis:
        inputs.append("year")
    if not inputs:
        raise EmulithError(
            f"{format_list(impacts)} has no column 'year' and no column that can be an input "
            f"(labels: {format_list(ensemble.scenarios) or 'none'}). Add a table of drivers."
        )

    def make_relative(name: str) -> str:
        path = Path(name).expanduser()
        return Path(
            os.path.relpath(path.parent.resolve() / path.name, out.parent.resolve())
        ).as_posix()

    data = {
        "drivers": [*map(make_relative, drivers)],
        "impacts": [*map(make_relative, impacts)],
        "columns": columns,
        "select": survey.select,
        "regions": regions and make_relative(regions),
        "history": dict(history or {}),
        "ignore_columns": list(ignore_columns),
        "missing_rows": missing_rows,
        "exclude": [dict(entry) for entry in exclude],
    }
    config = {
        "name": out.stem,
        "data": {key: value for key, value in data.items() if value},
        "inputs": inputs,
        **({"weights": dict(weights)} if weights else {}),
        "seed": 0,
    }
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)
    writer.write_text(text + FOOTER, out)
    return "\n".join(
        [
            *(
                f"{role.capitalize()}: {format_list(names)}"
                for role, names in roles.items()
                if names
            ),
            *([f"Skipped files that are not tables: {format_list(skipped)}"] if skipped else []),
            *_describe_ensemble(ensemble),
            *_describe_roles(ensemble),
            "Inputs: "
            + format_list(
                (entry if isinstance(entry, str) else entry["variable"] for entry in inputs),
                MAX_LISTED_COLUMNS,
            ),
            *(f"Left out: {gap}" for gap in survey.gaps),
            *ensemble.notes,
            *_suggest_options(ensemble, missing_rows, weights),
            f"Wrote {out}. Next: emulith sweep {shlex.quote(str(out))} --out runs",
        ]
    )


def _assign_file_roles(
    files: list[str], impacts: list[str], columns: dict[str, str]
) -> dict[str, list[str]]:
    profiles = {name: profile_file(name, columns) for name in dict.fromkeys([*files, *impacts])}
    if not impacts:
        unclassified = [name for name, (role, _) in profiles.items() if role is None]
        impacts = [
            name
            for name, (role, _) in profiles.items()
            if role == "impacts" or (role is None and _IMPACT_NAME.search(Path(name).name))
        ] or [name for name in unclassified if _IMPACT_NAME.search(name)]
    if not impacts:
        raise EmulithError(
            f"Found no impacts in {format_list(files) or 'the files'}. They have a column `value`: "
            "name yours with --column THEIRS=value, or name the file with --impacts FILE."
        )
    labels = set().union(*(profiles[name].headings for name in impacts)) - {*RESERVED_COLUMNS}
    roles = {"drivers": [], "impacts": impacts, "regions": []}
    for name, (role, headings) in profiles.items():
        if name not in impacts:
            # Two columns that join the impacts on a label are a static input.
            is_mapping = role == "regions" and ("region" in headings or labels.isdisjoint(headings))
            roles["regions" if is_mapping else "drivers"].append(name)
    if len(roles["regions"]) > 1:
        raise EmulithError(f"Give one region mapping, not {format_list(roles['regions'])}.")
    return roles


def _group_driver_regions(columns: Collection[Column]) -> dict[str, set[str]]:
    regions: dict[str, set[str]] = {}
    for variable, region in columns:
        regions.setdefault(variable, set()).update([region] if region else [])
    return regions


def _build_inputs(ensemble: Ensemble) -> Iterator[str | dict[str, str]]:
    """Yield each default input for a target's own regions, or for all if some target has none."""
    target_regions = {ensemble.regions.get(region, (region,)) for _, region in ensemble.targets}
    driver_regions = _group_driver_regions([*ensemble.drivers.columns, *ensemble.drivers.static])
    for variable in ensemble.default_inputs:
        regions = driver_regions.get(variable)
        is_linked = not regions or not any(map(regions.isdisjoint, target_regions))
        yield variable if is_linked else {"variable": variable, "regions": "all"}


def _select_categorical_labels(ensemble: Ensemble, driver_labels: Collection[str]) -> list[str]:
    """Return the factors of the design that no driver represents, such as the impact model.

    A factor has at least two runs for each value on average, and is not a grouping of another.
    """
    scenarios = ensemble.scenarios
    value_counts = scenarios.nunique()
    factors = [name for name in scenarios if 1 < value_counts[name] <= len(scenarios) / 2]

    def is_grouping(name: str) -> bool:
        return ensemble.column_roles[name] == "run attribute" and any(
            len(scenarios[[name, other]].drop_duplicates()) == value_counts[other]
            for other in factors
            if value_counts[other] > value_counts[name]
            or (other != name and ensemble.column_roles[other] == "label")
        )

    return [
        name
        for name in factors
        if name not in (*driver_labels, *ensemble.default_inputs, *WEIGHT_HEADINGS)
        and ensemble.column_roles[name] != "weight"
        and not _SAMPLING_LABEL.fullmatch(name)
        and not is_grouping(name)
    ]


def _describe_roles(ensemble: Ensemble) -> Iterator[str]:
    names_by_role: dict[str, list[str]] = {}
    for name, role in ensemble.column_roles.items():
        names_by_role.setdefault(role, []).append(name)
    yield "Column roles:"
    for role, names in names_by_role.items():
        yield f"  {role}: {format_list(names, MAX_LISTED_COLUMNS)}"


def _suggest_options(
    ensemble: Ensemble, missing_rows: str | None, weights: Mapping[str, str] | None
) -> Iterator[str]:
    missing_count = int(np.isnan(ensemble.values).sum())
    if missing_count and missing_rows is None and not (ensemble.values == 0).any():
        yield (
            f"{missing_count:,} of {ensemble.values.size:,} impacts are absent, and count as not "
            "simulated. If they are zeros, add --missing-rows zero."
        )
    if findings := screen_ensemble(ensemble)[1]:
        yield from findings
        yield "To drop a failed run, add --exclude LABEL=VALUE,LABEL=VALUE."
    for name in ensemble.column_roles:
        if not weights and name.lower() in WEIGHT_HEADINGS:
            yield f"If {name} holds the weight of each run, add --weights column={name}."


def _describe_ensemble(ensemble: Ensemble) -> Iterator[str]:
    scenarios, drivers = ensemble.scenarios, ensemble.drivers
    labels = scenarios[[name for name in scenarios if ensemble.column_roles[name] == "label"]]
    combination_count = math.prod(labels.nunique().tolist())
    suffix = f" of {combination_count:,} combinations" if combination_count > len(scenarios) else ""
    yield f"Scenarios: {len(scenarios):,}{suffix}"
    for label, values in labels.items():
        yield f"  {label} ({values.nunique():,}): {format_list(sorted(values.unique()))}"

    period = _describe_years(ensemble.years) if ensemble.has_time_axis else "with no time axis"
    yield f"Targets: {len(ensemble.targets):,}, {period}"
    sector_counts = Counter(sector for sector, _ in ensemble.targets)
    noun = "targets" if ensemble.target_coordinates else "regions"
    for sector, count in list(sector_counts.items())[:MAX_LISTED_COLUMNS]:
        yield f"  {_describe_series(sector, count, ensemble.units, noun)}"
    if len(sector_counts) > MAX_LISTED_COLUMNS:
        yield f"  and {len(sector_counts) - MAX_LISTED_COLUMNS:,} more sectors"
    for name, coordinate in ensemble.target_coordinates.items():
        if name != "region":
            values = np.unique(coordinate)
            yield f"  {name} ({len(values):,}): {values[0]:g} to {values[-1]:g}"
    lacks_scenarios = np.isnan(ensemble.values).all(axis=2).any(axis=1)
    if incomplete_targets := [
        "/".join(ensemble.targets[index]) for index in np.flatnonzero(lacks_scenarios)
    ]:
        yield f"  Lacking some scenarios: {format_list(incomplete_targets)}"

    if not (regions := _group_driver_regions(drivers.columns)):
        return
    yield f"Driver variables: {len(regions):,}, {_describe_years(drivers.years)}"
    yield "  " + format_list(
        _describe_series(name, len(names), drivers.units) for name, names in regions.items()
    )


def _describe_series(
    name: str, region_count: int, units: Mapping[str, str], noun: str = "regions"
) -> str:
    notes = filter(
        None, [units.get(name), f"{region_count:,} {noun}" if region_count > 1 else None]
    )
    return f"{name} ({', '.join(notes)})".removesuffix(" ()")


def _describe_years(years: np.ndarray) -> str:
    return f"{len(years)} years from {years[0]} to {years[-1]}"
