"""The likelihood of model members, given an observed temperature record."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

import numba
import numpy as np
import pandas as pd

from emulators.data.errors import EmulithError
from physics.ebm.kernels import compute_log_likelihood
from physics.ebm.members import build_model, get_forcing_scales
from physics.ebm.residuals import KalmanFilter, ResidualModel

MIN_MEMBERS_PER_THREAD = 4_000


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Gaussian residuals around a constant that is integrated out, so no base period matters.

    Attributes:
        forcing: A column per component in W m-2, indexed by consecutive years. Members start from
            rest in its first year.
        observations: `temperature` and its `standard_error` in K, indexed by consecutive years.
        residuals: The model of internal variability and observational error.

    Raises:
        EmulithError: If `forcing` does not cover the observed years.
    """

    forcing: pd.DataFrame
    observations: pd.DataFrame
    residuals: ResidualModel = field(default_factory=ResidualModel)

    def __post_init__(self) -> None:
        forcing_years, observed_years = self.forcing.index, self.observations.index
        if not observed_years.isin(forcing_years).all():
            raise EmulithError(
                f"The forcing covers {forcing_years.min()}-{forcing_years.max()}, "
                f"but the observations cover {observed_years[0]}-{observed_years[-1]}."
            )

    def __call__(self, members: pd.DataFrame) -> np.ndarray:
        """Return minus half the chi-squared of each row of `members`, as from `Priors.draw`."""
        coefficients = build_model(members, np.float32).compute_coefficients()
        scales = get_forcing_scales(members, self.forcing.columns, np.float32)
        # Numba needs a tuple's arrays to be of one type: contiguous and read-only.
        columns = []
        for values in (*coefficients, *scales):
            columns.append(np.ascontiguousarray(np.broadcast_to(values, len(members)), np.float32))
            columns[-1].flags.writeable = False
        core_count = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        thread_count = min(core_count, 1 + len(members) // MIN_MEMBERS_PER_THREAD)
        chunks = zip(*(np.array_split(column, thread_count) for column in columns), strict=True)
        arguments = self._kernel_arguments
        with ThreadPoolExecutor(thread_count) as pool:
            results = pool.map(lambda chunk: compute_log_likelihood(chunk, *arguments), chunks)
            return np.concatenate(list(results))

    @cached_property
    def _kernel_arguments(self) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
        observed = self.observations["temperature"]
        return (
            np.array(self.forcing.loc[: observed.index[-1]], np.float32, order="C"),
            np.array(observed - observed.mean(), np.float32),
            tuple(np.array(x, np.float32, order="C") for x in self.residual_filter),
        )

    @cached_property
    def residual_filter(self) -> KalmanFilter:
        """The filter that whitens the residuals."""
        return self.residuals.build_filter(self.observations["standard_error"].to_numpy(float))

    def compute_covariance(self) -> np.ndarray:
        """Return the residuals' covariance [year, year], in K2."""
        standard_error = self.observations["standard_error"].to_numpy(float)
        return self.residuals.compute_covariance(standard_error)
