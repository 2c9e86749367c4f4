"""Model selection for `auto`: the candidates, their inner validation, and their blend."""
