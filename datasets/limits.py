"""Limits on the size of the input, as documented in docs/guide/own-cohort.md."""

MAX_SCANS = 200_000
MIN_ROIS, MAX_ROIS = 4, 5_000
MIN_TIMEPOINTS, MAX_TIMEPOINTS = 10, 50_000
MIN_PREDICTION_TIMEPOINTS = 30  # for a model that accepts scans of any length
MAX_FILE_BYTES = 2**29
