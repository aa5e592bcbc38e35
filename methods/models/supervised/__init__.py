"""Supervised neural networks."""
