"""Design matrices of nuisance covariates.

Regressors are centered on the training scans. A missing value or an unseen category is encoded as
0, the training mean, so that scan is not corrected for that covariate.
"""

from collections.abc import Sequence

import numpy as np

from bench.core.arrays import Array, ArrayDict
from bench.core.errors import BenchError
from bench.datasets.normalization import normalize_category
from bench.datasets.preparation.nuisance import (
    MIN_BATCH_SIZE,
    get_covariate_values,
    is_categorical,
    is_known,
)
from bench.datasets.scans import Scans
from bench.methods.features.covariates import UNKNOWN_CODE, encode_categories

CODE_COUNT = 2**32  # size of the range of `encode_categories`


def encode_column(values: Array) -> Array:
    """Encode `values`, strings or numbers, as category codes; missing ones as `UNKNOWN_CODE`."""
    if not is_categorical(values):
        values = np.array([normalize_category(value) for value in values.tolist()], dtype=str)
    return encode_categories(values)


def fit_design(scans: Scans, column_names: Sequence[str]) -> ArrayDict:
    """Fit each column's categories and frequencies, or its mean and inverse standard deviation."""
    encoding = {}
    for name in column_names:
        values = get_covariate_values(scans, name)
        values = values[is_known(values)]
        if is_categorical(values):
            codes, counts = np.unique(encode_column(values), return_counts=True)
            encoding[f"codes.{name}"] = codes
            encoding[f"shares.{name}"] = counts / len(values)
        elif len(values) and np.ptp(values) > 0:
            encoding[f"scaling.{name}"] = np.array([values.mean(), 1 / values.std()])
        else:
            encoding[f"scaling.{name}"] = np.zeros(2)
    return encoding


def build_design_matrix(scans: Scans, column_names: Sequence[str], encoding: ArrayDict) -> Array:
    """Build scans × regressors in float64: one per numeric column, and one per category."""
    regressors = [np.zeros((len(scans), 0))]
    for name in column_names:
        values = get_covariate_values(scans, name)
        if f"codes.{name}" in encoding:
            one_hot = encode_column(values)[:, None] == encoding[f"codes.{name}"]
            centered = one_hot - encoding[f"shares.{name}"]
            regressors.append(centered * one_hot.any(1, keepdims=True))
        elif is_categorical(values):
            raise BenchError(
                f"The column {name} contains text, but it was numeric in the training data."
            )
        else:
            mean, scale = encoding[f"scaling.{name}"]
            standardized = (values - mean) * scale
            regressors.append(np.where(np.isfinite(standardized), standardized, 0)[:, None])
    return np.concatenate(regressors, axis=1)


def find_batch_codes(scans: Scans, column_name: str) -> Array:
    """Return the codes of the batches that have enough scans for a mean and a variance."""
    codes, counts = np.unique(_encode_batches(scans, column_name), return_counts=True)
    return np.asarray(codes[(counts >= MIN_BATCH_SIZE) & (codes != UNKNOWN_CODE)])


def build_batch_matrix(scans: Scans, column_name: str, batch_codes: Array) -> Array:
    """Build the one-hot scans × batches matrix in float64; zeros for a scan without a batch."""
    return np.asarray(_encode_batches(scans, column_name)[:, None] == batch_codes, np.float64)


def _encode_batches(scans: Scans, column_name: str) -> Array:
    """Encode batches per source, since equal site names in two cohorts are different sites."""
    codes = encode_column(get_covariate_values(scans, column_name))
    offsets = CODE_COUNT * scans.source.astype(np.int64)
    return np.where(codes == UNKNOWN_CODE, UNKNOWN_CODE, codes + offsets)
