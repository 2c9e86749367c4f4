# Synthetic: bootstrap refits of the fuzzy climate model, under the four RCPs' emissions.
# No driver tells the members apart, so an emulator learns their mean, and their spread is its error.
name: fuzzy
data:
  simulate: fuzzy
inputs: [emissions, year]
variables:
  emissions: {unit: GtC/yr}
emulators:
  ols1: {form: ols1, memory: {cumulative: true}}
  ols2: {form: ols2, memory: {cumulative: true}}
  ols2i: {form: ols2i, memory: {cumulative: true}}
  mlp: {form: mlp, memory: {cumulative: true}}
  lstm: {form: lstm}
  anfis: {form: anfis, memory: {cumulative: true}}
cv: [rcp, member]
