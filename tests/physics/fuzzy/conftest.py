import pytest

from training.fuzzy import fit


@pytest.fixture(scope="session")
def model():
    return fit()
