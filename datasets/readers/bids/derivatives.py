"""Reading of a BIDS derivatives directory as a raw cohort with one record per run."""

from collections import Counter, defaultdict
from math import isnan
from pathlib import Path

from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.core.progress import track_progress
from bench.datasets.limits import MAX_SCANS
from bench.datasets.options import CohortOptions
from bench.datasets.raw_cohort import RawCohort
from bench.datasets.readers.bids.fmriprep import FmriPrep
from bench.datasets.readers.bids.layout import Layout
from bench.datasets.readers.bids.participants import join_participants, load_participants
from bench.datasets.readers.bids.pipeline import BasePipeline, Run
from bench.datasets.readers.bids.sidecars import read_mean_displacement, read_tr
from bench.datasets.readers.bids.xcp_d import XcpD
from bench.datasets.readers.scans import add_problem

PIPELINES: tuple[type[BasePipeline], ...] = (XcpD, FmriPrep)


def read_derivatives(
    directory: Path, options: CohortOptions, labelled: bool = True, roi_count: int | None = None
) -> RawCohort:
    """Read the output of XCP-D or fMRIPrep.

    Parameters
    ----------
    directory : Path
        The directory that contains the sub-* directories.
    options : CohortOptions
        The loading options.
    labelled : bool
        Whether to read labels, which requires a participants table.
    roi_count : int or None
        The expected number of ROIs, if a trained model determines it.
    """
    pipeline = _detect_pipeline(Layout(directory), options)
    for name, reason in pipeline.unsupported_options.items():
        is_inherited = name == "atlas_labels" and options.is_atlas_inherited
        if name in options.provided_options and not is_inherited:
            raise BenchError(
                f"{format_option(name)} does not apply to {pipeline.name}'s output: {reason}."
            )
    selector = pipeline.select_scans()
    selector.check_missing_options(f"{pipeline.name}'s output in {directory}")
    if len(selector.files) > MAX_SCANS:
        raise BenchError(f"{directory} exceeds the limit of {MAX_SCANS:,} runs.")

    raw_cohort = load_participants(directory, options, labelled)
    qualifiers = " ".join(f"{name}={label}" for name, label in selector.selected_labels.items())
    raw_cohort.name = f"{directory.resolve().name}[{qualifiers}]{raw_cohort.name}"
    raw_cohort.origin = str(directory.resolve())
    raw_cohort.notes.insert(0, f"read as {pipeline.name}'s output")
    require_rows = labelled and not options.keep_unlabelled
    runs = join_participants(
        raw_cohort, pipeline.layout, selector.files, require_rows, bool(options.where)
    )
    runs = [run for run in runs if not run.record.excluded]
    _flag_duplicate_runs(runs)
    _add_tr_and_motion(raw_cohort, runs, pipeline)
    pipeline.attach_series(raw_cohort, runs, roi_count)
    raw_cohort.notes += pipeline.notes
    return raw_cohort


def _detect_pipeline(layout: Layout, options: CohortOptions) -> BasePipeline:
    pipelines = [pipeline_class(layout, options) for pipeline_class in PIPELINES]
    detected = [pipeline for pipeline in pipelines if pipeline.scans]
    if len(detected) == 1:
        return detected[0]
    directory = layout.directory
    if detected:
        names = " and ".join(pipeline.name for pipeline in detected)
        raise BenchError(f"{directory} mixes the output of {names}. Use one directory for each.")
    expected = " nor ".join(f"{pipeline.name}'s {pipeline.scan_pattern}" for pipeline in pipelines)
    subdirectories = [
        str(path)
        for path in sorted(directory.iterdir())
        if not path.name.startswith("sub-") and any(path.glob("sub-*/"))
    ]
    if subdirectories:
        hint = f"Did you mean {format_truncated_list(subdirectories, 3, ' or ')}?"
    else:
        hint = (
            "For other files, pass a manifest as the dataset, or a phenotypic table with "
            f"{format_option('files')}."
        )
    raise BenchError(f"{directory} contains neither {expected}. {hint}")


def _flag_duplicate_runs(runs: list[Run]) -> None:
    """Flag further files of one acquisition, whose volumes would otherwise count twice.

    They result from several reconstructions, or from several versions of the pipeline.
    """
    runs_by_acquisition = defaultdict(list)
    for run in runs:
        runs_by_acquisition[run.file.acquisition].append(run)
    for first, *duplicates in runs_by_acquisition.values():
        for run in duplicates:
            add_problem(run.record, f"is the same run as {first.record.file}; keep one of them")


def _add_tr_and_motion(raw_cohort: RawCohort, runs: list[Run], pipeline: BasePipeline) -> None:
    """Set each run's TR and head motion.

    The participants table takes precedence over the run's files, and those over `options.tr`.
    """
    note_counts: Counter[str] = Counter()
    for run in track_progress(runs, "Sidecars read", len(runs)):
        record, motion_tables = run.record, pipeline.find_motion_tables(run.file)
        try:
            if isnan(record.tr):
                record.tr = read_tr(pipeline.find_sidecars(run.file))
            else:
                note_counts["runs whose TR is from the participants table"] += 1
            if not isnan(record.motion):
                note_counts["runs whose head motion is from the participants table"] += 1
            elif motion_tables:
                record.motion = read_mean_displacement(motion_tables[0])
            else:
                note_counts["runs without a head motion file"] += 1
        except BenchError as error:
            add_problem(record, str(error))
        if isnan(record.tr) and pipeline.options.tr:
            record.tr, raw_cohort.took_tr = pipeline.options.tr, True
            note_counts[f"runs whose TR is from {format_option('tr')}"] += 1
    raw_cohort.notes += [f"{note}: {count:,}" for note, count in note_counts.items()]
