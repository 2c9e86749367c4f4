"""Warming of members under a scenario."""

import numpy as np
import pandas as pd
import xarray as xr

from emulators.data.errors import EmulithError
from physics.ebm.members import build_model, get_forcing_scales
from physics.ebm.methods import DEFAULT_METHOD
from physics.ebm.posterior import sample_posterior
from physics.ebm.records import get_scenario, read_forcing

PREINDUSTRIAL = (1850, 1900)
LAST_YEAR = 2300
CHUNK_SIZE = 500  # members whose series stay in the processor's cache
MIN_EFFECTIVE_SIZE = 1000


def project(
    members: pd.DataFrame,
    forcing: str | pd.DataFrame,
    *,
    last_year: int = LAST_YEAR,
    baseline: tuple[int, int] = PREINDUSTRIAL,
    forcing_noise: float = 0.0,
    seed: int = 0,
) -> xr.DataArray:
    """Run members from rest under a scenario.

    Args:
        members: A table as from `Posterior.draw`.
        forcing: An SSP's name, or components by year in W m-2. Each member scales them.
        last_year: The last year to run, if the forcing reaches it.
        baseline: The first and last years over which each member's mean is subtracted.
        forcing_noise: Standard deviation of white noise added to each year's forcing, in W m-2.
        seed: The seed of that noise.

    Returns:
        Warming [member, year] in K, with coordinates `structure`, `ran_away` and `lost_capacity`.

    Raises:
        EmulithError: If the SSP is unknown, or `baseline` is outside the years run.
    """
    if isinstance(forcing, str):
        forcing = get_scenario(read_forcing(), forcing)
    forcing = forcing.loc[:last_year]
    years = forcing.index
    if baseline[0] > baseline[1] or not all(year in years for year in baseline):
        raise EmulithError(
            f"The baseline {baseline[0]}-{baseline[1]} must lie within the years projected, "
            f"{years.min()}-{years.max()}."
        )
    model, scales = build_model(members), get_forcing_scales(members, forcing.columns)
    components, base_years = forcing.to_numpy(), years.slice_indexer(*baseline)
    generator = np.random.default_rng(seed)
    warming = np.empty((len(members), len(years)))
    runaway_mask, capacity_mask = np.empty((2, len(members)), dtype=bool)
    for first_row in range(0, len(members), CHUNK_SIZE):
        rows = slice(first_row, first_row + CHUNK_SIZE)
        chunk, total_forcing = model[rows], (components @ scales[:, rows]).T
        if forcing_noise:
            total_forcing += generator.normal(0.0, forcing_noise, total_forcing.shape)
        temperature = chunk.run(total_forcing)
        runaway_mask[rows], capacity_mask[rows] = chunk.detect_breakdowns(
            total_forcing, temperature
        )
        warming[rows] = temperature - temperature[:, base_years].mean(axis=1, keepdims=True)
    coordinates = {
        "member": np.arange(len(members)),
        "year": years.to_numpy(),
        "structure": ("member", np.asarray(members["structure"])),
        "ran_away": ("member", runaway_mask),
        "lost_capacity": ("member", capacity_mask),
    }
    return xr.DataArray(
        warming, coordinates, ("member", "year"), "global_temperature", {"units": "K"}
    )


def posterior_warming(
    ssp: str,
    members: int = 1000,
    *,
    method: str = DEFAULT_METHOD,
    last_year: int = 2100,
    baseline: tuple[int, int] = PREINDUSTRIAL,
    seed: int = 0,
) -> xr.DataArray:
    """Project equally likely members of the posterior given HadCRUT5.

    Args:
        ssp: The scenario, such as `ssp245`.
        members: The number of members.
        method: `two_layer` or `cael2022`.
        last_year: The last year to run.
        baseline: The first and last years over which each member's mean is subtracted.
        seed: The seed of the draws.

    Returns:
        Warming [member, year] in K, as from `project`.

    Raises:
        EmulithError: If `ssp` or `method` is unknown, or `members` or `baseline` is invalid.
    """
    if members < 1:
        raise EmulithError(f"members must be at least 1, not {members}.")
    forcing = get_scenario(read_forcing(), ssp)
    effective_size = max(members, MIN_EFFECTIVE_SIZE)
    posterior = sample_posterior(method=method, effective_size=effective_size, seed=seed)
    return project(posterior.draw(members, seed), forcing, last_year=last_year, baseline=baseline)
