"""Prediction methods and their shared components, independent of splits and metrics."""
