"""Simulated time series for the tests of cohort preparation and subject identity."""

from pathlib import Path

import numpy as np
import pandas as pd

import bench

TIME_BY_ROI = {"orientation": "time-by-roi"}


def simulate_noise(scan_count, seed=0, timepoint_count=40, roi_count=6):
    """Return white noise, as scans × time points × ROIs."""
    shape = (scan_count, timepoint_count, roi_count)
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def simulate_ragged_noise(lengths, roi_count=6):
    """Return one white noise series for each of `lengths`."""
    rng = np.random.default_rng(0)
    return [rng.normal(size=(length, roi_count)).astype(np.float32) for length in lengths]


def simulate_subject_scan(subject, visit=0, roi_count=20, subject_std=0.2, seed=0):
    """Mix three sources with loadings that are partly common and partly specific to `subject`."""
    common = np.random.default_rng(seed).normal(0, 0.6, (3, roi_count))
    loadings = common + np.random.default_rng([seed, subject]).normal(0, subject_std, common.shape)
    rng = np.random.default_rng([seed, subject, visit + 1])
    return rng.normal(size=(160, 3)) @ loadings + rng.normal(size=(160, roi_count))


def make_subject_ids(prefix, count):
    return [f"{prefix}{index:02d}" for index in range(count)]


def make_labelled_cohort(series, subject_ids, as_matrices=False, **options):
    """Return a cohort that is named after its first subject, by default with alternating labels."""
    scans = [np.corrcoef(scan.T) for scan in series] if as_matrices else series
    options |= {"matrices": "pearson"} if as_matrices else TIME_BY_ROI
    options.setdefault("labels", np.arange(len(scans)) % 2)
    return bench.make_cohort(scans, subject=subject_ids, name=subject_ids[0], **options)


def make_lab_cohort(seed, series=None, **columns):
    """Return a cohort of 12 scans with the name lab`seed`, by default of noise and from sub-00."""
    columns.setdefault("subject", make_subject_ids("sub-", 12))
    series = simulate_noise(12, seed) if series is None else series
    return bench.make_cohort(series, np.arange(12) % 2, name=f"lab{seed}", **columns)


def write_npy_manifest(paths, series, **columns):
    """Save `series` to the .npy files `paths`, and return their manifest."""
    for path, scan in zip(paths, series, strict=True):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, scan)
    return pd.DataFrame({"path": paths, **columns})
