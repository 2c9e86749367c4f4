# Comparisons 1-4 of Takakura et al. (2021), on the reference simulator: synthetic, not AIM/Hub.
# The paper's tables of inputs are rebuilt from its prose. An emulator that two comparisons have in
# common is fitted once. See docs/study.md.
name: study-comparisons
data:
  simulate: impacts
variables:
  "*temperature*": {relative_to: [1991, 2010]}
  "precipitation*": {transform: log_ratio, relative_to: [1991, 2010]}
  population: {transform: log_ratio, relative_to: 2005}
  "gdp*": {transform: log_ratio, relative_to: 2005}
targets:
  "*": {sign: positive is a loss}
emulators:
  ols1-global: {form: ols1, inputs: [global_temperature]}
  ols2-global: {form: ols2, inputs: [global_temperature]}
  ols1-regional: {form: ols1, inputs: &own-annual [temperature, precipitation]}
  ols2-regional: {form: ols2, inputs: *own-annual}
  ols2i-regional: {form: ols2i, inputs: *own-annual}
  ols2i-CA0-CS0-SA0: {form: ols2i, inputs: [*own-annual, &own-economy [population, "gdp*"]]}

  # CA: the climate of all regions. CS: by quarter. SA: the socioeconomics of all regions.
  ols2-CA0-CS0-SA0: {form: ols2, inputs: [*own-annual, *own-economy]}
  ols2-CA0-CS0-SA1:
    form: ols2
    inputs:
      - *own-annual
      - &all-economy [{variable: population, regions: all}, {variable: "gdp*", regions: all}]
  ols2-CA0-CS1-SA0: {form: ols2, inputs: [&own-quarterly ["*_q?"], *own-economy]}
  ols2-CA0-CS1-SA1: {form: ols2, inputs: [*own-quarterly, *all-economy]}
  ols2-CA1-CS0-SA0:
    form: ols2
    inputs:
      - &all-annual [{variable: temperature, regions: all}, {variable: precipitation, regions: all}]
      - *own-economy
  ols2-CA1-CS0-SA1: {form: ols2, inputs: [*all-annual, *all-economy]}
  ols2-CA1-CS1-SA0:
    form: ols2
    inputs: [&all-quarterly {variable: "*_q?", regions: all}, *own-economy]
  ols2-CA1-CS1-SA1: {form: ols2, inputs: &everything [*all-quarterly, *all-economy]}
  mlp-CA0-CS0-SA0: {form: mlp, inputs: [*own-annual, *own-economy]}
  mlp-CA0-CS0-SA1: {form: mlp, inputs: [*own-annual, *all-economy]}
  mlp-CA0-CS1-SA0: {form: mlp, inputs: [*own-quarterly, *own-economy]}
  mlp-CA0-CS1-SA1: {form: mlp, inputs: [*own-quarterly, *all-economy]}
  mlp-CA1-CS0-SA0: {form: mlp, inputs: [*all-annual, *own-economy]}
  mlp-CA1-CS0-SA1: {form: mlp, inputs: [*all-annual, *all-economy]}
  mlp-CA1-CS1-SA0: {form: mlp, inputs: [*all-quarterly, *own-economy]}
  mlp-CA1-CS1-SA1: {form: mlp, inputs: *everything}

  lstm-10: {form: lstm, window: 10, inputs: *everything}
  lstm-95: {form: lstm, inputs: *everything}
comparisons:
  "1: global or regional climate": [ols1-global, ols2-global, ols1-regional, ols2-regional]
  "2: socioeconomics": [ols2-regional, ols2i-regional, ols2-CA0-CS0-SA0, ols2i-CA0-CS0-SA0]
  "3: finer inputs":
    [ols2-CA0-CS0-SA0, mlp-CA0-CS0-SA0, ols2-CA0-CS0-SA1, mlp-CA0-CS0-SA1,
     ols2-CA0-CS1-SA0, mlp-CA0-CS1-SA0, ols2-CA0-CS1-SA1, mlp-CA0-CS1-SA1,
     ols2-CA1-CS0-SA0, mlp-CA1-CS0-SA0, ols2-CA1-CS0-SA1, mlp-CA1-CS0-SA1,
     ols2-CA1-CS1-SA0, mlp-CA1-CS1-SA0, ols2-CA1-CS1-SA1, mlp-CA1-CS1-SA1]
  "4: earlier years": [mlp-CA1-CS1-SA1, lstm-10, lstm-95]
# The paper's scheme. The sweep finds that it leaks, and adds one that does not.
cv: [random]
