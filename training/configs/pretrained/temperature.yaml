source: >-
  Synthetic, not GCM output: Emulith's two-layer energy-balance model with the fits of Geoffroy et
  al. (2013) to CMIP5 models, under the RCPs' total forcing (Meinshausen et al. 2011). It gives the
  mean of five GCMs, and its intervals reflect their spread.
data:
  simulate: ebm
inputs: [forcing]
targets:
  temperature: {unit: K, sign: positive is warming since a state of rest in 1850}
emulators:
  instant: {form: ols1}
  fast: {form: ols1, memory: {filters: 4}}
  fast-and-slow: {form: ols1, memory: {filters: [4, 200]}}
cv: [gcm, rcp]
