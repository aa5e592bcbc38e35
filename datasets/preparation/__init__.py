"""Conversion of raw records into a cohort: exclusions, runs, labels and covariates."""
