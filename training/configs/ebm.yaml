# Synthetic: the two-layer energy-balance model, fitted to five GCMs, under the four RCPs' forcing.
# `ecs` and `tcr` tell the GCMs apart. The filters stand for the fast and the slow response.
name: ebm
data:
  simulate: ebm
inputs: [forcing, ecs, tcr]
emulators:
  ols1: {form: ols1, memory: &memory {filters: [4, 200]}}
  ols2: {form: ols2, memory: *memory}
  ols2i: {form: ols2i, memory: *memory}
  mlp: {form: mlp, memory: *memory}
  lstm: {form: lstm}
  anfis: {form: anfis, memory: *memory}
cv: [random, gcm, rcp]
