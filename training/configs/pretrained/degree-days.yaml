# The GCAM runs are not part of Emulith. `scripts/build_pretrained.py DATA` finds them under DATA.
source: >-
  Real model runs: GCAM's degree days under five GCMs and four RCPs, by Niazi
  et al. (2024), JGCRI/niazi-etal_2024_nature-sustainability (BSD-2-Clause), with those GCMs' CMIP5
  global temperature. The runs state no unit.
data:
  drivers: gcam/drivers.csv
  impacts: gcam/impacts.csv
  select: {sector: [cooling_degree_days, heating_degree_days]}
inputs: [global_temperature, year]
variables:
  global_temperature: {unit: K, relative_to: [1991, 2010]}
targets:
  "*": {sign: "degree days in the year, not a change", bounds: [0, null]}
emulators:
  line: {form: ols1, inputs: [global_temperature]}
  quadratic: {form: ols2, inputs: [global_temperature]}
  auto: {form: auto}
cv: [gcm, rcp]
