"""Training stacks of independent neural networks by gradient descent."""
