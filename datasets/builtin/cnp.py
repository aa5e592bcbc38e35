"""Schizophrenia patients and controls of the UCLA Consortium for Neuropsychiatric Phenomics."""

import csv
import gzip
import io
import re
from dataclasses import replace
from statistics import fmean
from typing import Any, override

import numpy as np

from bench.core.errors import BenchError
from bench.core.hashing import compute_hash
from bench.core.options import format_option
from bench.datasets.atlases.definitions import extract_atlas
from bench.datasets.builtin.base import PublicCohort
from bench.datasets.cohort import Atlas
from bench.datasets.normalization import normalize_category
from bench.datasets.numeric import parse_covariate
from bench.datasets.options import CohortOptions
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.denoising import make_simple_denoising
from bench.datasets.readers.formats.spreadsheet import Row
from bench.datasets.readers.formats.text import decode_text
from bench.datasets.sources import SourceReader, iter_members

BASE_URL = (
    "https://github.com/pedrovelezpardo/scz-rsfc-ucla-cnp/raw/"
    "4ee600bb6463d5a6255e8e7f7ce5521a7f330b0f/data/"
)
ARCHIVE_NAMES = ("roi_package_v2_timeseries.zip", "roi_package_v2_metadata.zip")
ATLAS_STEM = "atlas_schaefer2018_100p_7n"
TR_SECONDS = 2.0
MOTION_COLUMNS = ("X", "Y", "Z", "RotX", "RotY", "RotZ")

# The table in phenotype/ and the summed columns of each target. The source's own totals are not
# used, because they count a missing item as 0.
SYMPTOM_SCALES = {
    "bprs": ("bprs", [f"bprs{item}" for item in range(1, 25)]),
    # SANS and SAPS: the summary score, which is the sum of the global ratings.
    "sans": ("sans", [f"sans{item}" for item in (7, 11, 16, 21, 24)]),
    "saps": ("saps", [f"saps{item}" for item in (7, 20, 25, 34)]),
    # Items 16a and 16b are alternative ratings of weight loss. Only 16a is complete.
    "hamd": ("hamilton", [f"hamilton{item}" for item in (*range(1, 16), "16a", 17)]),
    "ymrs": ("ymrs", [f"ymrs{item}" for item in range(1, 12)]),
}

SOURCE_FILE_PATTERN = re.compile(
    r"(?:^|/)(?P<name>roi_raw/(?P<subject>sub-\d+)_schaefer100_raw\.npy"
    r"|csf/sub-\d+_csf_raw\.npy"
    r"|confounds/sub-\d+_task-rest_bold_confounds\.tsv"
    rf"|phenotype/(?:{'|'.join(table for table, _ in SYMPTOM_SCALES.values())})\.tsv"
    rf"|participants\.tsv|{ATLAS_STEM}(?:\.csv|_2mm\.nii\.gz))$"
)
SOURCE_OR_ARCHIVE_PATTERN = re.compile(
    rf"{SOURCE_FILE_PATTERN.pattern}|(?:^|/)(?:{'|'.join(map(re.escape, ARCHIVE_NAMES))})$"
)

type SourceFiles = dict[str, Any]  # the result of `_parse_file`, by path within the archives


class Cnp(PublicCohort):
    """A third party's raw Schaefer-100 time series of OpenNeuro ds000030, denoised on import."""

    name = "cnp"
    description = "UCLA CNP, schizophrenia: 172 subjects, Schaefer-100, 128 to 152 time points"
    terms = (
        "The UCLA Consortium for Neuropsychiatric Phenomics data (OpenNeuro ds000030) are in the "
        "public domain (CC0). Cite Poldrack et al. (2016), Scientific Data 3. The time series are "
        "a third party's extraction, which was not checked against OpenNeuro."
    )
    citation = (
        "the UCLA Consortium for Neuropsychiatric Phenomics (Poldrack et al., Scientific Data 3, "
        "2016), as preprocessed by fMRIPrep 0.4.4 and parcellated by a third party, after "
        "regression of 24 motion parameters, white matter, CSF and slow drifts"
    )
    default_urls = tuple(BASE_URL + name for name in ARCHIVE_NAMES)
    scan_count = 172
    # Replaces `fingerprint`: the rounding of the denoised signals depends on the BLAS library.
    source_fingerprint = "ff2dd0e8f29c0cba"

    @override
    def read_sources(self, reader: SourceReader, options: CohortOptions) -> RawCohort:
        files = read_source_files(reader)
        subjects = [
            match["subject"]
            for name in sorted(files)
            if (match := SOURCE_FILE_PATTERN.search(name)) and match["subject"]
        ]
        if compute_source_fingerprint(files) != self.source_fingerprint:
            confounds_count = sum(name.startswith("confounds/") for name in files)
            raise BenchError(
                f"{reader} is not a complete, unmodified copy of {self.name}: its fingerprint "
                f"differs ({len(subjects)} scans and {confounds_count} confounds tables, "
                f"{self.scan_count} expected). Nothing was cached. Pass both "
                f"{' and '.join(ARCHIVE_NAMES)}, or their directory, as {format_option('source')}."
            )
        records = [_make_record(subject, files) for subject in subjects]
        return RawCohort(self.name, records, _make_atlas(files), "schizophrenia")

    @override
    def apply_corrections(self, raw_cohort: RawCohort, options: CohortOptions) -> None:
        raw_cohort.has_qc = False  # the source does not rate the functional scans


