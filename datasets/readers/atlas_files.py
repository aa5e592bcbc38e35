"""Reader of the options `atlas` and `atlas_labels`: a name, a label image or a table of ROIs."""

import re
from dataclasses import replace
from math import nan
from pathlib import Path

from bench.core.errors import BenchError, format_truncated_list, make_unknown_name_error
from bench.core.options import format_option
from bench.datasets.atlases.catalogue import NAMED_ATLASES, find_named_atlas, identify_aal
from bench.datasets.atlases.definitions import extract_atlas, load_atlas_image
from bench.datasets.atlases.geometry import OTHER_NETWORK
from bench.datasets.atlases.label_images import Centres, is_atlas_table
from bench.datasets.atlases.roi_names import are_plain_numbers
from bench.datasets.cohort import Atlas
from bench.datasets.normalization import normalize_category
from bench.datasets.paths import expand_user_path
from bench.datasets.readers.formats.spreadsheet import Row, read_rows

# The aliases cover the tables of BIDS, XCP-D, nilearn and Schaefer's repository.
COLUMN_ALIASES = {
    "code": ("label_value", "index", "id", "value", "number", "roi_label"),
    "name": ("roi_name", "region_name", "label_name", "label", "region", "roi", "names", "labels"),
    "network": ("network_label", "network_name", "networks", "community_yeo"),
} | {
    axis: (f"{axis}_mni", f"mni_{axis}", f"{axis}_mm", direction)
    for axis, direction in zip("xyz", "RAS", strict=True)
}
BACKGROUND_NAMES = ("background", "unknown", "???")
MAX_COORDINATE_MM = 150


def is_atlas_source(source: str | Path) -> bool:
    """Return whether `source` is the name of an atlas or the path of a file."""
    return bool(find_named_atlas(str(source))) or expand_user_path(source).is_file()


def read_atlas(source: str | Path, labels_path: str | Path | None = None) -> Atlas:
    """Read the atlas `source`, with ROI names and networks from the table at `labels_path`.

    A named atlas is not downloaded, and has no centres until `resolve_geometry` is called.
    """
    source, path = str(source), expand_user_path(source)
    if definition := find_named_atlas(source):
        atlas = definition.to_atlas()
    elif not (path.suffix or path.exists()):
        raise make_unknown_name_error("atlas", source, NAMED_ATLASES)
    elif not is_atlas_table(path):
        atlas = extract_atlas(load_atlas_image(source))
    elif labels_path is None:
        return read_atlas_table(path)
    else:
        raise BenchError(
            f"{format_option('atlas_labels')} names the ROIs of a label image, but {source} is a "
            "table with its own names."
        )
    if labels_path is None:
        return atlas
    rows = read_rows(expand_user_path(labels_path), COLUMN_ALIASES, ("code", "name"))
    row_by_code = {_parse_code(row): row for row in rows.values()}
    if unnamed_codes := [code for code in atlas.codes if code not in row_by_code]:
        raise BenchError(
            f"{labels_path} has no name for the atlas code {format_truncated_list(unnamed_codes)}."
        )
    roi_rows = [row_by_code[code] for code in atlas.codes]
    names = tuple(row["name"] for row in roi_rows)
    return replace(atlas, names=names, networks=_parse_networks(roi_rows))


def read_atlas_table(path: Path) -> Atlas:
    """Read a table with one row per ROI: its name, and optionally its code, centre and network."""
    rows = read_rows(path, COLUMN_ALIASES, ("name",))
    first_row_number = min(rows)
    if rows[first_row_number]["name"].lower() in BACKGROUND_NAMES and len(rows) > 1:
        del rows[first_row_number]
    if unnamed_rows := [str(number) for number, row in rows.items() if not row["name"]]:
        raise BenchError(f"{path} has no name in row {format_truncated_list(unnamed_rows)}.")
    names = tuple(row["name"] for row in rows.values())
    codes = tuple(map(_parse_code, rows.values()))
    atlas = Atlas(
        names=() if are_plain_numbers(names) else names,
        codes=codes if are_plain_numbers(codes) else names,
        centres=_parse_centres(path, rows),
        networks=_parse_networks(list(rows.values())),
    )
    return identify_aal(atlas)


def _parse_code(row: Row) -> str:
    """Return the code of `row`, without the ".0" of a column that was saved as floats."""
    return re.sub(r"\.0*$", "", row["code"])


def _parse_networks(rows: list[Row]) -> tuple[str, ...]:
    """Return each row's network, in the first spelling of its letter case; () if none has one."""
    keys = [normalize_category(row["network"]).casefold() for row in rows]
    spellings = {key: row["network"] for key, row in zip(keys[::-1], rows[::-1], strict=True)}
    return tuple(spellings[key] if key else OTHER_NETWORK for key in keys) if any(keys) else ()


def _parse_centres(path: Path, rows: dict[int, Row]) -> Centres:
    if not any(row[axis] for row in rows.values() for axis in "xyz"):
        return ()
    centres = []
    for row_number, row in rows.items():
        centre = tuple(_parse_coordinate(row[axis]) for axis in "xyz")
        for axis, coordinate in zip("xyz", centre, strict=True):
            if not abs(coordinate) <= MAX_COORDINATE_MM:
                raise BenchError(
                    f"{path}, row {row_number}: {axis} is {row[axis] or 'missing'}, but every ROI "
                    f"needs x, y and z in MNI millimetres, within ±{MAX_COORDINATE_MM}."
                )
        centres.append(centre)
    return tuple(centres)


def _parse_coordinate(text: str) -> float:
    """Parse a number that may have a decimal comma or a typographic minus; NaN if it is none."""
    try:
        return float(text.translate(str.maketrans(",−–", ".--")))
    except ValueError:
        return nan
