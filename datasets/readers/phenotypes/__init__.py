"""Phenotypic tables: column roles, labels, covariates and row filters."""
