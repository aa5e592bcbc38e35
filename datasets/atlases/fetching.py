"""Download, verification and caching of the named atlases."""

import csv
import logging
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.datasets import cache
from bench.datasets.atlases.catalogue import NAMED_ATLASES, SCHAEFER_NAME_PATTERN, NamedAtlas
from bench.datasets.atlases.label_images import compute_centres, load_label_image
from bench.datasets.cohort import Atlas
from bench.datasets.downloads import DownloadError, NotFoundError
from bench.datasets.sources import SourceReader

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

IMAGE_SUFFIXES = (".nii", ".nii.gz")
TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".lut")


def get_atlas_path(definition: NamedAtlas) -> Path:
    """Return the path of the cache file of the atlas."""
    return cache.get_cache_directory() / "atlases" / f"{definition.name}.npz"


def is_atlas_ready(definition: NamedAtlas) -> bool:
    """Return whether the geometry of the atlas is available without a download."""
    return bool(definition.coordinates_file) or get_atlas_path(definition).exists()


def list_named_atlases() -> pd.DataFrame:
    """Return the named atlases, and whether each is available without a download."""
    import pandas as pd

    rows = [
        (name, len(atlas.codes), is_atlas_ready(atlas), atlas.description, atlas.terms)
        for name, atlas in NAMED_ATLASES.items()
    ]
    return pd.DataFrame(rows, columns=["atlas", "rois", "ready", "description", "terms"])


def fetch_named_atlas(definition: NamedAtlas, locations: Sequence[str]) -> None:
    """Verify and cache the atlas from the files, directories, archives or URLs in `locations`."""
    if not definition.urls:
        raise BenchError(
            f"{format_option('source')} has no effect: {definition.name} needs no files."
        )
    with SourceReader(locations) as reader:
        logger.info(f"Atlas {definition.name}. {definition.terms}\nSource: {reader}")
        contents = dict(reader.iter_files(_make_file_pattern(definition, locations)))
        images = {
            path: contents.pop(path)
            for path in list(contents)
            if path.lower().endswith(IMAGE_SUFFIXES)
        }
        image = _select_image(definition, images, str(reader))
    cache.save_arrays(
        get_atlas_path(definition),
        labels=np.asanyarray(image.dataobj),
        affine=image.affine,
        names=np.array(_find_schaefer_names(definition, list(contents.values())), dtype=str),
    )


def load_named_atlas(definition: NamedAtlas) -> tuple[Any, tuple[str, ...]]:
    """Return the label image and any ROI names of the atlas, downloading it if need be."""
    from nibabel import Nifti1Image

    path, command = get_atlas_path(definition), f"bench data fetch-atlas {definition.name}"
    if not path.exists():
        try:
            fetch_named_atlas(definition, definition.urls)
        except (DownloadError, NotFoundError) as error:
            raise BenchError(
                f"The atlas {definition.name} is needed (`{command}` stores it). {error}"
            ) from error
    try:
        arrays = cache.load_arrays(path)
    except BenchError as error:
        raise BenchError(f"{error} Delete it, and run `{command}`.") from error
    roi_names = definition.roi_names or tuple(arrays["names"].tolist())
    return Nifti1Image(arrays["labels"], arrays["affine"]), roi_names


def load_extraction_image(definition: NamedAtlas) -> Any:
    """Return the label image through which signals are extracted from NIfTI scans."""
    from nilearn.datasets.utils import get_data_dirs

    if not definition.urls:
        raise BenchError(
            f"The atlas {definition.name} has centres and no label image, so it cannot extract "
            "signals from images. Extract them with nilearn's NiftiSpheresMasker, or pass a label "
            f"image as {format_option('atlas')}."
        )
    if definition.name == "aal":
        # Release 0.3 extracted with nilearn's copy, whose signals are hashed in stored fits' keys.
        for directory in get_data_dirs():
            if (path := Path(directory, "aal_SPM12", "aal", "atlas", "AAL.nii")).is_file():
                return load_label_image(path, str(path))
    return load_named_atlas(definition)[0]


def load_sphere_atlas(definition: NamedAtlas) -> Atlas:
    """Return the centres of an atlas of spheres, with its names and networks if it has them."""
    text = files("nilearn").joinpath("datasets", "data", definition.coordinates_file).read_text()
    rows = list(csv.DictReader(text.splitlines()))
    return Atlas(
        # Region names repeat, so each ends in its code.
        names=tuple(f"{row['name']} {row['number']}" for row in rows if "name" in row),
        codes=definition.codes,
        centres=tuple(
            tuple(float(row.get(axis) or row[axis.upper()]) for axis in "xyz") for row in rows
        ),
        networks=tuple(row["network"] for row in rows if "network" in row),
        name=definition.name,
    )


def _make_file_pattern(definition: NamedAtlas, locations: Sequence[str]) -> re.Pattern[str]:
    """Match the files named in `locations`, and the atlas's files in a directory or an archive."""
    suffixes = IMAGE_SUFFIXES + (TABLE_SUFFIXES if definition.schaefer_order else ())
    alternatives = [
        re.escape(Path(location).name)
        for location in locations
        if location.lower().endswith(IMAGE_SUFFIXES + TABLE_SUFFIXES)
    ]
    suffix_pattern = "|".join(map(re.escape, suffixes))
    alternatives.append(rf"(?:{definition.file_pattern})[^/]*(?:{suffix_pattern})")
    return re.compile(rf"(?:{'|'.join(alternatives)})$", re.IGNORECASE)


def _select_image(definition: NamedAtlas, contents: dict[str, bytes], source: str) -> Any:
    """Return the first image in `contents` that is the atlas. The official file name goes first."""
    official_name = Path(definition.urls[0]).name
    errors = []
    for path in sorted(contents, key=lambda path: not path.endswith(official_name)):
        try:
            return _load_verified_image(definition, contents[path], path)
        except BenchError as error:
            errors.append(str(error).rstrip("."))
    reason = errors[0] if errors else f"{source} has no NIfTI image such as {official_name}"
    raise BenchError(f"{reason}. Nothing was cached.")


def _load_verified_image(definition: NamedAtlas, content: bytes, path: str) -> Any:
    from nibabel import Nifti1Image

    source_image = load_label_image(content, path)
    labels = np.asanyarray(source_image.dataobj).astype(np.int32)
    labels[np.isin(labels, definition.spurious_codes)] = 0
    image = Nifti1Image(labels, source_image.affine)
    codes, centres = compute_centres(image)
    if len(codes) != len(definition.codes):
        reason = f"it has {len(codes)} ROIs, not {len(definition.codes)}"
    elif unknown_codes := [code for code in codes if code not in definition.codes]:
        reason = f"it has other ROI codes, such as {format_truncated_list(unknown_codes, 3)}"
    else:
        reason = definition.describe_displacement(codes, centres)
    if reason:
        raise BenchError(f"{path} is not the atlas {definition.name}: {reason}")
    return image


def _find_schaefer_names(definition: NamedAtlas, tables: Sequence[bytes]) -> list[str]:
    """Return the ROI names from the first of `tables` that lists exactly the atlas's parcels."""
    for table in tables:
        matches = SCHAEFER_NAME_PATTERN.finditer(table.decode(errors="replace"))
        names = [match[0] for match in matches if match["order"] == definition.schaefer_order]
        if len(names) == len(definition.codes):
            return names
    return []
