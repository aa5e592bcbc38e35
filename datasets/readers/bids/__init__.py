"""Readers of BIDS derivatives from XCP-D and fMRIPrep."""

from bench.datasets.readers.bids.derivatives import read_derivatives

__all__ = ["read_derivatives"]
