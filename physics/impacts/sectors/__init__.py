"""One file per sector. `compute_loss(conditions)` returns a fraction of GDP, [..., region, year].

A loss is the cost above what the weather of 1991-2010 would cost the same economy.
"""
