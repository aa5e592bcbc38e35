"""ABIDE I from the Preprocessed Connectomes Project (PCP): any pipeline, strategy and atlas."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, override

from bench.core.arrays import Array
from bench.core.errors import BenchError, validate_choice
from bench.core.options import format_option
from bench.core.progress import track_progress
from bench.datasets import cache
from bench.datasets.atlases.alignment import align_atlas
from bench.datasets.atlases.catalogue import NAMED_ATLASES
from bench.datasets.builtin import abide
from bench.datasets.builtin.base import PublicCohort
from bench.datasets.cohort import Atlas
from bench.datasets.downloads import NotFoundError
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.options import ABIDE_PCP, CohortOptions
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.series import parse_series
from bench.datasets.sources import SourceReader, is_url

# The first item of each is the default.
PIPELINES = ("cpac", "ccs", "dparsf", "niak")
STRATEGIES = ("filt_noglobal", "filt_global", "nofilt_noglobal", "nofilt_global")
ATLASES = ("aal", "cc200", "cc400", "dosenbach160", "ez", "ho", "tt")

DOWNLOAD_THREAD_COUNT = 8
CMU_B_TR = 1.5
CMU_A_LENGTHS = range(200, 241)  # CMU_b's scans have over 300 time points
DOSENBACH_ROI_COUNT = 160


class Derivative(NamedTuple):
    """Pipeline, denoising strategy and atlas of one set of PCP time series."""

    pipeline: str
    strategy: str
    atlas: str

    @classmethod
    def from_options(cls, options: CohortOptions) -> Derivative:
        """Return the derivative that `options` select."""
        atlas = str(options.atlas or ATLASES[0]).removeprefix("rois_")
        return cls(
            validate_choice("pipeline", options.pipeline or PIPELINES[0], PIPELINES),
            validate_choice("strategy", options.strategy or STRATEGIES[0], STRATEGIES),
            validate_choice("atlas of abide-pcp", atlas, ATLASES),
        )

    def get_scan_path(self, file_id: str) -> str:
        """Return the path of the scan `file_id`, relative to the base URL."""
        name = f"rois_{self.atlas}"
        return f"Outputs/{self.pipeline}/{self.strategy}/{name}/{file_id}_{name}.1D"

    @property
    def scan_pattern(self) -> str:
        """Regular expression for a scan's path in a local copy.

        The last directory is optional, since nilearn's fetcher omits it.
        """
        name = f"rois_{self.atlas}"
        return rf"{self.pipeline}/{self.strategy}/(?:{name}/)?([^/]+)_{name}\.1D$"


class _Scan(NamedTuple):
    series: Array
    roi_codes: tuple[str, ...]


class AbidePcp(PublicCohort):
    """PCP time series, one file per scan. A missing or corrupt file excludes its subject."""

    name = ABIDE_PCP
    description = "ABIDE I as officially preprocessed: any pipeline, strategy and atlas"
    terms, citation = abide.TERMS, abide.CITATION
    default_urls = (abide.PCP_URL,)

    @override
    def get_cache_name(self, options: CohortOptions) -> str:
        return "-".join([self.name, *Derivative.from_options(options)])

    @override
    def is_ready(self) -> bool:
        return any(cache.get_cache_directory().glob(f"{self.name}-*.npz"))

    @override
    def read_sources(self, reader: SourceReader, options: CohortOptions) -> RawCohort:
        derivative = Derivative.from_options(options)
        scans: dict[str, _Scan] = {}
        if base_url := _get_base_url(reader):
            rows = abide.parse_phenotypes(
                reader.fetch_url(base_url + abide.PHENOTYPE_FILENAME).read_bytes()
            )
            scans = self._load_cached_scans(reader, options)
            missing_ids = {row["FILE_ID"] for row in rows} - {"no_filename", *scans}
            urls = {
                file_id: base_url + derivative.get_scan_path(file_id)
                for file_id in sorted(missing_ids)
            }
            contents = _download_files(reader, urls)
        else:
            rows, contents = abide.read_phenotypes_and_scans(reader, derivative.scan_pattern)
        records = []
        for row in rows:
            record = abide.parse_record(row)
            record.file = row["FILE_ID"]
            if record.file in contents:
                try:
                    table = parse_series(contents[record.file])
                    scans[record.file] = _Scan(table.values, table.names)
                except BenchError as error:
                    record.excluded = Exclusion(Reason.UNAVAILABLE, str(error))
            elif record.file not in scans:
                record.file, record.excluded = "", Exclusion(Reason.UNAVAILABLE)
            records.append(record)
        if not scans:
            raise BenchError(
                f"{reader} has no time series such as {derivative.get_scan_path('NYU_0050952')}. "
                f"Select others with {format_option('pipeline')}, {format_option('strategy')} "
                f"and {format_option('atlas')}."
            )
        roi_codes = _attach_series(records, scans)
        return RawCohort(self.name, records, Atlas(roi_codes, roi_codes), "autism")

    def _load_cached_scans(self, reader: SourceReader, options: CohortOptions) -> dict[str, _Scan]:
        """Return the scans cached by an earlier fetch from the same URL, by file ID."""
        try:
            cached = cache.load_raw_cohort(self.get_cache_path(options))
        except BenchError:  # the cache file is missing or corrupt
            return {}
        if cached.source != reader.locations_hash:
            return {}
        roi_codes = cached.atlas.codes
        return {
            record.file: _Scan(record.series, roi_codes)
            for record in cached.records
            if record.series is not None
        }

    @override
    def apply_corrections(self, raw_cohort: RawCohort, options: CohortOptions) -> None:
        derivative = Derivative.from_options(options)
        if derivative != Derivative.from_options(CohortOptions()):
            raw_cohort.qualify_name(list(derivative))
        for record in raw_cohort.usable_records:
            if _is_cmu_b(record):
                record.former_tr, record.tr = record.tr, CMU_B_TR
        if derivative.atlas == "dosenbach160":
            _drop_spurious_roi(raw_cohort)
        _attach_named_atlas(raw_cohort, derivative.atlas)


def _attach_named_atlas(raw_cohort: RawCohort, atlas_name: str) -> None:
    """Identify the columns as ROIs of the named atlas. If they are not, they keep their codes."""
    codes, roi_count = raw_cohort.atlas.codes, raw_cohort.usable_records[0].values.shape[1]
    try:
        raw_cohort.atlas, _ = align_atlas(NAMED_ATLASES[atlas_name].to_atlas(), codes, roi_count)
    except BenchError as error:
        raw_cohort.notes.append(f"the ROI locations are unknown: {error}")


def _get_base_url(reader: SourceReader) -> str | None:
    """Return the only location of `reader` if it is the URL of a directory, or else None."""
    location, *other_locations = reader.locations
    if other_locations or not is_url(location) or re.search(r"\.(zip|t?[gx]z|tar)$", location):
        return None
    return location.rstrip("/") + "/"


def _download_files(reader: SourceReader, urls: dict[str, str]) -> dict[str, bytes]:
    """Return the content of each of `urls` under the same key, omitting those not found."""

    def fetch_content(url: str) -> bytes:
        try:
            return reader.fetch_url(url, is_batch_item=True).read_bytes()
        except NotFoundError:
            return b""

    pool = ThreadPoolExecutor(DOWNLOAD_THREAD_COUNT)
    try:
        contents = track_progress(
            pool.map(fetch_content, urls.values()), "Files downloaded", len(urls)
        )
        return {key: content for content, key in zip(contents, urls, strict=True) if content}
    finally:
        pool.shutdown(cancel_futures=True)


def _attach_series(records: Sequence[Record], scans: dict[str, _Scan]) -> tuple[str, ...]:
    """Attach the `scans` with the most common ROIs to `records`, and return those ROIs' codes."""
    layouts = Counter((scan.series.shape[1], scan.roi_codes) for scan in scans.values())
    roi_count, roi_codes = layouts.most_common(1)[0][0]
    for record in records:
        if record.is_usable:
            scan = scans[record.file]
            if scan.series.shape[1] != roi_count:
                record.excluded = Exclusion(
                    Reason.UNAVAILABLE,
                    f"has {scan.series.shape[1]} ROIs where most scans have {roi_count}",
                )
            elif scan.roi_codes and roi_codes and scan.roi_codes != roi_codes:
                record.excluded = Exclusion(
                    Reason.UNAVAILABLE, "has different ROI codes than most scans"
                )
            else:
                record.series = scan.series
    return roi_codes


def _is_cmu_b(record: Record) -> bool:
    if record.file:
        return record.file.startswith("CMU_b")
    # Caches written by earlier releases have no file IDs.
    return record.site == "CMU" and record.timepoint_count not in CMU_A_LENGTHS


def _drop_spurious_roi(raw_cohort: RawCohort) -> None:
    """Drop the 161st ROI, which is a single mislabelled voxel (code 223) in PCP's mask."""
    for record in raw_cohort.records:
        if record.series is not None and record.series.shape[1] == DOSENBACH_ROI_COUNT + 1:
            record.series = record.series[:, :DOSENBACH_ROI_COUNT]
    atlas = raw_cohort.atlas
    if len(atlas.codes) == DOSENBACH_ROI_COUNT + 1:
        raw_cohort.atlas = Atlas(
            atlas.names[:DOSENBACH_ROI_COUNT], atlas.codes[:DOSENBACH_ROI_COUNT]
        )
