"""The bootstrap ensemble."""

from training.fuzzy import simulate


def test_bootstrap_members_differ_and_are_reproducible():
    drivers, impacts = simulate(members=3)
    assert impacts.sizes == {"region": 1, "member": 3, "sector": 2, "rcp": 4, "year": 15}
    assert (impacts.value.isel(year=-1).std("member") > 0.001).all()
    assert impacts.equals(simulate(members=3)[1]) and list(drivers) == ["emissions"]


def test_simulate_uses_method():
    assert not simulate(members=1, method="monotone")[1].equals(simulate(members=1)[1])
