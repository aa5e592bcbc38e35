"""Reading of a user-provided cohort from a manifest or from in-memory arrays."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.errors import BenchError, format_truncated_list, validate_choice
from bench.core.hashing import compute_hash
from bench.core.options import format_option
from bench.datasets.cohort import format_scan_name
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.normalization import (
    extract_session,
    normalize_category,
    normalize_session,
    normalize_subject_id,
)
from bench.datasets.options import CohortOptions
from bench.datasets.paths import expand_user_path
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.formats.spreadsheet import (
    ColumnAliases,
    Row,
    TextTable,
    parse_text_table,
    read_table,
)
from bench.datasets.readers.patterns import FilePattern, PatternMatches
from bench.datasets.readers.phenotypes.columns import (
    COLUMN_ROLES,
    assign_roles,
    check_required_roles,
    format_column_hint,
    get_column_index,
    get_required_columns,
    record_column_usage,
)
from bench.datasets.readers.phenotypes.labels import resolve_label_encoding
from bench.datasets.readers.phenotypes.records import (
    QC_FAILED,
    QC_PASSED,
    add_covariates,
    find_unknown_qc_values,
    parse_records,
)
from bench.datasets.readers.phenotypes.row_selection import NOT_SELECTED, is_selected, select_rows
from bench.datasets.readers.scans import ScanFile, add_problem, attach_arrays, attach_files
from bench.datasets.readers.stacks import (
    Stack,
    join_by_id,
    join_by_position,
    read_stack,
    split_stack,
)

NO_FILE = Exclusion(Reason.NO_FILE)
# With more subjects, a two-valued family column more likely records family history than IDs.
MAX_SUBJECTS_IN_TWO_FAMILIES = 20


def read_manifest(
    source: Any, options: CohortOptions, labelled: bool = True, roi_count: int | None = None
) -> RawCohort:
    """Read a manifest and the scans that it lists.

    Parameters
    ----------
    source : Path or DataFrame
        The manifest. The paths in a DataFrame are relative to the working directory.
    options : CohortOptions
        The loading options.
    labelled : bool
        Whether to read the label column.
    roi_count : int or None
        The expected number of ROIs, if a trained model determines it.
    """
    pattern = FilePattern(options.files) if options.files else None
    if options.stack_order and (pattern is None or pattern.columns):
        raise BenchError(
            f"{format_option('stack_order')} has no effect: {format_option('files')} is not a "
            "stacked array."
        )
    table, role_indices = _read_manifest_table(source, pattern, options, labelled)
    if table.path:
        directory = table.path.parent
        raw_cohort = RawCohort(table.path.stem, [], origin=str(table.path.resolve()))
    else:
        directory = Path()
        scan_ids = table.get_column(role_indices.get("path", role_indices["subject"]))
        raw_cohort = RawCohort("manifest", [], origin=compute_hash(scan_ids))

    if table.sheet_name:
        raw_cohort.notes.append(f"sheet: {table.sheet_name}")
    record_column_usage(raw_cohort, table, role_indices, options.column_overrides)
    rows = add_records(raw_cohort, table, role_indices, options)
    if pattern is None:
        attach_files(raw_cohort, _list_scan_files(raw_cohort, rows, directory), options, roi_count)
    else:
        raw_cohort.origin += f" with {pattern.text}"  # one table may be used with several atlases
        matches = _find_files(pattern, table, role_indices, [Path(), directory])
        if pattern.columns:
            rows = _assign_files(raw_cohort, rows, matches, pattern)
            scan_files = _list_scan_files(raw_cohort, rows, matches.directory)
            attach_files(raw_cohort, scan_files, options, roi_count)
        else:
            subject_ids = [record.subject for record in raw_cohort.records]
            id_column = table.column_names[role_indices["subject"]]
            stack = read_stack(matches.directory / pattern.text, subject_ids, id_column, options)
            _attach_stack(raw_cohort, stack, options, roi_count)
    raw_cohort.records = list(filter(is_selected, raw_cohort.records))
    return raw_cohort


def has_matching_files(manifest: Path, options: CohortOptions, directory: Path) -> bool:
    """Return whether `options.files` matches a file in `directory` for any row of `manifest`."""
    pattern = FilePattern(options.files or "")
    table, role_indices = _read_manifest_table(manifest, pattern, options, labelled=False)
    return bool(_find_files(pattern, table, role_indices, [directory]).rows_by_file)


def _read_manifest_table(
    source: Any, pattern: FilePattern | None, options: CohortOptions, labelled: bool
) -> tuple[TextTable, dict[str, int]]:
    """Return the manifest's table, and the column index of each role."""
    overrides = options.column_overrides
    if pattern and (path_column := overrides.get("path")):
        raise BenchError(
            f"{format_option('files')} and {format_option('column', f'path={path_column}')} both "
            "locate the scans. Use only one."
        )
    is_ignored = {"label": not labelled, "path": pattern is not None}
    roles = [role for role in COLUMN_ROLES if not is_ignored.get(role)]
    required_roles = [role for role in roles if role in ("subject", "path", "label")]
    required_columns = dict(get_required_columns(required_roles, overrides))
    if pattern and "subject" not in overrides:  # the placeholder's column may be the only ID column
        required_columns["subject"] = (*required_columns["subject"], *pattern.columns[-1:])
    if isinstance(source, Path):
        table = read_table(source, required_columns, options.sheet, format_column_hint())
    else:
        table = _convert_frame(source, required_columns)
    role_indices = assign_roles(table, roles, overrides)
    if pattern and pattern.columns and "subject" not in role_indices:
        role_indices = {"subject": get_column_index(table, pattern.columns[-1]), **role_indices}
    check_required_roles(required_roles, role_indices)
    return table, role_indices


