# Climate enters as global temperature alone, so the scores hold for an IAM that knows no more.
source: >-
  Emulith's reference simulator: synthetic and reduced-form, not AIM/Hub. Use it to build and test
  a coupling, not to estimate damages. Its climate is fitted to CMIP5 output (patterns of Lynch et
  al. 2017; IPCC AR6 Atlas), and its population and GDP are IMAGE's SSPs (Riahi et al. 2017).
data:
  simulate: impacts
  regions: {}  # no regional climate is used
inputs: [global_temperature, population, gdp]
variables:
  global_temperature: {unit: K, relative_to: [1991, 2010]}
  population: {transform: log_ratio, relative_to: 2005}
  gdp: {transform: log_ratio, relative_to: 2005}
targets:
  "*": {unit: "% of GDP", sign: positive is a loss}
emulators:
  squares: {form: ols2}
  products: {form: ols2i}
cv: [gcm, rcp]
