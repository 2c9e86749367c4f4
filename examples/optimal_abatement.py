"""A DICE-style model that IPOPT solves for the optimal abatement path, with sectoral damages.

The damages are synthetic: the emulator was fitted to Emulith's reference simulator. The economy is
SSP2's, with no saving, and its other numbers are our round assumptions. So this shows a coupling,
and is not policy advice. It needs the `pyomo` extra, and `ipopt` on the PATH.
"""

import pandas as pd
import pyomo.environ as pyo

import emulators
from physics.datasets import hadcrut5
from physics.socioeconomics import ssp_pathways

TIME_STEP = 5
YEARS = range(2020, 2101, TIME_STEP)
INITIAL_EMISSIONS = 40.0  # GtCO2 a year
DECARBONISATION_RATE = 0.012  # the yearly fall in emissions per unit of output, with no abatement
WARMING_PER_GTCO2 = 0.45e-3  # K
BACKSTOP_PRICE = 400.0  # US$ for the last tonne of CO2, in the first year
LEARNING_RATE = 0.005  # the yearly fall in that price
COST_EXPONENT = 2.6
TIME_PREFERENCE = 0.015  # a year

damages = emulators.load("damages-polynomial").in_unit("fraction of GDP")
SECTORS = sorted({sector for sector, _ in damages.targets} - {"total"})
economy = ssp_pathways().sel(ssp="ssp2")
population, gdp = (economy[name].to_pandas().T for name in ("population", "gdp"))

# This model measures warming from 1850-1900, so the baseline is its mean over 1991-2010.
observed = hadcrut5()["temperature"]
observed -= observed.loc[1850:1900].mean()
BASELINE = {
    "global_temperature": observed.loc[1991:2010].mean(),
    "population": population.loc[2005],
    "gdp": gdp.loc[2005],
}


def build_model(within_range: bool | None = None) -> pyo.ConcreteModel:
    model = pyo.ConcreteModel()
    model.abatement = pyo.Var(YEARS, bounds=(0, 1), initialize=0.5)
    model.warming = pyo.Var(YEARS, initialize=observed.loc[2018:2022].mean())
    model.warming[YEARS[0]].fix()
    inputs = {"global_temperature": model.warming, "population": population, "gdp": gdp}
    model.damages = damages.to_pyomo(
        YEARS, inputs, sectors=SECTORS, baseline=BASELINE, within_range=within_range
    )

    model.climate, model.loss, welfare = pyo.ConstraintList(), pyo.Expression(YEARS), 0
    world_gdp, world_population = gdp.sum(axis=1), population.sum(axis=1)
    for year in YEARS:
        elapsed_years, abatement = year - YEARS[0], model.abatement[year]
        intensity = (
            INITIAL_EMISSIONS / world_gdp[YEARS[0]] * (1 - DECARBONISATION_RATE) ** elapsed_years
        )
        price = BACKSTOP_PRICE * (1 - LEARNING_RATE) ** elapsed_years
        cost = price * intensity * abatement**COST_EXPONENT / COST_EXPONENT
        model.loss[year] = sum(
            model.damages.value[sector, region, year] * gdp.loc[year, region] / world_gdp[year]
            for sector in SECTORS
            for region in gdp
        )
        weight = (
            TIME_STEP
            * world_population[year]
            / world_population[YEARS[0]]
            * (1 - TIME_PREFERENCE) ** elapsed_years
        )
        if year < YEARS[-1]:
            emissions = TIME_STEP * intensity * world_gdp[year] * (1 - abatement)
            next_warming = model.warming[year] + WARMING_PER_GTCO2 * emissions
            model.climate.add(model.warming[year + TIME_STEP] == next_warming)
        else:
            # The last period is infinite, since late emissions would otherwise cost nothing. It has
            # no emissions, and its abatement cost is a constant.
            weight, cost = weight / (1 - (1 - TIME_PREFERENCE) ** TIME_STEP), 0
            abatement.fix(1)
        welfare += weight * pyo.log(
            (1 - model.loss[year] - cost) * world_gdp[year] / world_population[year]
        )
    model.welfare = pyo.Objective(expr=welfare, sense=pyo.maximize)
    return model


def solve_model(model: pyo.ConcreteModel) -> pd.DataFrame:
    """Return the optimal abated fraction of emissions, warming in K, and lost fraction of GDP."""
    pyo.assert_optimal_termination(pyo.SolverFactory("ipopt").solve(model))
    for finding in model.damages.check_range():
        if finding.status == "active":
            raise RuntimeError(f"A training bound of {finding.name} is active in {finding.year}.")
    paths = {"abatement": model.abatement, "warming": model.warming, "loss": model.loss}
    return pd.DataFrame({k: {y: pyo.value(path[y]) for y in YEARS} for k, path in paths.items()})


if __name__ == "__main__":
    print("The optimal path under synthetic damages. No training bound is active.")
    print(solve_model(build_model()).round(4))