def _find_files(
    pattern: FilePattern,
    table: TextTable,
    role_indices: Mapping[str, int],
    directories: Sequence[Path],
) -> PatternMatches:
    """Match `pattern` in the first of `directories` that has files. A stack matches every row."""
    directories = list({directory.resolve(): directory for directory in directories}.values())
    if not pattern.columns:
        for directory in directories:
            if (directory / pattern.text).exists():
                return PatternMatches(directory, {pattern.text: list(range(len(table.rows)))})
        return PatternMatches(directories[0])
    column_values = {
        name: table.get_column(
            role_indices[name] if name in role_indices else get_column_index(table, name)
        )
        for name in pattern.columns
    }
    return pattern.find_files(column_values, directories)


def _attach_stack(
    raw_cohort: RawCohort, stack: Stack, options: CohortOptions, roi_count: int | None
) -> None:
    """Attach the scans of `stack` to the records, by subject ID or else by position."""
    records, filename = raw_cohort.records, stack.path.name
    subject_ids = [record.subject for record in records]
    indices: Sequence[int | None]
    if stack.subject_ids:
        if options.stack_order:
            raise BenchError(
                f"{format_option('stack_order')} has no effect: {filename} is joined by its IDs."
            )
        indices = join_by_id(stack, subject_ids)
        raw_cohort.notes.append(f"the scans of {filename} are joined to the rows by ID")
        joined_indices = set(indices)
        unmatched_ids = [
            subject_id
            for index, subject_id in enumerate(stack.subject_ids)
            if index not in joined_indices
        ]
        _report_unmatched(raw_cohort, "scans without a row", unmatched_ids)
    else:
        indices = join_by_position(stack, subject_ids, options.stack_order)
        first_id, last_id = (subject_ids[indices.index(index)] for index in (0, len(indices) - 1))
        raw_cohort.notes.append(
            f"{filename} has no IDs: its scans are joined to the rows by position, from "
            f"{first_id} to {last_id}"
        )
        if options.stack_order == "id":
            raw_cohort.qualify_name(["stack-order=id"])
    arrays = []
    for row, (record, index) in enumerate(zip(records, indices, strict=True)):
        if index is not None and is_selected(record):
            record.name = f"{filename}[{row if stack.subject_ids else index}]"
            arrays.append((index, record, stack.scans[index]))
        elif is_selected(record):
            record.problem, record.excluded = "", Exclusion(Reason.UNAVAILABLE, filename)
    attach_arrays(raw_cohort, arrays, None, options, roi_count)


