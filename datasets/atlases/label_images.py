"""Reading of 3-D label images."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.errors import BenchError

Centres = tuple[tuple[float, ...], ...]
TABLE_SUFFIXES = (".tsv", ".csv", ".txt", ".tab", ".xlsx", ".xlsm", ".xls", ".ods")


def is_atlas_table(path: Path) -> bool:
    """Return whether `path` has the extension of a table of ROIs, and not of a label image."""
    return path.suffix.lower() in TABLE_SUFFIXES


def load_label_image(source: Path | bytes, description: str) -> Any:
    """Load a label image from a path or from a file's content. Errors name it by `description`."""
    from nibabel import Nifti1Image
    from nilearn import image

    try:
        if isinstance(source, bytes):
            content = gzip.decompress(source) if source.startswith(b"\x1f\x8b") else source
            label_image = Nifti1Image.from_bytes(content)
        else:
            label_image = image.load_img(source, wildcards=False)
        labels = np.squeeze(image.get_data(label_image))
    except Exception as error:  # nibabel and gzip raise unrelated exception types
        raise BenchError(f"Cannot read the atlas {description}: {error}") from error
    if labels.ndim != 3 or (labels % 1 != 0).any() or not labels.any():
        raise BenchError(f"The atlas {description} must be a 3-D image of integer labels.")
    return image.new_img_like(label_image, labels)


def compute_centres(image: Any) -> tuple[tuple[str, ...], Centres]:
    """Return the ascending codes in the label `image`, and their centres of mass in millimetres."""
    labels = np.asanyarray(image.dataobj).squeeze()
    voxel_indices = np.nonzero(labels)
    codes, roi_indices, counts = np.unique(
        labels[voxel_indices], return_inverse=True, return_counts=True
    )
    voxel_centres = np.array([np.bincount(roi_indices, axis) / counts for axis in voxel_indices]).T
    centres = voxel_centres @ image.affine[:3, :3].T + image.affine[:3, 3]
    return tuple(str(int(code)) for code in codes), tuple(map(tuple, centres.round(2).tolist()))
