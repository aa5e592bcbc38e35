"""Conversion of options into a plan: the configurations to evaluate, and their cohorts."""
