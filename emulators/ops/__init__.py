"""The array operations of a forward pass: their interface and their back ends."""
