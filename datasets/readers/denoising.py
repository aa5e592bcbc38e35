"""Confound regression and volume censoring of the ROI time series extracted from images."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.limits import MIN_TIMEPOINTS
from bench.datasets.readers.formats.files import read_bytes
from bench.datasets.readers.formats.text import parse_table

# The strategies of nilearn's `load_confounds_strategy`.
DENOISING_STRATEGIES = {
    "simple": "24 motion parameters, white matter, CSF and slow drifts",
    "scrubbing": "24 motion parameters, white matter and CSF with their derivatives and squares, "
    "slow drifts, and censoring of high-motion volumes",
    "compcor": "24 motion parameters, anatomical CompCor and slow drifts",
    "ica_aroma": "images cleaned by ICA-AROMA; white matter, CSF and slow drifts",
}
FMRIPREP_DIAGNOSTIC_COLUMNS = {"dvars", "std_dvars"}  # no denoising strategy uses both
HIGH_PASS_PERIOD_SECONDS = 128  # the cutoff of fMRIPrep's cosine regressors


@dataclass(frozen=True)
class Denoising:
    """Confound regressors and censoring of one scan. The defaults leave the scan unchanged."""

    regressors: Array | None = None  # shape (volumes, confounds)
    sample_mask: Array | None = None  # indices of the retained volumes; None retains all
    strategy: str = ""

    @property
    def key_parts(self) -> list[object]:
        """The values that enter the cache key of the extracted signals."""
        regressors = None if self.regressors is None else self.regressors.tobytes()
        if not self.strategy:
            return [regressors]
        sample_mask = None if self.sample_mask is None else self.sample_mask.tolist()
        return [regressors, self.strategy, sample_mask]

    def check_volume_count(self, volume_count: int) -> None:
        """Raise `BenchError` unless `regressors` has `volume_count` rows."""
        if self.regressors is not None and len(self.regressors) != volume_count:
            raise BenchError(
                f"has {volume_count} volumes and {len(self.regressors)} rows of confounds"
            )

    def clean_series(self, series: Array) -> Array:
        """Regress the confounds out of the time × ROI `series`. Censored volumes become NaN."""
        if self.regressors is None:
            return series
        from nilearn.signal import clean

        covered_rois = np.flatnonzero(~np.isnan(series[0]))
        volumes = np.arange(len(series)) if self.sample_mask is None else self.sample_mask
        cleaned = np.full_like(series, np.nan)
        cleaned[np.ix_(volumes, covered_rois)] = clean(
            series[np.ix_(volumes, covered_rois)],
            confounds=self.regressors[volumes],
            detrend=False,
            standardize=None,
        )
        return cleaned


def load_confounds_table(path: Path) -> Denoising:
    """Load every column of the user's table at `path` as a confound regressor."""
    hint = "keep only the columns that should be regressed out"
    try:
        table = parse_table(read_bytes(path))
        if FMRIPREP_DIAGNOSTIC_COLUMNS.issubset(table.header):
            raise BenchError(
                f"is fMRIPrep's whole table, which would remove the signal too; {hint}"
            )
        values = np.ma.masked_invalid(table.values)
        # Impute the column mean, since fMRIPrep leaves the first value of a derivative empty.
        regressors = np.where(values.mask, values.mean(axis=0).filled(0), values.data)
        _check_degrees_of_freedom(regressors, hint)
    except BenchError as error:
        raise BenchError(f"its confounds, {path.name}: {error}") from error
    return Denoising(regressors)


def load_strategy_confounds(image_path: Path, strategy: str) -> Denoising:
    """Load the regressors and sample mask of nilearn's `strategy` for an fMRIPrep image."""
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    try:
        with _avoid_tsv_in_path(image_path) as path:
            confounds, sample_mask = load_confounds_strategy(str(path), denoise_strategy=strategy)
        regressors = confounds.to_numpy(dtype=float)
        retained = regressors if sample_mask is None else regressors[sample_mask]
        if not np.isfinite(retained).all():
            raise BenchError("some values are missing")
        _check_degrees_of_freedom(retained, "try another strategy")
    except Exception as error:  # nilearn and pandas raise various exception types
        raise BenchError(
            f"its confounds are not valid for {format_option('denoise', strategy)}: {error}"
        ) from error
    return Denoising(regressors, sample_mask, strategy)


def make_simple_denoising(motion: Array, white_matter: Array, csf: Array, tr: float) -> Denoising:
    """Build the strategy "simple" for output of early fMRIPrep versions, which nilearn rejects.

    Their tables lack the expansions of the motion parameters and the cosine regressors.

    Parameters
    ----------
    motion : ndarray of shape (volumes, 6)
        The translations and rotations.
    white_matter, csf : ndarray of shape (volumes,)
        The mean signal of each tissue.
    tr : float
        The repetition time in seconds.
    """
    volume_count = len(motion)
    differences = np.diff(motion, axis=0)
    derivatives = np.vstack([differences[:1], differences])  # nilearn fills the first row likewise
    # fMRIPrep's basis has one cosine fewer than that of `nilearn.signal.create_cosine_drift`.
    orders = np.arange(1, int(2 * volume_count * tr / HIGH_PASS_PERIOD_SECONDS))
    cosines = np.cos(np.pi / volume_count * np.outer(np.arange(volume_count) + 0.5, orders))
    regressors = [motion, derivatives, motion**2, derivatives**2, white_matter, csf, cosines]
    return Denoising(np.column_stack(regressors), strategy="simple")


@contextmanager
def _avoid_tsv_in_path(image_path: Path) -> Iterator[Path]:
    """Yield an image path without the substring "tsv", next to copies of the confounds files.

    nilearn locates the confounds' sidecar by replacing every "tsv" in their path with "json".
    """
    if "tsv" not in str(image_path):
        yield image_path
        return
    # A name from `tempfile` could itself contain "tsv"; a hexadecimal name cannot.
    directory = Path(tempfile.gettempdir(), uuid.uuid4().hex)
    directory.mkdir()
    try:
        for file in image_path.parent.glob("*_desc-confounds_*"):
            shutil.copyfile(file, directory / (file.stem.replace("tsv", "TSV") + file.suffix))
        yield directory / image_path.name.replace("tsv", "TSV")  # nilearn reads only the name
    finally:
        shutil.rmtree(directory)


def _check_degrees_of_freedom(regressors: Array, hint: str) -> None:
    volume_count = len(regressors)
    if not volume_count:
        raise BenchError(f"every volume is censored; {hint}")
    regressor_count = np.count_nonzero(np.ptp(regressors, axis=0))
    if volume_count - regressor_count < MIN_TIMEPOINTS:
        raise BenchError(
            f"{regressor_count} regressors leave fewer than {MIN_TIMEPOINTS} degrees of freedom in "
            f"{volume_count} volumes; {hint}"
        )
