"""Reading of the participants table, and its join with the runs of a derivatives directory."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.normalization import normalize_subject_id
from bench.datasets.options import CohortOptions
from bench.datasets.paths import expand_user_path
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.bids.layout import BidsFile, Layout
from bench.datasets.readers.bids.pipeline import Run
from bench.datasets.readers.formats.files import is_workbook
from bench.datasets.readers.formats.spreadsheet import read_table
from bench.datasets.readers.manifest import NO_FILE, add_records
from bench.datasets.readers.phenotypes.columns import (
    COLUMN_ROLES,
    assign_roles,
    check_required_roles,
    format_column_hint,
    get_required_columns,
    record_column_usage,
)
from bench.datasets.readers.phenotypes.row_selection import is_selected

DEFAULT_FILENAME = "participants.tsv"
NO_ROW = Exclusion(Reason.NO_ROW)
NO_ROW_FOR_SESSION = Exclusion(
    Reason.NO_ROW,
    "it has rows only for other sessions; set the column role session=none to ignore sessions",
)


def load_participants(directory: Path, options: CohortOptions, labelled: bool) -> RawCohort:
    """Return a raw cohort with one record per table row, named only by its qualifiers.

    Unless `labelled`, the table is optional, and the result may have no records.
    """
    for role in ("path", "confounds"):
        if role in options.column_overrides:
            raise BenchError(
                f"The role {role!r} in {format_option('column')} has no effect: BIDS files are "
                "located by name."
            )
    path = (
        expand_user_path(options.participants)
        if options.participants
        else directory / DEFAULT_FILENAME
    )
    if not (options.participants or path.exists()):
        if labelled:
            raise BenchError(
                f"{directory} has no {DEFAULT_FILENAME}. Specify a table of subject IDs and "
                f"diagnoses with {format_option('participants', 'FILE')}, such as the "
                f"{DEFAULT_FILENAME} of the raw dataset."
            )
        for name in ("column", "sheet", "where"):
            if name in options.provided_options:
                raise BenchError(
                    f"{format_option(name)} has no effect without {format_option('participants')}."
                )
        return RawCohort("", [])
    if options.sheet and not is_workbook(path):
        raise BenchError(
            f"{format_option('sheet')} has no effect: {path} is not an Excel workbook."
        )
    # `options.tr` is applied later, since the sidecars take precedence over it.
    raw_cohort = _read_participants_table(path, replace(options, tr=None), labelled)
    qualifiers = raw_cohort.name.removeprefix(path.stem)
    if path.name != DEFAULT_FILENAME:
        qualifiers = f"[participants={path.name}]{qualifiers}"
    return replace(raw_cohort, name=qualifiers)


def _read_participants_table(path: Path, options: CohortOptions, labelled: bool) -> RawCohort:
    """Read the table at `path` as a manifest without a path column."""
    overrides = options.column_overrides
    ignored_roles = ("path", "confounds") if labelled else ("path", "confounds", "label")
    roles = [role for role in COLUMN_ROLES if role not in ignored_roles]
    required_roles = [role for role in roles if role in ("subject", "label")]
    required_columns = get_required_columns(required_roles, overrides)
    table = read_table(path, required_columns, options.sheet, format_column_hint())
    role_indices = assign_roles(table, roles, overrides)
    check_required_roles(required_roles, role_indices)
    raw_cohort = RawCohort(path.stem, [])
    record_column_usage(raw_cohort, table, role_indices, overrides)
    add_records(raw_cohort, table, role_indices, options)
    return raw_cohort


def join_participants(
    raw_cohort: RawCohort,
    layout: Layout,
    files: list[BidsFile],
    require_rows: bool,
    has_row_filter: bool,
) -> list[Run]:
    """Replace the records of `raw_cohort` by one per file, plus one per row that has no file.

    Parameters
    ----------
    raw_cohort : RawCohort
        The result of `load_participants`.
    layout : Layout
        The index of the derivatives directory.
    files : list of BidsFile
        The selected scans.
    require_rows : bool
        Whether to exclude files that have no row.
    has_row_filter : bool
        Whether `where` is set. If so, files without a selected row are dropped.
    """
    rows = raw_cohort.records
    rows_by_subject = defaultdict(list)
    for row in rows:
        rows_by_subject[normalize_subject_id(row.subject)].append(row)
    runs, unmatched_subjects = [], set()
    matched_row_ids: set[int] = set()
    session_counts = Counter(
        subject for subject, _ in {(file.subject, file.get_label("ses")) for file in files}
    )
    for file in files:
        subject_rows = rows_by_subject.get(normalize_subject_id(file.subject), [])
        matching_rows = _select_session_rows(subject_rows, file.get_label("ses"))
        selected_rows = list(filter(is_selected, matching_rows))
        if has_row_filter and not selected_rows:
            unmatched_subjects.add(file.subject)
            continue
        if session_counts[file.subject] == 1:  # otherwise the rows need a session column
            matching_rows = selected_rows
        matched_row_ids.update(map(id, matching_rows))
        record = _make_record(file, matching_rows)
        record.file = file.path.relative_to(layout.directory).as_posix()
        if not matching_rows:
            unmatched_subjects.add(file.subject)
            if require_rows:
                record.excluded = NO_ROW_FOR_SESSION if subject_rows else NO_ROW
        runs.append(Run(file, record))
    unmatched_rows = [row for row in rows if id(row) not in matched_row_ids and is_selected(row)]
    raw_cohort.records = [run.record for run in runs]
    raw_cohort.records += [replace(row, excluded=NO_FILE, problem="") for row in unmatched_rows]

    # XCP-D leaves a directory without time series for a subject with excessive head motion.
    known_ids = rows_by_subject.keys() | {normalize_subject_id(file.subject) for file in files}
    empty_subjects = sorted(
        subject for subject in layout.subjects if normalize_subject_id(subject) not in known_ids
    )
    raw_cohort.records += [Record(subject, excluded=NO_FILE) for subject in empty_subjects]
    if rows and rows_by_subject.keys().isdisjoint(
        normalize_subject_id(file.subject) for file in files
    ):
        raw_cohort.problems.append(
            "no row of the participants table matches a file: the table has "
            f"{format_truncated_list([row.subject for row in rows], 3)}, and the directory has "
            f"{format_truncated_list(sorted(unmatched_subjects), 3)}; select another ID column "
            f"with {format_option('column', 'subject=NAME')}"
        )
    elif rows and unmatched_subjects and not (require_rows or has_row_filter):
        raw_cohort.notes.append(
            f"not in the participants table: {format_truncated_list(sorted(unmatched_subjects))}"
        )
    return runs


def _select_session_rows(rows: list[Record], session: str) -> list[Record]:
    """Return the `rows` for `session`, or else those that have no session."""
    matches = [row for row in rows if _get_row_session(row) == _normalize_session_label(session)]
    return matches or [row for row in rows if not (session and _get_row_session(row))]


def _get_row_session(row: Record) -> str:
    match = re.search(r"_ses-([^_]+)", row.subject)
    return _normalize_session_label(row.session or (match[1] if match else ""))


def _normalize_session_label(session: str) -> str:
    """Strip the prefix and leading zeros, so that ses-01, 01 and 1 are equal."""
    return re.sub(r"^(ses-)?(0+(?=\d))?", "", session.casefold())


def _make_record(file: BidsFile, rows: list[Record]) -> Record:
    row = rows[0] if rows else Record(file.subject)
    record = replace(row, subject=file.subject, session=file.get_label("ses"))
    if any(other.cells != row.cells for other in rows):
        record.excluded = None
        record.problem = (
            f"has {len(rows)} different rows in the participants table; keep one, or add a "
            "session column"
        )
    return record
