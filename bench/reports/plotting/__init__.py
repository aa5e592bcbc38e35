"""Matplotlib figures of stored results."""
