"""Summary statistics of a scan that are sensitive to preprocessing, but not to a disorder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bench.core.arrays import Array
from bench.datasets.identity.fingerprinting import compute_correlations, select_evenly
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.scans import mask_uncovered_rois

MAX_ROIS = 64
FILTERING_CAUSE = "a different filter or TR"
MATRIX_CAUSE = "a difference in matrix type, filtering, denoising or scan length"


@dataclass(frozen=True, eq=False)
class Matrices:
    """Pearson matrices, with cached derived arrays that several summaries use."""

    values: Array  # scans × ROIs × ROIs

    @cached_property
    def edges(self) -> Array:
        """The correlations above the diagonal, as scans × connections."""
        return self.values[:, *np.triu_indices(self.values.shape[1], 1)]

    @cached_property
    def eigenvalues(self) -> Array:
        """The eigenvalues in ascending order, as scans × ROIs."""
        return np.linalg.eigvalsh(self.values)


@dataclass(frozen=True, eq=False)
class ScanSample:
    """Statistics of a sample of scans. The first two fields cover at most `MAX_ROIS` ROIs."""

    matrices: Matrices
    roi_statistics: Array  # scans × ROI_STATISTICS × ROIs; empty for matrices
    is_uncovered: Array  # scans × ROIs
    global_variances: Array  # of the sum of all ROIs, relative to that of independent ROIs
    max_correlations: Array  # 1 unless the files were read as Fisher z

    @classmethod
    def from_records(cls, raw_cohort: RawCohort, records: Sequence[Record]) -> Self:
        """Compute the statistics of `records`, at the length that methods receive."""
        is_series = raw_cohort.has_series
        length = raw_cohort.length if is_series and raw_cohort.cut_reason else None
        roi_indices = select_evenly(records[0].values.shape[1], MAX_ROIS)
        rows = []
        for record in records:
            values = record.values[:length]
            if np.isnan(values[0]).any():
                values = np.nan_to_num(values)
            is_uncovered = mask_uncovered_rois(values, is_series)
            covered_count = max(np.count_nonzero(~is_uncovered), 1)
            statistics, max_correlation = np.zeros((0, len(roi_indices))), 1.0
            if is_series:
                statistics = _compute_roi_statistics(values[:, roi_indices].astype(float))
                weights = 1 / np.where(is_uncovered, np.inf, values.std(axis=0, dtype=float))
                total_variance = (values @ weights).var()
            else:
                total_variance = values.sum(dtype=float) - is_uncovered.sum()
                if raw_cohort.matrix_kind == "fisher-z":
                    max_correlation = np.abs(np.triu(values, 1)).max()
            (matrix,) = compute_correlations([values], is_series, roi_indices)
            global_variance = total_variance / covered_count
            rows.append((matrix, statistics, is_uncovered, global_variance, max_correlation))
        matrices, *columns = map(np.array, zip(*rows, strict=True))
        return cls(Matrices(matrices), *columns)

    @cached_property
    def matrix_summaries(self) -> dict[str, Array]:
        """The value of each of `MATRIX_SUMMARIES` for each scan."""
        return {name: summary.compute(self.matrices) for name, summary in MATRIX_SUMMARIES.items()}


def _compute_roi_statistics(series: Array) -> Array:
    """Return the `ROI_STATISTICS` × ROIs, with 0 for a constant ROI."""
    mean, variance = series.mean(axis=0), series.var(axis=0)
    is_covered = np.ptp(series, axis=0) > 0
    variance = np.where(is_covered, variance, 1)
    autocorrelation = 1 - np.diff(series, axis=0).var(axis=0) / (2 * variance)
    # The fourth difference is a high-pass filter. It multiplies white noise's variance by 70.
    high_frequency_power = np.diff(series, 4, axis=0).var(axis=0) / (70 * variance)
    log_mean_signal = np.log10(1 + np.abs(mean) / np.sqrt(variance))
    statistics = [
        autocorrelation,
        np.log10(high_frequency_power + 1e-6),
        np.log10(variance) / 2,
        log_mean_signal,
    ]
    return np.asarray(np.array(statistics) * is_covered)


class MatrixSummary(NamedTuple):
    """A scalar statistic of a Pearson matrix."""

    compute: Callable[[Matrices], Array]
    tolerance: float  # groups whose medians differ by less count as equal
    cause: str


class RoiStatistic(NamedTuple):
    """A statistic of each ROI's time series. A scan is summarised by the median over ROIs."""

    name: str
    tolerance: float
    cause: str


ROI_STATISTICS = (
    RoiStatistic("the autocorrelation", 0.05, FILTERING_CAUSE),
    RoiStatistic("the log power of high frequencies", 0.2, FILTERING_CAUSE),
    RoiStatistic("the log amplitude", 0.05, "different units, or standardisation in one group"),
    RoiStatistic("the log mean signal", 0.3, "demeaning in one group"),
)
MEAN_CORRELATION = "the mean correlation"
MATRIX_SUMMARIES = {
    MEAN_CORRELATION: MatrixSummary(
        lambda matrices: matrices.edges.mean(axis=1),
        0.02,
        "global signal regression or partial correlations in one group",
    ),
    "the standard deviation of the correlations": MatrixSummary(
        lambda matrices: matrices.edges.std(axis=1), 0.01, MATRIX_CAUSE
    ),
    "the smallest eigenvalue": MatrixSummary(
        lambda matrices: matrices.eigenvalues[:, 0], 0.02, MATRIX_CAUSE
    ),
    "the mean log eigenvalue": MatrixSummary(
        lambda matrices: np.log(matrices.eigenvalues.clip(0.01)).mean(axis=1), 0.02, MATRIX_CAUSE
    ),
}
