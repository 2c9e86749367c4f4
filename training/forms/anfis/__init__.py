"""Fitting stacks of Sugeno fuzzy systems: their initial rules, and Jang's hybrid learning."""
