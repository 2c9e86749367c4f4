"""The description of a system's rules."""

import re

import numpy as np
import pandas as pd
import pytest

from training.fuzzy import fit


@pytest.mark.parametrize(("method", "premise_count"), [("physical", 1), ("monotone", 2)])
def test_described_rules_reproduce_system_output(method, premise_count):
    system = fit(method=method).carbon
    inputs = {"concentration": 370.0, "emissions": 8.0}
    weights, outputs = [], []
    for rule in system.describe_rules():
        premise, _, consequent = rule.partition(", then next growth = ")
        fuzzy_sets = re.findall(r"(\w+) is \w+ \((\S+) \+- (\S+)\)", premise)
        assert len(fuzzy_sets) == premise_count
        distances = [(inputs[name] - float(mean)) / float(std) for name, mean, std in fuzzy_sets]
        weights.append(np.exp(-np.square(distances).sum() / 2))
        outputs.append(pd.eval(re.sub(r" ([a-z]+)", r" * \1", consequent), local_dict=inputs))
    expected = system(*inputs.values())
    assert np.average(outputs, weights=weights) == pytest.approx(expected, rel=0.01)
