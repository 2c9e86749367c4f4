# Fig. 11 of Takakura et al. (2021): the total loss under random, GCM and RCP validation.
# The data are the reference simulator's: synthetic, not AIM/Hub. See docs/study.md.
name: study-validation
data:
  simulate: impacts
  select: {sector: total}
variables:
  "*temperature*": {relative_to: [1991, 2010]}
  "precipitation*": {transform: log_ratio, relative_to: [1991, 2010]}
  population: {transform: log_ratio, relative_to: 2005}
  "gdp*": {transform: log_ratio, relative_to: 2005}
targets:
  "*": {sign: positive is a loss}
emulators:
  ols2-global: {form: ols2, inputs: [global_temperature]}
  ols2-regional: {form: ols2, inputs: [temperature, precipitation]}
  ols2-CA0-CS0-SA0: {form: ols2, inputs: &own [temperature, precipitation, population, "gdp*"]}
  mlp-CA0-CS0-SA0: {form: mlp, inputs: *own}
  mlp-CA1-CS1-SA1:
    form: mlp
    inputs: &everything
      - {variable: "*_q?", regions: all}
      - {variable: population, regions: all}
      - {variable: "gdp*", regions: all}
  lstm-95: {form: lstm, inputs: *everything}
cv: [random, gcm, rcp]