def read_source_files(reader: SourceReader) -> SourceFiles:
    """Parse the required files, including those in a zip file within a directory or an archive."""
    contents: dict[str, bytes] = {}
    archive_members: list[tuple[str, bytes]] = []
    for path, content in reader.iter_files(SOURCE_OR_ARCHIVE_PATTERN):
        if path.endswith(ARCHIVE_NAMES):
            archive_members += iter_members(path, io.BytesIO(content), SOURCE_FILE_PATTERN)
        else:
            contents[path] = content
    # The members come last, so they override an unrelated participants.tsv beside the archives.
    return {
        match["name"]: _parse_file(path, content)
        for path, content in (*contents.items(), *archive_members)
        if (match := SOURCE_FILE_PATTERN.search(path))
    }


def compute_source_fingerprint(files: SourceFiles) -> str:
    """Hash the parsed `files`. No floating-point arithmetic is involved."""
    file_hashes = {
        name: compute_hash(value.shape, value.tobytes())
        if isinstance(value, np.ndarray)
        else compute_hash(value)
        for name, value in files.items()
    }
    return compute_hash(file_hashes)


def _parse_file(path: str, content: bytes) -> Any:
    """Return an array, the uncompressed bytes of an image, or the rows of a table."""
    try:
        if path.endswith(".npy"):
            return np.lib.format.read_array(io.BytesIO(content))
        if path.endswith(".gz"):
            return gzip.decompress(content)
        delimiter = "," if path.endswith(".csv") else "\t"
        text = io.StringIO(decode_text(content), newline="")
        return list(csv.DictReader(text, restkey="", delimiter=delimiter))
    except Exception as error:  # NumPy, gzip and csv raise unrelated exception types
        raise BenchError(f"{path} is truncated or corrupt ({error}).") from error


def _make_record(subject: str, files: SourceFiles) -> Record:
    participant = _find_row(files["participants.tsv"], subject)
    confounds = files[f"confounds/{subject}_task-rest_bold_confounds.tsv"]
    denoising = make_simple_denoising(
        motion=np.array([[float(row[name]) for name in MOTION_COLUMNS] for row in confounds]),
        white_matter=np.array([float(row["WhiteMatter"]) for row in confounds]),
        csf=files[f"csf/{subject}_csf_raw.npy"],
        tr=TR_SECONDS,
    )
    # Stored keys hash the result. Regressing in float64 without the large mean keeps the rounding
    # error far below float32's resolution, so other processors obtain the same values.
    series = files[f"roi_raw/{subject}_schaefer100_raw.npy"].astype(np.float64)
    means = series.mean(axis=0)
    return Record(
        subject=subject,
        label=int(participant["diagnosis"] == "SCHZ"),
        series=(denoising.clean_series(series - means) + means).astype(np.float32),
        site=normalize_category(participant["ScannerSerialNumber"]),
        sex=participant["gender"],
        age=parse_covariate(participant["age"], "age"),
        # The first volume has no displacement.
        motion=fmean(float(row["FramewiseDisplacement"]) for row in confounds[1:]),
        tr=TR_SECONDS,
        cells={
            target: _sum_items(_find_row(files[f"phenotype/{table}.tsv"], subject), columns)
            for target, (table, columns) in SYMPTOM_SCALES.items()
        },
    )


def _find_row(rows: list[Row], subject: str) -> Row:
    return next(row for row in rows if row["participant_id"] == subject)


def _sum_items(row: Row, columns: list[str]) -> str:
    """Return the sum of `columns` in `row`, or "" if any of them is missing."""
    ratings = [normalize_category(row[column]) for column in columns]
    return str(sum(map(int, ratings))) if all(ratings) else ""


def _make_atlas(files: SourceFiles) -> Atlas:
    from nibabel import Nifti1Image

    atlas = extract_atlas(Nifti1Image.from_bytes(files[f"{ATLAS_STEM}_2mm.nii.gz"]))
    row_by_code = {row["label_value"]: row for row in files[f"{ATLAS_STEM}.csv"]}
    return replace(
        atlas,
        names=tuple(row_by_code[code]["label"] for code in atlas.codes),
        networks=tuple(row_by_code[code]["network"] for code in atlas.codes),
        name="schaefer100",
    )
