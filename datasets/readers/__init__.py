"""Readers of user data: manifests, time series, connectivity matrices and images."""
