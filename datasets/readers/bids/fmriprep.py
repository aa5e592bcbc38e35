"""fMRIPrep derivatives: preprocessed BOLD images with their confounds tables."""

from math import isnan
from pathlib import Path
from typing import override

from bench.core.errors import BenchError, validate_choice
from bench.core.options import format_option
from bench.datasets.raw_cohort import RawCohort
from bench.datasets.readers.atlas_files import read_atlas
from bench.datasets.readers.bids.entities import ScanSelector
from bench.datasets.readers.bids.layout import BidsFile
from bench.datasets.readers.bids.pipeline import BasePipeline, Run
from bench.datasets.readers.denoising import DENOISING_STRATEGIES
from bench.datasets.readers.images import ImageFile, read_images
from bench.datasets.readers.roi_selection import select_rois
from bench.datasets.readers.scans import add_problem

PREPROC_DESC, AROMA_DESC = "preproc", "smoothAROMAnonaggr"
# These spaces are specific to each subject, so no single atlas is aligned with all images.
NATIVE_SPACES = ("", "T1w", "T2w", "anat", "func", "boldref", "sbref", "run", "individual")


class FmriPrep(BasePipeline):
    """Reader that denoises and parcellates fMRIPrep's images."""

    name = "fMRIPrep"
    scan_pattern = "*_desc-preproc_bold.nii.gz"
    unsupported_options = {}

    @staticmethod
    @override
    def is_scan(file: BidsFile) -> bool:
        return file.suffix == "bold.nii.gz" and file.get_label("desc") in (PREPROC_DESC, AROMA_DESC)

    @property
    def strategy(self) -> str | None:
        """Validated denoising strategy, or None if `denoise` is unset."""
        name = self.options.denoise
        return validate_choice("denoising strategy", name, DENOISING_STRATEGIES) if name else None

    @override
    def select_scans(self) -> ScanSelector:
        selector = ScanSelector(self._find_template_space_images(), self.options.entity)
        selector.select_task(self.options.task)
        selector.select_space(self.options.space)
        selector.flag_ambiguous_entities()
        if self.options.atlas:
            selector.selected_labels["atlas"] = Path(self.options.atlas).name.partition(".nii")[0]
        else:
            selector.add_missing_option("atlas", "a label image in the space of the scans")
        if self.strategy:
            selector.selected_labels["denoise"] = self.strategy
        else:
            lines = [f"\n    {name}: {summary}" for name, summary in DENOISING_STRATEGIES.items()]
            selector.add_missing_option("denoise", f"one of{''.join(lines)}")
        return selector

    @override
    def find_sidecars(self, scan: BidsFile) -> list[BidsFile]:
        sidecars = self.layout.find_associated_files(scan, "bold.json")
        return sorted(sidecars, key=lambda file: file.entities != scan.entities)

    @override
    def find_motion_tables(self, scan: BidsFile) -> list[BidsFile]:
        # Before fMRIPrep 20.2 the suffix was `regressors`.
        tables = self.layout.find_associated_files(scan, "timeseries.tsv", "regressors.tsv")
        return [table for table in tables if table.get_label("desc") == "confounds"]

    @override
    def attach_series(self, raw_cohort: RawCohort, runs: list[Run], roi_count: int | None) -> None:
        atlas = self.options.atlas
        assert atlas is not None
        raw_cohort.atlas = read_atlas(atlas, self.options.atlas_labels)
        indices, atlas_size = self.options.roi_indices, len(raw_cohort.atlas.codes)
        if indices and indices[-1] >= atlas_size:  # fail before hours of signal extraction
            raise BenchError(
                f"{atlas} has {atlas_size} ROIs, but {format_option('only_rois')} includes ROI "
                f"{indices[-1] + 1}."
            )
        images = [ImageFile(run.file.path, strategy=self.strategy) for run in runs]
        for run, table in zip(runs, read_images(images, atlas), strict=True):
            if isinstance(table, BenchError):
                add_problem(run.record, str(table))
                continue
            run.record.series = table.values
            if isnan(run.record.tr):
                run.record.tr = table.tr
        select_rois(raw_cohort, indices)
        if runs:
            space = runs[0].file.get_label("space")
            self.notes.append(f"the images are in {space} space, and the atlas must be too")

    def _find_template_space_images(self) -> list[BidsFile]:
        expected_desc = AROMA_DESC if self.strategy == "ica_aroma" else PREPROC_DESC
        images = [file for file in self.scans if file.get_label("desc") == expected_desc]
        if not images:
            raise BenchError(
                f"{self.layout.directory} has no *_desc-{expected_desc}_bold.nii.gz, which "
                f"{format_option('denoise', self.strategy)} requires."
            )
        images = [file for file in images if file.get_label("space") not in NATIVE_SPACES]
        if not images or self.options.space in NATIVE_SPACES:
            raise BenchError(
                "One atlas cannot be applied to images in each subject's native space. Use images "
                "in a template space, which fMRIPrep writes according to its --output-spaces."
            )
        return images
