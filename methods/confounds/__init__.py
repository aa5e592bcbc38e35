"""Confound regression and ComBat harmonization, fitted within each fold and without labels."""
