"""Budgets and table access for the tests of `physics.sensitivity`."""

from physics.sensitivity import Budget, ShiftedLogNormal

DRAW_COUNT = 2**16
make_normal = ShiftedLogNormal.from_half_width


def select_quantiles(table, quantity, method=None):
    rows = table[table.quantity == quantity]
    rows = rows[rows.method == method] if method else rows
    return rows.set_index("quantile").value


def build_forcing_only_budget(forcing):
    """The simplified budget of Lewis (2015)."""
    return Budget.from_total(make_normal(0.8), make_normal(0), make_normal(3.71), forcing, 0)
