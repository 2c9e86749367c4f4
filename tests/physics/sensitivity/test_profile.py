import numpy as np
import pytest
from scipy import optimize, stats

from physics.sensitivity import (
    preset,
)
from physics.sensitivity.profile import compute_confidence_limit


@pytest.mark.parametrize("name", ["ar6", "lewis-curry-2014-stevens"])
@pytest.mark.parametrize("level", [0.05, 0.95])
def test_profile_limits_match_general_optimizer(name, level):
    budget = preset(name).budget
    limit = compute_confidence_limit(budget, "ecs", level)
    constraint = {
        "type": "eq",
        "fun": lambda scores: budget.compute_ratio("ecs", scores[:, None]).sensitivity - limit,
    }
    optimum = optimize.minimize(lambda scores: scores @ scores, np.zeros(6), constraints=constraint)
    assert optimum.fun == pytest.approx(stats.chi2.ppf(0.9, 1), abs=0.002)
