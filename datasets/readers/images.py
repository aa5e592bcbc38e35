"""Extraction of ROI time series from preprocessed 4-D NIfTI images (cached) and CIFTI files."""

import hashlib
import logging
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.hashing import compute_hash
from bench.core.options import format_option
from bench.core.progress import track_progress
from bench.datasets import cache
from bench.datasets.atlases.definitions import load_atlas_image
from bench.datasets.readers.denoising import (
    Denoising,
    load_confounds_table,
    load_strategy_confounds,
)
from bench.datasets.readers.formats.tables import NumericTable
from bench.datasets.readers.inference.matrix_layout import is_connectivity_matrix

logger = logging.getLogger(__name__)

SECONDS_PER_UNIT = {"sec": 1, "msec": 1e-3, "usec": 1e-6, "unknown": 1}
MIN_TR_SECONDS, MAX_TR_SECONDS = 0.1, 10
MAX_THREADS = 16  # each thread holds one volume at a time, so this also bounds the memory


@dataclass(frozen=True)
class ImageFile:
    """Path of an image, and the source of its confound regressors."""

    path: Path
    confounds: Path | None = None  # a table whose columns are all regressed out
    strategy: str | None = None  # alternatively one of `DENOISING_STRATEGIES`, for fMRIPrep output


def is_image(path: Path) -> bool:
    """Return whether `path` has a NIfTI or CIFTI extension."""
    return path.name.lower().endswith((".nii", ".nii.gz"))


def read_images(files: Sequence[ImageFile], atlas: str | None) -> list[NumericTable | BenchError]:
    """Extract the ROI signals of `files` in parallel.

    Parameters
    ----------
    files : sequence of ImageFile
        NIfTI or CIFTI files.
    atlas : str or None
        Name or path of a label image. Required for NIfTI files.

    Returns
    -------
    list of NumericTable or BenchError
        For each file, its time × ROI signals with the header's TR, or the error that it caused.
    """
    if not files:
        return []
    from joblib import cpu_count

    label_image = None if atlas is None else load_atlas_image(atlas)

    def try_read_image(file: ImageFile) -> NumericTable | BenchError:
        try:
            return _read_image(file, label_image)
        except BenchError as error:
            return BenchError(str(error))  # drop the traceback, which references the open image

    # Threads suffice: most of the time is spent in zlib and SHA-256, which release the GIL.
    # nilearn warns about lost ROIs and scrubbed volumes, which `check` already reports.
    with (
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor(min(cpu_count(), MAX_THREADS)) as executor,
    ):
        try:
            results = executor.map(try_read_image, files)
            return list(track_progress(results, "Images read", len(files)))
        finally:
            executor.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for all files


def _read_image(file: ImageFile, label_image: Any) -> NumericTable:
    import nibabel

    if not file.path.is_file():
        raise BenchError("the file is missing")
    try:
        # Reopening a gzipped file for each volume would decompress it from the start each time.
        image = nibabel.load(file.path, keep_file_open=True)
        if isinstance(image, nibabel.Cifti2Image):
            return _read_cifti(image, file.confounds)
        tr = _read_nifti_tr(image.header)
    except BenchError:
        raise
    except Exception as error:  # nibabel and gzip raise various exception types
        raise BenchError(f"is truncated, or not a NIfTI or CIFTI image ({error})") from error
    if label_image is None:
        raise BenchError(f"is an image, which needs {format_option('atlas')}")
    if file.strategy:
        denoising = load_strategy_confounds(file.path, file.strategy)
    elif file.confounds:
        denoising = load_confounds_table(file.confounds)
    else:
        denoising = Denoising()
    signals = _load_or_extract_signals(file.path, image, label_image, denoising)
    return NumericTable(signals, rows_are_time=True, tr=tr)


