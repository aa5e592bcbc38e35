"""Evaluation metrics, with one module per target type."""
