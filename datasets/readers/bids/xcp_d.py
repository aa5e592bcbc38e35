"""XCP-D derivatives: ROI time series for several atlases, possibly in several formats."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import override

import numpy as np

from bench.core.errors import BenchError
from bench.core.options import ensure_list
from bench.datasets.options import Pairs
from bench.datasets.raw_cohort import RawCohort
from bench.datasets.readers.atlas_files import is_atlas_source
from bench.datasets.readers.bids.entities import ScanSelector, parse_entities
from bench.datasets.readers.bids.layout import ACQUISITION_ENTITIES, Acquisition, BidsFile
from bench.datasets.readers.bids.pipeline import BasePipeline, Run
from bench.datasets.readers.bids.sidecars import read_outlier_mask
from bench.datasets.readers.bids.xcp_d_atlases import read_xcp_d_atlas
from bench.datasets.readers.inference.orientation import TIME_BY_ROI
from bench.datasets.readers.scans import ScanFile, add_problem, attach_files

TSV_SUFFIX, CIFTI_SUFFIX = "timeseries.tsv", "timeseries.ptseries.nii"


class XcpD(BasePipeline):
    """Reader of XCP-D's parcellated time series."""

    name = "XCP-D"
    scan_pattern = "*_atlas-*_timeseries.tsv"
    unsupported_options = {
        "denoise": "its time series are already denoised",
        "atlas_labels": "its time series include the ROI names",
    }

    @staticmethod
    @override
    def is_scan(file: BidsFile) -> bool:
        is_mean = file.get_label("stat") in ("mean", "")  # older versions omit the entity
        return file.suffix in (TSV_SUFFIX, CIFTI_SUFFIX) and bool(_get_atlas(file)) and is_mean

    @override
    def select_scans(self) -> ScanSelector:
        label, entities = self._split_atlas_label()
        selector = ScanSelector(self.scans, entities)
        selector.select_task(self.options.task)
        if label is None and self._has_user_atlas and len({*map(_get_atlas, selector.files)}) > 1:
            labels = sorted({f"atlas={_get_atlas(file)}" for file in selector.files})
            selector.add_missing_option("entity", ", ".join(labels))
        else:
            selector.select_label("atlas", label, _get_atlas)
        selector.select_space(self.options.space)
        # Only CIFTI files have the `den` entity, and only newer versions write `stat`.
        densities = {file.get_label("den") for file in selector.files} - {""}
        selector.flag_ambiguous_entities(
            ignored=["stat"] if len(densities) > 1 else ["stat", "den"]
        )
        selector.files = self._drop_concatenated_files(_drop_cifti_duplicates(selector.files))
        return selector

    @override
    def find_sidecars(self, scan: BidsFile) -> list[BidsFile]:
        # Some versions store the TR only in the sidecar of the denoised image.
        sidecars = self.layout.find_associated_files(scan, "timeseries.json", "bold.json")
        exact_matches = [file for file in sidecars if file.entities == scan.entities]
        return exact_matches + [file for file in sidecars if file.get_label("desc") == "denoised"]

    @override
    def find_motion_tables(self, scan: BidsFile) -> list[BidsFile]:
        return self.layout.find_associated_files(scan, "motion.tsv")

    @override
    def attach_series(self, raw_cohort: RawCohort, runs: list[Run], roi_count: int | None) -> None:
        files = [ScanFile(run.record, run.file.path) for run in runs]
        atlas = self.options.atlas if self._has_user_atlas else None
        options = replace(self.options, atlas=atlas, tr=None, orientation=TIME_BY_ROI)
        attach_files(raw_cohort, files, options, roi_count)
        if runs and atlas is None:
            self._attach_own_atlas(raw_cohort, _get_atlas(runs[0].file))
        note_counts: Counter[str] = Counter()
        for run in runs:
            try:
                if run.record.series is not None:
                    note_counts[self._censor_outliers(run)] += 1
            except BenchError as error:
                add_problem(run.record, str(error))
        self.notes += [f"{note}: {count:,}" for note, count in note_counts.items() if note]

    @cached_property
    def _has_atlas_label(self) -> bool:
        """Whether `atlas` is the label of some of the directory's files."""
        return (self.options.atlas or "").lower() in {
            _get_atlas(file).lower() for file in self.scans
        }

    @cached_property
    def _has_user_atlas(self) -> bool:
        """Whether `atlas` replaces the directory's own atlas, rather than selecting its files."""
        if not self.options.atlas or self._has_atlas_label or self.options.is_atlas_inherited:
            return False
        return is_atlas_source(self.options.atlas)

    def _split_atlas_label(self) -> tuple[str | None, Pairs]:
        """Return the atlas label that selects the files, and the other requested entities."""
        if self.options.is_atlas_inherited and not self._has_atlas_label:
            return None, self.options.entity
        if not self._has_user_atlas:
            return self.options.atlas, self.options.entity
        pairs = parse_entities(self.options.entity)
        label = next((str(value) for name, value in pairs if name == "atlas"), None)
        return label, [
            f"{name}={value}"
            for name, values in pairs
            if name != "atlas"
            for value in ensure_list(values)
        ]

    def _attach_own_atlas(self, raw_cohort: RawCohort, label: str) -> None:
        """Add the directory's geometry and networks. Without them, the scans are still usable."""
        try:
            atlas = read_xcp_d_atlas(self.layout.directory, label, raw_cohort.atlas.names)
        except BenchError as error:
            self.notes.append(f"the directory's atlas is not used: {error}")
        else:
            raw_cohort.atlas = atlas or raw_cohort.atlas

    def _censor_outliers(self, run: Run) -> str:
        """Set interpolated volumes to NaN, and return a note on the outcome.

        XCP-D's own connectivity matrices exclude these volumes too.
        """
        series = run.record.series
        tables = self.layout.find_associated_files(run.file, "outliers.tsv")
        assert series is not None
        if not tables:
            return "runs without an outliers file, of which every volume is used"
        outlier_mask = read_outlier_mask(tables[0])
        acquired_count, retained_count = len(outlier_mask), np.count_nonzero(~outlier_mask)
        if len(series) not in (acquired_count, retained_count):
            raise BenchError(
                f"has {len(series)} volumes, but according to {tables[0].name} it should have "
                f"{acquired_count}, or {retained_count} without the outliers"
            )
        if acquired_count == retained_count:
            return ""
        if len(series) == retained_count:
            return "runs already censored by XCP-D"
        run.record.series = np.where(outlier_mask[:, None], np.float32("nan"), series)
        return "runs whose interpolated volumes are censored"

    def _drop_concatenated_files(self, files: list[BidsFile]) -> list[BidsFile]:
        """Drop XCP-D's concatenations of runs in `files`, whose names lack `run` or `dir`."""
        concatenated = set()
        for file in files:
            if file.get_label("run"):
                concatenated.add(_get_acquisition_without(file, "run"))
            if file.get_label("run") or file.get_label("dir"):
                concatenated.add(_get_acquisition_without(file, "run", "dir"))
        single_runs = [file for file in files if file.acquisition not in concatenated]
        if len(single_runs) < len(files):
            count = len(files) - len(single_runs)
            self.notes.append(f"concatenated files skipped, since their runs are read: {count:,}")
        return single_runs


def _get_atlas(file: BidsFile) -> str:
    return file.get_label("atlas") or file.get_label("seg")  # some versions write seg-


def _drop_cifti_duplicates(files: list[BidsFile]) -> list[BidsFile]:
    tsv_runs = {file.acquisition for file in files if file.suffix == TSV_SUFFIX}
    return [file for file in files if file.suffix == TSV_SUFFIX or file.acquisition not in tsv_runs]


def _get_acquisition_without(file: BidsFile, *entities: str) -> Acquisition:
    return tuple(
        "" if entity in entities else file.get_label(entity) for entity in ACQUISITION_ENTITIES
    )
