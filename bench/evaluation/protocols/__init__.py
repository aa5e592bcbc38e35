"""Evaluation protocols, which assign scans to training, validation and test sets."""
