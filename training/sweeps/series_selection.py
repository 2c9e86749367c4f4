"""Resolving the names that select one target's series in a sweep's result."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from emulators.data.ensemble import Ensemble
from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.labels import normalize_label_value
from training.sweeps.plan import SweepPlan


@dataclass(frozen=True)
class SeriesSelection:
    """The arguments of `SweepResult.plot_series`. Each method raises EmulithError for a bad one."""

    sector: str
    region: str | None
    emulator: str | None
    cv: str | None
    labels: Mapping[str, object]

    def find_target(self, ensemble: Ensemble) -> int:
        """Return the index of the target. Of grid cells, the nearest to `labels` is selected."""
        sectors, regions = map(np.array, zip(*ensemble.targets, strict=True))
        if not len(indices := np.flatnonzero(sectors == self.sector)):
            raise make_unknown_name_error("sector", self.sector, dict.fromkeys(sectors.tolist()))
        coordinates = ensemble.target_coordinates
        regions = coordinates.get("region", regions)
        if self.region is not None:
            if self.region not in regions[indices]:
                raise make_unknown_name_error("region", self.region, regions[indices].tolist())
            indices = indices[regions[indices] == self.region]
        squared_distances = np.zeros(len(indices))
        for name in coordinates.keys() & self.labels.keys():
            offsets = coordinates[name][indices] - float(str(self.labels[name]))
            squared_distances += ((offsets + 180) % 360 - 180 if name == "lon" else offsets) ** 2
        indices = indices[squared_distances == squared_distances.min()]
        missing_names = [
            name
            for name, values in (coordinates or {"region": regions}).items()
            if name not in self.labels and len(set(values[indices])) > 1
        ]
        if missing_names:
            raise EmulithError(
                f"{len(indices)} targets of {self.sector} match; pass {format_list(missing_names)}."
            )
        return int(indices[0])

    def find_fit(self, plan: SweepPlan, ranking: pd.DataFrame) -> tuple[str, str]:
        """Return the emulator and scheme: by default the first, in its hardest scheme."""
        name = ranking["emulator"].iloc[0] if self.emulator is None else self.emulator
        if name not in plan.jobs:
            raise make_unknown_name_error("emulator", name, plan.jobs)
        schemes = [scheme.name for scheme in plan.validation.schemes]
        if self.cv is None:
            scores = ranking.set_index("emulator").loc[name].fillna(-1)
            return name, max(schemes, key=lambda cv: scores[f"rsr_{cv}"])
        if self.cv not in schemes:
            raise make_unknown_name_error("cv", self.cv, schemes)
        return name, self.cv

    def find_scenarios(self, ensemble: Ensemble) -> np.ndarray:
        """Return the indices of the scenarios that match `labels` and have simulated values."""
        scenarios = ensemble.scenarios
        mask = ~np.isnan(ensemble.values[self.find_target(ensemble)]).all(axis=1)
        for label, value in self.labels.items():
            if label in ensemble.target_coordinates:
                continue
            if label not in scenarios:
                raise make_unknown_name_error("label", label, scenarios.columns)
            values = scenarios[label].map(
                lambda text, name=label: normalize_label_value(name, text)
            )
            if not (matches := values == normalize_label_value(label, value)).any():
                raise make_unknown_name_error(label, value, scenarios[label].unique())
            mask &= matches.to_numpy()
        if not mask.any():
            raise EmulithError(f"No scenario of {self.sector} matches {dict(self.labels)}.")
        return np.flatnonzero(mask)
