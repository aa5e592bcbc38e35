"""Evaluation protocols, model fitting, hyperparameter search, metrics and statistical tests."""
