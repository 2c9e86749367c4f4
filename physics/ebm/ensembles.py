"""Runs of the energy-balance models under the RCPs, as drivers and impacts for a sweep."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from emulators.data.ensemble import UNNAMED
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.tables import read_table
from physics import datasets
from physics.ebm.matching import match_rcp_forcing, one_layer_matching, two_layer_matching
from physics.ebm.methods import CAEL_2022
from physics.ebm.model import Values
from physics.ebm.one_layer import STRUCTURES, OneLayer
from physics.ebm.priors import Priors
from physics.ebm.two_layer import GCMS, RCP_DOUBLING_FORCING, TwoLayer
from physics.sensitivity.series import PERIOD_COLUMNS, Periods

type SimulatedTables = tuple[xr.Dataset, xr.Dataset]
type Samples = str | Path | pd.DataFrame | Mapping[str, ArrayLike]

YEARS = pd.RangeIndex(1850, 2101)
DEFAULT_MEMBER_COUNT = 10
TWO_LAYER = "two_layer"
UNITS = {
    "forcing": "W m-2",
    "heat_capacity": "W yr m-2 K-1",
    "feedback": "W m-2 K-1",
    "capacity_by_temperature": "K-1",
    "capacity_by_forcing": "m2 W-1",
    "feedback_by_temperature": "K-1",
    "feedback_by_forcing": "m2 W-1",
    "slow_feedback": "W m-2 K-1",
    "memory_time": "yr",
    "exchange": "W m-2 K-1",
    "forcing_scale": "1",
    "ecs": "K",
    "tcr": "K",
}


def simulate_gcm_ensemble() -> SimulatedTables:
    """Return the drivers (`forcing`, `ecs`, `tcr`) and impacts of the two-layer fits to GCMs."""
    fits = pd.DataFrame([fit.get_parameters() for fit in GCMS.values()])
    model = TwoLayer(**{name: fits[name].to_numpy() for name in fits})
    parameters = {"ecs": model.compute_ecs(), "tcr": model.compute_tcr()}
    description = "two-layer model, fitted to five GCMs"
    return _run_members(model, {"gcm": list(GCMS)}, parameters, description)


def simulate_sampled_ensemble(
    structures: Sequence[str] = (),
    members: int = DEFAULT_MEMBER_COUNT,
    sensitivity: Samples | None = None,
    seed: int = 0,
) -> SimulatedTables:
    """Run members with sampled parameters, which become drivers beside `forcing`.

    Args:
        structures: One-layer structures, `all` or `two_layer`. The default is `two_layer` if
            `sensitivity` is set, and else `all`. One-layer parameters are drawn from their priors,
            and a member has the same heat capacity and feedback in every structure.
        members: The number of members.
        sensitivity: A table or file of `ecs`, `tcr` and optionally `f2x`, from which the members
            are drawn at random. It sets the two-layer model, or the one-layer feedback. With the
            columns `warming` and `PERIOD_COLUMNS`, each member also gets its sample's forcing.
        seed: The seed of the draws.

    Returns:
        The drivers and the impacts.

    Raises:
        EmulithError: If a structure is unknown, or `sensitivity` is invalid or too short.
    """
    generator = np.random.default_rng(seed)
    names = list(structures) or (["all"] if sensitivity is None else [TWO_LAYER])
    for name in names:
        if name not in (known_names := [*STRUCTURES, "all", TWO_LAYER]):
            raise make_unknown_name_error("structure", name, known_names)
    labels = {"member": [f"m{member:0{len(str(members))}}" for member in range(1, members + 1)]}

    if TWO_LAYER in names:
        if len(names) > 1 or sensitivity is None:
            raise EmulithError("two_layer needs sensitivity samples, and no other structure.")
        samples = _draw_samples(sensitivity, ["ecs", "tcr"], members, generator)
        model = two_layer_matching(samples.ecs, samples.tcr, samples.f2x)
        drivers = {name: getattr(model, name) for name in ("feedback", "exchange", "forcing_scale")}
        drivers |= {"ecs": model.compute_ecs(), "tcr": model.compute_tcr()}
        description = "two-layer model, matched to sensitivity samples"
        return _run_members(model, labels, drivers, description, _match_forcing(model, samples))

    priors = Priors(STRUCTURES if "all" in names else tuple(names), method=CAEL_2022)
    drivers = {name: prior.draw(members, generator) for name, prior in priors.parameters.items()}
    member_forcing = None
    if sensitivity is not None:
        samples = _draw_samples(sensitivity, ["tcr"], members, generator)
        linear_model = one_layer_matching(samples.tcr, drivers["heat_capacity"])
        drivers["feedback"] = linear_model.feedback
        member_forcing = _match_forcing(linear_model, samples)
    for name in STRUCTURES[1:]:
        structure_mask = [structure == name for structure in priors.structures]
        drivers[name] = np.outer(structure_mask, drivers[name])
    labels = {"structure": list(priors.structures), **labels}
    description = "one-layer models, with sampled parameters"
    return _run_members(OneLayer(**drivers), labels, drivers, description, member_forcing)


def _draw_samples(
    samples: Samples, required_columns: list[str], member_count: int, generator: np.random.Generator
) -> pd.DataFrame:
    """Validate `samples`, and return `member_count` random rows, with a column `f2x`."""
    if isinstance(samples, str | Path):
        table, source = read_table(samples), str(samples)
    else:
        table, source = pd.DataFrame(samples), "The sensitivity table"
    positive_columns = [*required_columns, "f2x"]
    if "warming" in table and table.columns.isin(PERIOD_COLUMNS).any():
        required_columns = [*required_columns, "warming", *PERIOD_COLUMNS]
    elif "warming" in table:
        warnings.warn(
            f"{source} has no columns {format_list(PERIOD_COLUMNS)}, so the members run under the "
            "RCPs' own forcing and may miss their `warming`. Set `periods` in the configuration "
            "of `emulith sensitivity`.",
            stacklevel=3,
        )
    if not set(required_columns) <= set(table):
        raise EmulithError(
            f"{source} needs the columns {format_list(required_columns)}. "
            f"It has {format_list(table)}."
        )
    # An energy budget's draw of a negative warming or forcing is valid, but no model produces it.
    budget_changes = table.filter(["warming", "forcing"]).apply(pd.to_numeric, errors="coerce")
    skip_mask = (budget_changes <= 0).any(axis=1).to_numpy()
    if (sample_count := np.count_nonzero(~skip_mask)) < member_count:
        raise EmulithError(
            f"{source} has {sample_count} samples, too few for {member_count} members."
        )
    table = table.filter([*required_columns, "f2x"]).apply(pd.to_numeric, errors="coerce")
    if "f2x" not in table:
        table["f2x"] = RCP_DOUBLING_FORCING
    valid_mask = (table[positive_columns] > 0).all(axis=1)
    valid_mask &= np.isfinite(table.drop(columns="ecs", errors="ignore")).all(axis=1)
    if (invalid_indices := np.flatnonzero(~(valid_mask | skip_mask))).size:
        raise EmulithError(
            f"{source} needs positive, finite numbers in sample {format_list(invalid_indices + 1)}."
        )
    if skip_mask.any():
        warnings.warn(
            f"{skip_mask.sum()} of {len(table)} samples have a `warming` or `forcing` that is not "
            "positive. No member is drawn from them.",
            stacklevel=3,
        )
    table = table[~skip_mask]
    return table.iloc[generator.choice(len(table), member_count, replace=False)]


def _match_forcing(model: OneLayer | TwoLayer, samples: pd.DataFrame) -> np.ndarray | None:
    """Return each sample's forcing, [member, rcp, year], or None if `samples` has no `warming`."""
    if "warming" not in samples:
        return None
    warming = samples.warming.to_numpy()
    forcing = np.empty((len(samples), datasets.rcp_forcing().shape[1], len(YEARS)))
    for years, indices in samples.groupby(list(PERIOD_COLUMNS)).indices.items():
        base_start, base_end, final_start, final_end = np.array(years, dtype=int).tolist()
        periods = Periods((base_start, base_end), (final_start, final_end))
        forcing[indices] = match_rcp_forcing(model[indices], warming[indices], periods, YEARS)
    return forcing


