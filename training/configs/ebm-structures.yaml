# Synthetic: the six one-layer structures, each with ten draws of its parameters, under the RCPs.
# The parameters are drivers beside the forcing. A fold holds out whole members, so it asks how well
# an emulator does on parameters that it has not seen. The networks' epochs are cut to save time.
name: ebm-structures
data:
  simulate: {model: ebm, structures: all, members: 10}
  select: {year: [2006, 2100]}
inputs: ["*"]
emulators:
  ols1: {form: ols1, memory: &memory {means: 4}}
  ols2: {form: ols2, memory: *memory}
  ols2i: {form: ols2i, memory: *memory}
  mlp: {form: mlp, memory: *memory, epochs: 8}
  lstm: {form: lstm, epochs: 4}
  anfis: {form: anfis, memory: *memory}
cv:
  - {random: {together: member}}