def _report_unmatched(raw_cohort: RawCohort, description: str, names: Sequence[str]) -> None:
    if names:
        raw_cohort.notes.append(
            f"{description}: {len(names):,} ({format_truncated_list(names, 5)})"
        )


def read_arrays(
    name: str,
    series: Iterable[Any],
    columns: Mapping[str, Any],
    roi_names: Sequence[str] | None,
    options: CohortOptions,
) -> RawCohort:
    """Read in-memory scans.

    Parameters
    ----------
    name : str
        The name of the cohort.
    series : iterable of array-like or DataFrame
        The scans, each of shape (timepoint_count, roi_count) unless `options` specify otherwise.
    columns : mapping of str to object
        Manifest columns by role. Each is a scalar or has one value per scan.
    roi_names : sequence of str or None
        The name of each ROI.
    options : CohortOptions
        The loading options.
    """
    if isinstance(series, Mapping) or getattr(series, "ndim", None) == 0:
        raise BenchError(
            "The scans must be an array or a list of arrays. For a dictionary, pass its values or "
            "the entry that contains the scans."
        )
    scans = split_stack(series) if isinstance(series, np.ndarray) else list(series)
    if not scans:
        raise BenchError("No scans were provided.")
    values_by_role = {"subject": [f"{index:06d}" for index in range(len(scans))]}
    for column_name, values in columns.items():
        role = validate_choice("column", column_name, COLUMN_ROLES)
        values_by_role[role] = [values] * len(scans) if np.ndim(values) == 0 else list(values)
        if len(values_by_role[role]) != len(scans):
            raise BenchError(f"Got {len(scans)} scans, but {len(values)} values of {role}.")
    # Empty rows are kept too, since rows correspond to scans by position.
    rows = zip(
        *([_format_cell(value) for value in values] for values in values_by_role.values()),
        strict=True,
    )
    table = TextTable(list(values_by_role), dict(enumerate(map(list, rows), 1)))
    raw_cohort = RawCohort(name, [])
    role_indices = {role: index for index, role in enumerate(values_by_role)}
    add_records(raw_cohort, table, role_indices, options)
    scan_counts: Counter[str] = Counter()
    for record in raw_cohort.records:
        scan_counts[record.subject] += 1
        record.name = format_scan_name(record.subject, scan_counts[record.subject])
    arrays = list(zip(range(len(scans)), raw_cohort.records, scans, strict=True))
    attach_arrays(raw_cohort, arrays, roi_names, options)
    return raw_cohort


def _format_cell(value: object) -> str:
    return "" if value is None else str(value).strip()


def _convert_frame(frame: Any, required_columns: ColumnAliases) -> TextTable:
    """Convert a DataFrame, or a mapping of column names to values, to a `TextTable`."""
    columns = [[str(name), *map(_format_cell, values)] for name, values in frame.items()]
    try:
        return parse_text_table(zip(*columns, strict=True), required_columns)
    except ValueError as error:
        raise BenchError(f"Cannot read the manifest: {error}.") from error


