import pytest

from physics.sensitivity import (
    measure_coverage,
    preset,
)


def test_only_objective_methods_have_nominal_coverage():
    budget = preset("lewis-curry-2014").budget
    table = measure_coverage(budget, truths={"ecs": [1.5]}, trials=2000).set_index("method")
    for method in ("noninformative", "profile"):
        assert table.too_low[method] == pytest.approx(0.05, abs=0.015)
        assert table.too_high[method] == pytest.approx(0.05, abs=0.015)
    assert table.too_high["uniform"] > 0.15
    assert table.coverage["expert"] < 0.1
