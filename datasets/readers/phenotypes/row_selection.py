"""The `where` filter, for the rows of a manifest and the scans of a built-in cohort."""

from collections.abc import Callable, Mapping, Sequence

from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.normalization import (
    normalize_category,
    normalize_scan_id,
    normalize_session,
    normalize_site,
)
from bench.datasets.options import CohortOptions
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.formats.spreadsheet import TextTable, find_column_indices
from bench.datasets.readers.phenotypes.columns import get_column_index
from bench.datasets.readers.phenotypes.labels import split_values
from bench.datasets.readers.phenotypes.records import SEX_CODES
from bench.datasets.scans import COVARIATE_DEFAULTS

# An unselected record is still matched to files, so that its file is not assigned to another row.
NOT_SELECTED = Exclusion(Reason.NOT_SELECTED)
NORMALIZERS: dict[str, Callable[[str], str]] = {
    "subject": normalize_scan_id,
    "session": normalize_session,
    "sex": lambda value: SEX_CODES.get(normalize_category(value), normalize_category(value)),
}


def select_rows(
    raw_cohort: RawCohort, table: TextTable, role_indices: Mapping[str, int], options: CohortOptions
) -> list[bool]:
    """Return a mask of the rows that match `options.where`, and add the conditions to the name.

    Conditions on different columns are combined with AND, and values for one column with OR.
    """
    values_by_index: dict[int, list[str]] = {}
    for name, value in options.where_conditions:
        is_role = name.lower() in role_indices and not find_column_indices(
            table.column_names, [name]
        )
        index = role_indices[name.lower()] if is_role else get_column_index(table, name)
        values_by_index.setdefault(index, []).extend(split_values(value, table.get_column(index)))
    mask, qualifiers = [True] * len(table.rows), []
    for index, requested_values in sorted(values_by_index.items()):
        column_name, column_values = table.column_names[index], table.get_column(index)
        role = next((role for role in role_indices if role_indices[role] == index), "")
        matches = _match_values(column_name, column_values, requested_values, role)
        mask = [
            selected and value in matches
            for selected, value in zip(mask, column_values, strict=True)
        ]
        spellings = {
            normalize_category(value): value if normalize_category(value) else "n/a"
            for value in sorted(matches)
        }
        qualifiers += [f"where={column_name}={spellings[key]}" for key in sorted(spellings)]
    if not any(mask):
        raise BenchError(f"No row of {raw_cohort.name} matches all of {' '.join(qualifiers)}.")
    if qualifiers:
        raw_cohort.notes.append(
            f"{format_option('where')} selects {sum(mask):,} of {len(mask):,} rows"
        )
        raw_cohort.qualify_name(qualifiers)
    return mask


def select_records(raw_cohort: RawCohort, options: CohortOptions) -> None:
    """Filter the records of a built-in cohort by `options.where`, on their covariates and cells."""
    roles, records = ["subject", *COVARIATE_DEFAULTS], raw_cohort.records
    column_names = list(dict.fromkeys(name for record in records for name in record.cells))
    rows = [
        [str(getattr(record, role)) for role in roles]
        + [record.cells.get(name, "") for name in column_names]
        for record in records
    ]
    table = TextTable(roles + column_names, dict(enumerate(rows)))
    role_indices = {role: index for index, role in enumerate(roles)}
    mask = select_rows(raw_cohort, table, role_indices, options)
    raw_cohort.records = [
        record for record, selected in zip(records, mask, strict=True) if selected
    ]


def is_selected(record: Record) -> bool:
    """Return whether `record` passed the `where` filter."""
    return record.excluded != NOT_SELECTED


def _match_values(
    column_name: str, column_values: Sequence[str], requested_values: Sequence[str], role: str
) -> set[str]:
    """Return the `column_values` that equal one of `requested_values` after normalization."""
    normalize = NORMALIZERS.get(role, normalize_category)
    keys = {
        value: {normalize(value) if normalize_category(value) else ""} for value in column_values
    }
    if role == "site":  # UM selects its samples UM_1 and UM_2
        keys = {value: keys[value] | {normalize_category(normalize_site(value))} for value in keys}
    matches = set()
    for requested in requested_values:
        key = normalize(requested) if normalize_category(requested) else ""
        if not (matching_values := {value for value in keys if key in keys[value]}):
            available = (
                format_truncated_list(sorted(filter(normalize_category, keys)), 10) or "no values"
            )
            raise BenchError(
                f"{format_option('where', f'{column_name}={requested}')} matches no row: the "
                f"column has {available}."
            )
        matches |= matching_values
    return matches
