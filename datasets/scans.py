"""The inputs of a method: `Scans`, and `Labelled` for the scans whose labels it may use."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, make_unknown_name_error
from bench.core.hashing import compute_hash
from bench.core.threads import map_threaded

COVARIATES = ("site", "age", "sex", "motion")
# The optional metadata of a scan, with the value that represents missing data.
COVARIATE_DEFAULTS: dict[str, float | str] = {
    "tr": np.nan,
    "site": "",
    "age": np.nan,
    "sex": "",
    "motion": np.nan,
}
# The per-scan fields of `Scans` that indexing, concatenation and the `with_` methods preserve.
FIELD_DEFAULTS: dict[str, float | int | str] = {**COVARIATE_DEFAULTS, "source": 0, "nuisance": ""}

Index = Array | Sequence[int] | slice


@dataclass(frozen=True, eq=False, repr=False)
class Scans:
    """Time series or connectivity matrices with their covariates, without labels.

    Create one with `Scans.of`. Indexing with integers, a boolean mask or a slice returns a subset.

    Attributes
    ----------
    series : tuple of arrays, each time points × ROIs
        Each scan at its full length: float32, not standardised, without NaN, and read-only.
    has_series : bool
        False for a cohort of matrices. Each element of `series` is then an ROIs × ROIs Pearson
        correlation matrix with a unit diagonal, `points` is 0, and `signals` raises an error.
    signals : array, scans × points × ROIs
        All scans, truncated to the common length.
    points, rois : int
        The common length in time points, and the number of ROIs.
    ids : array of str
        Hashes of `signals`, or of the matrices. Subject IDs are withheld, since they are often
        numbered by diagnosis.
    tr, age, motion : array of float
        In seconds, years and millimetres. NaN if missing.
    site, sex : array of str
        "" if missing.
    source : array of int
        0 for the target cohort, and 1, 2, ... for each borrowed cohort.
    nuisance : array of str
        The additional columns named by `adjust` and `harmonise`, as JSON. Otherwise "".
    """

    series: tuple[Array, ...]
    points: int
    rois: int
    ids: Array
    tr: Array
    site: Array
    age: Array
    sex: Array
    motion: Array
    source: Array
    nuisance: Array
    has_series: bool = True

    @classmethod
    def of(cls, signals: Array, **covariates: Any) -> Self:
        """Create scans from time series of equal length.

        Parameters
        ----------
        signals : array, scans × time points × ROIs
        **covariates
            `tr`, `site`, `age`, `sex` or `motion`: a scalar, or one value per scan.
        """
        signals = np.array(signals, dtype=np.float32, order="C")
        return cls.from_series(signals, signals.shape[1], signals.shape[2], **covariates)

    @classmethod
    def from_series(
        cls, series: Iterable[Array], timepoint_count: int, roi_count: int, **fields: Any
    ) -> Self:
        """Create scans from float32 `series` of any lengths, which become read-only in place.

        `timepoint_count` is the common length, and `fields` are those of `FIELD_DEFAULTS`.
        """
        arrays, shape = _make_read_only(series), (timepoint_count, roi_count)
        ids = _hash_scans(shape, (resize_series(scan, timepoint_count) for scan in arrays))
        columns = _broadcast_fields(fields, len(arrays))
        return cls(arrays, timepoint_count, roi_count, ids, has_series=True, **columns)

    @classmethod
    def from_matrices(cls, matrices: Iterable[Array], roi_count: int, **fields: Any) -> Self:
        """Create scans from Pearson `matrices`. Float32 arrays become read-only in place."""
        arrays = _make_read_only(np.asarray(matrix, np.float32) for matrix in matrices)
        ids = _hash_scans((0, roi_count), arrays)
        columns = _broadcast_fields(fields, len(arrays))
        return cls(arrays, 0, roi_count, ids, has_series=False, **columns)

    @classmethod
    def concatenate(cls, parts: Sequence[Scans]) -> Self:
        """Concatenate `parts`, which have the same ROI order, at the shortest common length.

        If any part holds matrices, all time series are converted to matrices.
        """
        if len({part.rois for part in parts}) != 1:
            roi_counts = [part.rois for part in parts]
            raise ValueError(f"Cannot concatenate scans with different ROI counts: {roi_counts}.")
        roi_count = parts[0].rois
        fields = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in FIELD_DEFAULTS
        }
        if all(part.has_series for part in parts):
            series = [scan for part in parts for scan in part.series]
            return cls.from_series(series, min(part.points for part in parts), roi_count, **fields)
        matrices = [matrix for part in parts for matrix in part.iter_matrices()]
        return cls.from_matrices(matrices, roi_count, **fields)

    def __len__(self) -> int:
        return len(self.series)

    def __repr__(self) -> str:
        return f"Scans({len(self)} scans, {self.describe_shape()})"

    def __getitem__(self, index: Index) -> Self:
        indices = resolve_indices(index, len(self))
        columns = {name: getattr(self, name)[indices] for name in ("ids", *FIELD_DEFAULTS)}
        return replace(self, series=tuple(self.series[i] for i in indices), **columns)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "signals"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, series=_make_read_only(state["series"]))

    def describe_shape(self) -> str:
        """Return a phrase such as "116 ROIs, 170 time points"."""
        if self.has_series:
            return f"{self.rois} ROIs, {self.points} time points"
        return f"{self.rois} ROIs, connectivity matrices"

    @cached_property
    def signals(self) -> Array:
        """Float32 array, scans × points × ROIs. Each instance copies it on first access."""
        if not self.has_series:
            raise BenchError(
                "`scans.signals` is unavailable: the cohort holds connectivity matrices, and no "
                "time series. Use `scans.connectivity()` to get the matrices."
            )
        signals = np.empty((len(self), self.points, self.rois), np.float32)
        for index, scan in enumerate(self.series):
            signals[index] = resize_series(scan, self.points)
        return signals

    @property
    def lengths(self) -> Array:
        """The number of time points in each element of `series`; 0 for a matrix."""
        if not self.has_series:
            return np.zeros(len(self), dtype=int)
        return np.array([len(scan) for scan in self.series], dtype=int)

    @property
    def nbytes(self) -> int:
        """The size of `series` in bytes."""
        return sum(scan.nbytes for scan in self.series)

    @property
    def available_inputs(self) -> set[str]:
        """The subset of "series", "tr" and "covariates" that these scans provide to a method."""
        availability = {
            "series": self.has_series,
            "tr": self.mask_known("tr").all(),
            "covariates": any(self.mask_known(name).any() for name in COVARIATES),
        }
        return {name for name, is_available in availability.items() if is_available}

    def connectivity(self) -> Array:
        """Compute the Pearson correlations between ROIs, over each scan's full length.

        Returns
        -------
        array, scans × ROIs × ROIs
            Float32, with a unit diagonal. The correlations of a constant ROI are 0.
        """
        matrices = np.empty((len(self), self.rois, self.rois), np.float32)
        for index, matrix in enumerate(self.iter_matrices()):
            matrices[index] = matrix
        return matrices

    def iter_matrices(self) -> Iterator[Array]:
        """Iterate over the matrices of `connectivity`, without holding all of them in memory."""
        if self.has_series:
            return map(compute_correlation_matrix, self.series)
        return iter(self.series)

    def with_signals(self, signals: Array) -> Self:
        """Return scans with the same covariates and new `signals`, scans × time points × ROIs."""
        return self.of(signals, **self._get_fields())

    def with_matrices(self, matrices: Array) -> Self:
        """Return scans with the same covariates and Pearson `matrices`, scans × ROIs × ROIs."""
        matrices = np.array(matrices, dtype=np.float32, order="C")
        return self.from_matrices(matrices, matrices.shape[-1], **self._get_fields())

    def select_rois(self, indices: Array | Sequence[int]) -> Self:
        """Return the full-length scans with the ROIs at `indices`, in that order."""
        if not self.has_series:
            matrices = [scan.take(indices, axis=0).take(indices, axis=1) for scan in self.series]
            return self.from_matrices(matrices, len(indices), **self._get_fields())
        series = [scan.take(indices, axis=1) for scan in self.series]
        return self.from_series(series, self.points, len(indices), **self._get_fields())

    def truncate(self, max_length: int) -> Self:
        """Return the scans with at most `max_length` time points. Matrices are unchanged."""
        if not self.has_series:
            return self
        series = _make_read_only(scan[:max_length] for scan in self.series)
        if max_length >= self.points:
            return replace(self, series=series)
        return self.from_series(series, max_length, self.rois, **self._get_fields())

    def mask_known(self, name: str) -> Array:
        """Return a mask of the scans with a value for `name`, a key of `COVARIATE_DEFAULTS`."""
        values = getattr(self, name)
        return np.asarray(values != "" if values.dtype.kind == "U" else np.isfinite(values))

    def _get_fields(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in FIELD_DEFAULTS}


@dataclass(frozen=True, eq=False)
class Labelled:
    """Scans with the labels that the protocol allows a method to use.

    Attributes
    ----------
    scans : Scans
    labels : array
        1 for a patient, 0 for a control. For other targets, class indices or continuous values.
    groups : array of int
        Equal for the scans of one subject or family, which an inner split must not separate.
    people : array of int
        Equal for the scans of one subject. By default each scan is of a different subject.
    weights : array of float
        The inverse of the subject's scan count, scaled to a mean of 1, so that all subjects have
        equal weight.
    """

    scans: Scans
    labels: Array
    groups: Array
    people: Array = field(default_factory=lambda: np.zeros(0, int))

    def __post_init__(self) -> None:
        if not len(self.people):
            object.__setattr__(self, "people", np.arange(len(self.labels)))
        if len(self.people) != len(self.labels):
            raise ValueError(
                f"`people` has length {len(self.people)}, but `labels` has {len(self.labels)}."
            )

    def __getitem__(self, index: Index) -> Self:
        indices = resolve_indices(index, len(self.labels))
        arrays = {name: getattr(self, name)[indices] for name in ("labels", "groups", "people")}
        return replace(self, scans=self.scans[indices], **arrays)

    @property
    def weights(self) -> Array:
        """The sample weight of each scan."""
        _, inverse, scan_counts = np.unique(self.people, return_inverse=True, return_counts=True)
        return np.asarray(len(inverse) / (len(scan_counts) * scan_counts[inverse]))


def resolve_indices(index: Index, length: int) -> Array:
    """Return the integer indices that `index` selects from a sequence of `length` items."""
    return np.atleast_1d(np.arange(length)[index])


def compute_correlation_matrix(series: Array) -> Array:
    """Compute the Pearson matrix of `series` (time points × ROIs), with 0 for a constant ROI."""
    centred = series - series.mean(axis=0, dtype=np.float64)
    norms = np.linalg.norm(centred, axis=0)
    normalized = centred / np.where(np.ptp(series, axis=0) > 0, norms, np.inf)
    matrix = (normalized.T @ normalized).astype(np.float32)
    np.fill_diagonal(matrix, 1)
    return np.asarray(matrix)


def mask_uncovered_rois(values: Array, is_series: bool) -> Array:
    """Return a mask of the ROIs without signal in `values`, a time series or a Pearson matrix."""
    if is_series:
        return np.asarray(~(np.ptp(values, axis=0) > 0))
    return np.asarray(np.count_nonzero(values, axis=0) <= 1)  # only the diagonal is non-zero


def resize_series(series: Array, length: int) -> Array:
    """Truncate `series` to `length` time points, or pad it with the mean of each ROI."""
    if len(series) < length:
        return np.pad(series, ((0, length - len(series)), (0, 0)), mode="mean")
    return series[:length]


def _broadcast_fields(fields: dict[str, Any], scan_count: int) -> dict[str, Array]:
    """Return an array of `scan_count` values for each field of `FIELD_DEFAULTS`."""
    if unknown_names := sorted(fields.keys() - FIELD_DEFAULTS.keys()):
        raise make_unknown_name_error("covariate", unknown_names[0], COVARIATE_DEFAULTS)
    columns = {}
    for name, default in FIELD_DEFAULTS.items():
        values = np.asarray(fields.get(name, default), dtype=type(default))
        columns[name] = np.broadcast_to(values, scan_count).copy()
    return columns


def _make_read_only(series: Iterable[Array]) -> tuple[Array, ...]:
    arrays = tuple(series)
    for array in arrays:
        array.flags.writeable = False
    return arrays


def _hash_scans(shape: tuple[int, int], arrays: Iterable[Array]) -> Array:
    hashes = map_threaded(lambda array: compute_hash(shape, array.tobytes()), arrays)
    return np.array(list(hashes), dtype=str)
