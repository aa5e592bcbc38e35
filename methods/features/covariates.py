"""Encoding of site, sex, age and head motion as features."""

import zlib

import numpy as np

from bench.core.arrays import Array, ArrayDict
from bench.datasets.scans import Scans

CATEGORICAL_COVARIATES = ("site", "sex")
UNKNOWN_CODE = -1


def encode_categories(values: Array) -> Array:
    """Encode each string as an integer that is independent of the cohort; "" is `UNKNOWN_CODE`."""
    codes = [zlib.crc32(value.casefold().encode()) if value else UNKNOWN_CODE for value in values]
    return np.array(codes, dtype=np.int64)


def fit_covariate_encoding(scans: Scans) -> ArrayDict:
    """Return the category codes, and the mean and inverse standard deviation of age and motion."""
    encoding = {
        name: np.unique(encode_categories(getattr(scans, name))) for name in CATEGORICAL_COVARIATES
    }
    for name in ("age", "motion"):
        values = getattr(scans, name)[scans.mask_known(name)]
        if len(values) and np.ptp(values) > 0:
            encoding[name] = np.array([values.mean(), 1 / values.std()])
        else:
            encoding[name] = np.zeros(2)
    return encoding


def encode_covariates(scans: Scans, encoding: ArrayDict, include_motion: bool = True) -> Array:
    """Return scans × features: one-hot site and sex, then z-scored age and motion, 0 if missing."""
    columns = [
        encode_categories(getattr(scans, name))[:, None] == encoding[name]
        for name in CATEGORICAL_COVARIATES
    ]
    numeric_names = ("age", "motion") if include_motion else ("age",)
    for name in numeric_names:
        mean, scale = encoding[name]
        columns.append(((getattr(scans, name) - mean) * scale)[:, None])
    return np.nan_to_num(np.hstack(columns, dtype=np.float32))
