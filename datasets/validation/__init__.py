"""Summaries and validity checks of a loaded cohort."""