def _run_members(
    model: OneLayer | TwoLayer,
    labels: Mapping[str, list[str]],
    parameters: Mapping[str, Values],
    description: str,
    member_forcing: np.ndarray | None = None,
) -> SimulatedTables:
    """Run `model`, whose axes `labels` names, from rest under each RCP or `member_forcing`."""
    rcp_forcing = datasets.rcp_forcing().loc[YEARS]
    forcing = rcp_forcing.to_numpy().T if member_forcing is None else member_forcing
    runs = model[..., None]
    temperature = runs.run(forcing)
    source = f"Synthetic: Emulith's energy-balance {description}. Not GCM output."
    if isinstance(runs, OneLayer):
        runaway_count, zero_capacity_count = map(
            np.count_nonzero, runs.detect_breakdowns(forcing, temperature)
        )
        if runaway_count or zero_capacity_count:
            note = (
                f"{runaway_count} runs have runaway warming, and {zero_capacity_count} reach a "
                "heat capacity of zero."
            )
            warnings.warn(f"{note} They remain in the ensemble.", stacklevel=3)
            source += f" {note}"

    coordinates = {**labels, "rcp": list(rcp_forcing), "year": YEARS.to_numpy()}
    forcing_dimensions = ("member", "rcp", "year")[-forcing.ndim :]
    drivers = {"forcing": xr.Variable(forcing_dimensions, forcing, {"units": UNITS["forcing"]})}
    for name, values in parameters.items():
        series = np.broadcast_to(np.asarray(values)[..., None], (*model.shape, len(YEARS)))
        drivers[name] = xr.Variable((*labels, "year"), series.copy(), {"units": UNITS[name]})
    value = xr.DataArray(temperature, coordinates, list(coordinates), attrs={"units": "K"})
    value = value.expand_dims(sector=["temperature"], region=[UNNAMED])
    return (
        xr.Dataset(drivers, coordinates, {"source": source}),
        xr.Dataset({"value": value}, attrs={"source": source}),
    )
