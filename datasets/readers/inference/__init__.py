"""Inference of the orientation, matrix type and non-ROI columns of numeric tables."""