def add_records(
    raw_cohort: RawCohort, table: TextTable, role_indices: Mapping[str, int], options: CohortOptions
) -> list[Row]:
    """Add a record to `raw_cohort` for each row of `table`, and return each row's values by role.

    Rows that do not match `options.where` are neither validated nor parsed.
    """
    rows = {
        number: {
            role: values[role_indices[role]] if role in role_indices else ""
            for role in COLUMN_ROLES
        }
        for number, values in table.rows.items()
    }
    selected_numbers = list(compress(rows, select_rows(raw_cohort, table, role_indices, options)))
    table = replace(table, rows={number: table.rows[number] for number in selected_numbers})
    label_codes = None
    if "label" in role_indices and not options.has_custom_target:
        label_codes = _resolve_label_codes(
            raw_cohort, table.get_column(role_indices["label"]), options
        )
    raw_cohort.records = parse_records(
        {number: rows[number] for number in selected_numbers}, label_codes
    )
    add_covariates(raw_cohort, table, role_indices)
    for record, values in zip(raw_cohort.records, table.rows.values(), strict=True):
        pairs = zip(table.column_names, values, strict=True)
        record.cells = {name: value for name, value in pairs if name}
    if options.tr:
        _fill_missing_tr(raw_cohort, options.tr)
    if "qc" in role_indices:
        _check_qc_column(raw_cohort, table.get_column(role_indices["qc"]), options)
    _check_family_column(raw_cohort)
    records = dict(zip(selected_numbers, raw_cohort.records, strict=True))
    raw_cohort.records = [
        records.get(number)
        or Record(row["subject"], session=normalize_category(row["session"]), excluded=NOT_SELECTED)
        for number, row in rows.items()
    ]
    return list(rows.values())


def _resolve_label_codes(
    raw_cohort: RawCohort, labels: Sequence[str], options: CohortOptions
) -> dict[str, int] | None:
    """Return the 0/1 code of each label, or None after adding the error to `raw_cohort`."""
    try:
        encoding = resolve_label_encoding(labels, options)
    except BenchError as error:
        raw_cohort.problems.append(str(error))
        return None
    is_explicit = options.positive is not None and options.negative is not None
    if is_explicit or len(encoding.classes) > 2:
        raw_cohort.qualify_name([str(encoding)])
    raw_cohort.notes.append(
        f"labels: {', '.join(encoding.patients)} for patients; "
        f"{', '.join(encoding.controls)} for controls"
    )
    return encoding.classes


def _fill_missing_tr(raw_cohort: RawCohort, tr: float) -> None:
    records_without_tr = [record for record in raw_cohort.records if math.isnan(record.tr)]
    for record in records_without_tr:
        record.tr = tr
    raw_cohort.took_tr = bool(records_without_tr)
    if len(records_without_tr) < len(raw_cohort.records):
        raw_cohort.notes.append(
            f"{format_option('tr')} sets the TR of {len(records_without_tr)} scans; the others "
            "have a TR in the manifest"
        )


def _check_qc_column(raw_cohort: RawCohort, values: Sequence[str], options: CohortOptions) -> None:
    unrated_count = sum(not normalize_category(value) for value in values)
    raw_cohort.has_qc = unrated_count < len(values)
    failed_count = sum(record.failed_qc for record in raw_cohort.records)
    if unknown_values := find_unknown_qc_values(values):
        # The ratings affect no result unless `exclude_failed_qc` is set.
        messages = raw_cohort.problems if options.exclude_failed_qc else raw_cohort.notes
        messages.append(
            f"the qc column has unknown values: {format_truncated_list(unknown_values)}; use one "
            f"of {', '.join(QC_PASSED)}, or one of {', '.join(QC_FAILED)}"
        )
    if options.exclude_failed_qc and unrated_count:
        raw_cohort.notes.append(f"scans with no qc value are kept: {unrated_count}")
    if failed_count and not options.exclude_failed_qc:
        raw_cohort.notes.append(
            f"scans that failed quality control are kept: {failed_count} "
            f"(see {format_option('exclude_failed_qc')})"
        )


