"""FaIR 2 on prescribed forcing, with two layers: `fair_two_layer.py INPUTS.npz OUTPUT.npy`."""

import json
import sys
import time

import numpy as np
from fair import FAIR

inputs = dict(np.load(sys.argv[1]))
forcing = inputs["forcing"]  # [scenario, year]

start = time.perf_counter()
model = FAIR(n_layers=2)
model.define_time(0, forcing.shape[1], 1)
model.define_scenarios(list(range(len(forcing))))
model.define_configs(list(range(len(inputs["feedback"]))))
flags = ["greenhouse_gas", "aerosol_chemistry_from_emissions"]
flags += ["aerosol_chemistry_from_concentration"]
total = {"type": "unspecified", "input_mode": "forcing"} | dict.fromkeys(flags, False)
model.define_species(["total"], {"total": total})
model.allocate()
# FaIR steps to a time bound under the forcing at that bound.
model.forcing[0] = 0
model.forcing[1:] = forcing.T[:, :, None, None]
model.temperature[0] = 0
model.species_configs["forcing_efficacy"][:] = 1
model.species_configs["forcing_scale"][:] = 1
model.species_configs["forcing_temperature_feedback"][:] = 0
model.species_configs["tropospheric_adjustment"][:] = 0
climate = model.climate_configs
climate["ocean_heat_capacity"][:] = np.c_[inputs["heat_capacity"], inputs["deep_heat_capacity"]]
climate["ocean_heat_transfer"][:] = np.c_[inputs["feedback"], inputs["exchange"]]
climate["deep_ocean_efficacy"][:] = 1
climate["gamma_autocorrelation"][:] = 1e8  # Disables the forcing's lag.
model.run(progress=False)
seconds = time.perf_counter() - start

surface = model.temperature.values[..., 0]
np.save(sys.argv[2], ((surface[1:] + surface[:-1]) / 2).transpose(1, 2, 0))
print(json.dumps({"seconds": seconds}))
