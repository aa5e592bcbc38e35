"""Methods without a neural network: baselines and linear models of connectivity."""