def _check_family_column(raw_cohort: RawCohort) -> None:
    members = {
        (record.family, normalize_subject_id(record.subject))
        for record in raw_cohort.records
        if record.family
    }
    families = Counter(family for family, _ in members)
    if len(families) <= 2 and len(members) > MAX_SUBJECTS_IN_TWO_FAMILIES:
        raw_cohort.problems.append(
            f"the family column has only the values {', '.join(sorted(families))}; "
            f"if they are not family IDs, set {format_option('column', 'family=none')}"
        )


def _assign_files(
    raw_cohort: RawCohort, rows: Sequence[Row], matches: PatternMatches, pattern: FilePattern
) -> list[Row]:
    """Replace each record by one per matching file, and return the row of each new record."""
    if not matches.rows_by_file:
        option = format_option("files", pattern.text)
        if not matches.unmatched_files:
            raise BenchError(
                f"{option} matches no file in the working directory or the manifest's directory."
            )
        subject_ids = format_truncated_list([record.subject for record in raw_cohort.records], 3)
        raise BenchError(
            f"{option} matches {format_truncated_list(matches.unmatched_files, 3)}, but none of "
            f"the rows: {subject_ids}."
        )
    records, unmatched_files = raw_cohort.records, list(matches.unmatched_files)
    records_by_row = defaultdict(list)
    file_counts = Counter(row for file_rows in matches.rows_by_file.values() for row in file_rows)
    for file, file_rows in matches.rows_by_file.items():
        session = extract_session(file)
        if session and session in {normalize_session(records[row].session) for row in file_rows}:
            file_rows = [
                row for row in file_rows if normalize_session(records[row].session) == session
            ]
        elif session and len(file_rows) > 1 and all(records[row].session for row in file_rows):
            unmatched_files.append(file)
            continue
        if all(file_counts[row] == 1 for row in file_rows):  # `where` may resolve the ambiguity
            file_rows = [row for row in file_rows if is_selected(records[row])]
        for row in file_rows:
            # The file's session takes precedence, so that different sessions are not concatenated.
            record = replace(records[row], file=file, session=session or records[row].session)
            if len(file_rows) > 1:
                subject_ids = format_truncated_list([records[i].subject for i in file_rows], 3)
                add_problem(
                    record,
                    f"the file matches several rows ({subject_ids}); add a column to the pattern",
                )
            records_by_row[row].append(record)
    unmatched_rows = [
        row
        for row, record in enumerate(records)
        if row not in records_by_row and is_selected(record)
    ]
    for row in unmatched_rows:
        records_by_row[row] = [replace(records[row], problem="", excluded=NO_FILE)]
    _report_unmatched(
        raw_cohort, "rows without a file", [records[row].subject for row in unmatched_rows]
    )
    _report_unmatched(raw_cohort, "files without a row", unmatched_files)
    raw_cohort.records = [
        record for row in sorted(records_by_row) for record in records_by_row[row]
    ]
    return [rows[row] for row in sorted(records_by_row) for _ in records_by_row[row]]


def _list_scan_files(raw_cohort: RawCohort, rows: Sequence[Row], directory: Path) -> list[ScanFile]:
    """Return the files to read, and flag records with a missing or duplicate path."""
    scan_files = []
    seen = set()
    for record, row in zip(raw_cohort.records, rows, strict=True):
        path = _resolve_path(directory, record.file)
        if record.excluded in (NO_FILE, NOT_SELECTED):
            continue
        if not record.file:
            add_problem(record, "has no path")
        elif (normalize_subject_id(record.subject), path) in seen:
            add_problem(record, "is listed twice with this file")
        elif not record.excluded:
            confounds_path = (
                _resolve_path(directory, row["confounds"])
                if normalize_category(row["confounds"])
                else None
            )
            scan_files.append(ScanFile(record, path, confounds_path))
        seen.add((normalize_subject_id(record.subject), path))
    return scan_files


def _resolve_path(directory: Path, path: str) -> Path:
    return directory / expand_user_path(path.replace("\\", "/"))
