# The main job: six forms on a part of the reference simulator's 100 scenarios, which are synthetic.
# The part is four of its ten sectors in three of its 17 regions. configs/study has the whole.
data:
  simulate: impacts
  select:
    sector: [total, hydropower, river_flooding, coastal_inundation]
    region: [BRA, IND, USA]
inputs: [global_temperature, temperature, precipitation, population, gdp]
variables:
  "*temperature": {relative_to: [1991, 2010]}
  precipitation: {transform: log_ratio, relative_to: [1991, 2010]}
  population: {transform: log_ratio, relative_to: 2005}
  gdp: {transform: log_ratio, relative_to: 2005}
targets:
  "*": {sign: positive is a loss}
emulators:
  ols1: {form: ols1}
  ols2: {form: ols2}
  ols2i: {form: ols2i}
  mlp: {form: mlp}
  lstm: {form: lstm}
  anfis: {form: anfis}
cv: [random, gcm, rcp]
