"""The label images and ROI tables that XCP-D copies to its output directory."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.core.errors import BenchError
from bench.datasets.atlases.definitions import extract_atlas, load_atlas_image
from bench.datasets.atlases.geometry import encode_voxels, select_atlas_rois
from bench.datasets.atlases.roi_names import find_columns
from bench.datasets.cohort import Atlas
from bench.datasets.readers.atlas_files import read_atlas_table
from bench.datasets.readers.formats.spreadsheet import read_rows

# From the newest layout to the oldest.
FILE_PATTERNS = ("sourcedata/atlases/**/*_dseg.*", "atlases/**/*_dseg.*", "*_dseg.*")
MNI_SPACE = "MNI152"


def read_xcp_d_atlas(directory: Path, label: str, column_names: tuple[str, ...]) -> Atlas | None:
    """Return the ROIs `column_names` of the atlas `label`, or None if it has no table.

    The atlas has centres and voxels if `directory` has its label image in MNI space.
    """
    entity = re.compile(rf"(?:^|_)(?:atlas|seg)-{re.escape(label)}_")
    paths = [
        path
        for pattern in FILE_PATTERNS
        for path in sorted(directory.glob(pattern))
        if entity.search(path.name)
    ]
    table_path = next((path for path in paths if path.suffix == ".tsv"), None)
    if table_path is None:
        return None
    atlas = read_atlas_table(table_path)
    cifti_rows = read_rows(table_path, {"cifti_label": (), "label": ("name",)}, ("label",))
    cifti_names = [row["cifti_label"] for row in cifti_rows.values()][-len(atlas.codes) :]
    indices = find_columns(atlas.names, column_names) or find_columns(cifti_names, column_names)
    if indices is None:
        raise BenchError(f"{table_path.name} does not list the ROIs of the time series")
    atlas = replace(select_atlas_rois(atlas, indices), names=column_names)
    for path in paths:
        if MNI_SPACE in path.name and path.name.endswith(("_dseg.nii.gz", "_dseg.nii")):
            return _add_geometry(atlas, path)
    return atlas


def _add_geometry(atlas: Atlas, image_path: Path) -> Atlas:
    image = load_atlas_image(str(image_path))
    image_atlas = extract_atlas(image)
    centre_by_code = dict(zip(image_atlas.codes, image_atlas.centres, strict=True))
    if centre_by_code.keys().isdisjoint(atlas.codes):
        raise BenchError(f"{image_path.name} has none of the codes in the atlas's table")
    # An ROI that was lost in resampling has no voxels and no signal, but needs a finite centre.
    brain_centre = tuple(np.mean(image_atlas.centres, axis=0).round(2).tolist())
    return replace(
        atlas,
        centres=tuple(centre_by_code.get(code, brain_centre) for code in atlas.codes),
        voxels=encode_voxels(image, np.array(atlas.codes, int)),
    )