def _read_cifti(image: Any, confounds: Path | None) -> NumericTable:
    from nibabel.cifti2.cifti2_axes import ParcelsAxis, SeriesAxis

    row_axis, column_axis = image.header.get_axis(0), image.header.get_axis(1)
    if isinstance(row_axis, ParcelsAxis) and isinstance(column_axis, ParcelsAxis):
        matrix = image.get_fdata(dtype=np.float32).copy()
        if list(row_axis.name) != list(column_axis.name) or not is_connectivity_matrix(matrix):
            raise BenchError("is a CIFTI matrix, but not symmetric over a single set of parcels")
        return NumericTable(matrix, tuple(map(str, column_axis.name)), is_matrix=True)
    if not (isinstance(row_axis, SeriesAxis) and isinstance(column_axis, ParcelsAxis)):
        raise BenchError(
            "is a CIFTI file, but not a parcellated series or matrix; "
            "convert it to .ptseries.nii with wb_command -cifti-parcellate"
        )
    if confounds is not None:
        raise BenchError("has confounds, which are regressed out of NIfTI images only")
    return NumericTable(
        values=image.get_fdata(dtype=np.float32).copy(),  # a copy lets the file be closed
        header=tuple(map(str, column_axis.name)),
        rows_are_time=True,
        tr=_sanitize_tr(row_axis.step) if row_axis.unit == "SECOND" else nan,
    )


def _read_nifti_tr(header: Any) -> float:
    """Return the TR in seconds, or NaN if `header` has no plausible TR."""
    zooms, unit = header.get_zooms(), header.get_xyzt_units()[1]
    if len(zooms) != 4 or unit not in SECONDS_PER_UNIT:
        return nan
    if unit == "unknown" and zooms[3] == 1:  # the header's default values
        return nan
    return _sanitize_tr(float(zooms[3]) * SECONDS_PER_UNIT[unit])


def _sanitize_tr(seconds: float) -> float:
    """Round `seconds` to microseconds, or return NaN if it is not a plausible TR."""
    seconds = round(float(seconds), 6)  # float32 stores 0.72 as 0.72000003
    return seconds if MIN_TR_SECONDS <= seconds <= MAX_TR_SECONDS else nan


def _load_or_extract_signals(
    path: Path, image: Any, label_image: Any, denoising: Denoising
) -> Array:
    """Return the ROI signals, cached by the content of the image, the atlas and the confounds."""
    with path.open("rb") as file:
        image_hash = hashlib.file_digest(file, "sha256").hexdigest()
    atlas_parts = np.asanyarray(label_image.dataobj).tobytes(), label_image.affine.tolist()
    key = compute_hash(image_hash, *atlas_parts, *denoising.key_parts)
    cache_path = cache.get_cache_directory() / "series" / f"{key}.npz"
    if cache_path.exists():
        try:
            return cache.load_arrays(cache_path)["series"]
        except BenchError as error:
            logger.info(f"{error} The signals are extracted again.")
    signals = _extract_signals(image, label_image, denoising)
    cache.save_arrays(cache_path, series=signals)
    return signals


def _extract_signals(image: Any, label_image: Any, denoising: Denoising) -> Array:
    if len(image.shape) != 4:
        raise BenchError(f"has shape {image.shape}, but a scan must have four dimensions")
    denoising.check_volume_count(image.shape[3])
    try:
        means = _compute_roi_means(image, label_image)
    except Exception as error:  # nibabel, gzip and nilearn raise various exception types
        raise BenchError(f"is truncated, or not in the space of the atlas ({error})") from error
    return denoising.clean_series(means).astype(np.float32)


def _compute_roi_means(image: Any, label_image: Any) -> Array:
    """Compute the output of nilearn's `NiftiLabelsMasker`, reading one volume at a time.

    An ROI that is outside `image`, or that is lost in resampling, keeps its column as NaN.
    """
    from nilearn.image import get_data, resample_img

    codes = np.setdiff1d(get_data(label_image), [0])
    resampled = resample_img(label_image, image.affine, image.shape[:3], interpolation="nearest")
    voxel_codes = get_data(resampled).ravel(order="F")  # the file's voxel order
    voxel_indices = np.flatnonzero(voxel_codes)
    if not len(voxel_indices):
        raise ValueError("no ROI overlaps the image")
    roi_indices = np.searchsorted(codes, voxel_codes[voxel_indices])
    voxel_counts = np.bincount(roi_indices, minlength=len(codes))
    sums = []
    for volume_index in range(image.shape[3]):
        values = image.dataobj[..., volume_index].ravel(order="F")[voxel_indices]
        finite = np.where(np.isfinite(values), values, 0)
        sums.append(np.bincount(roi_indices, finite, minlength=len(codes)))
    means: Array = np.array(sums) / np.where(voxel_counts, voxel_counts, nan)
    return means.astype(np.float32) if values.dtype == np.float32 else means
