"""Assignment of a manifest's columns to roles, such as subject, label and site."""

from collections.abc import Mapping, Sequence

from bench.core.errors import BenchError, make_unknown_name_error, validate_choice
from bench.core.options import format_option
from bench.datasets.normalization import normalize_category
from bench.datasets.raw_cohort import RawCohort
from bench.datasets.readers.formats.spreadsheet import ColumnAliases, TextTable, find_column_indices

# Each role, with the aliases of its column name.
COLUMN_ROLES: ColumnAliases = {
    "subject": ("participant_id", "subject_id", "sub_id", "participant", "id"),
    "path": ("file", "filename", "file_path"),
    "label": ("diagnosis", "dx", "dx_group", "group"),
    "session": ("session_id", "ses", "visit"),
    "site": ("site_id",),
    "age": ("age_at_scan",),
    "sex": ("gender",),
    "motion": ("mean_fd", "func_mean_fd"),
    "tr": ("repetition_time",),
    "qc": (),
    "family": ("family_id", "fam_id", "rel_family_id"),
    "confounds": (),
}

ColumnOverrides = Mapping[str, str | None]  # the column name for a role, or None to ignore the role


def format_column_hint() -> str:
    """Return the hint that ends an error message about a missing column."""
    return f"Assign a column with a different name, as in {format_option('column', 'label=DX')}."


def get_required_columns(roles: Sequence[str], overrides: ColumnOverrides) -> ColumnAliases:
    """Return the accepted column names of each of `roles`, which identify the header row."""
    for role, column_name in overrides.items():
        validate_choice("column role", role, COLUMN_ROLES)
        if column_name is None and role in roles:
            raise BenchError(
                f"A manifest needs a column for {role}: set "
                f"{format_option('column', f'{role}=NAME')}."
            )
    return {
        role: [name] if (name := overrides.get(role)) else (role, *COLUMN_ROLES[role])
        for role in roles
    }


def assign_roles(
    table: TextTable, roles: Sequence[str], overrides: ColumnOverrides
) -> dict[str, int]:
    """Return the column index of each of `roles` that has a column in `table`."""
    override_indices = {
        role: get_column_index(table, name) for role, name in overrides.items() if name is not None
    }
    role_indices = {}
    for role in roles:
        if role in override_indices:
            role_indices[role] = override_indices[role]
        elif role not in overrides:
            candidates = _find_candidate_columns(table, role, list(override_indices.values()))
            if len(candidates) > 1:
                column_names = " and ".join(table.column_names[index] for index in candidates)
                raise BenchError(
                    f"The columns {column_names} differ, and each could be the {role}. "
                    f"Select one with {format_option('column', f'{role}=NAME')}."
                )
            if candidates:
                role_indices[role] = candidates[0]
    return role_indices


def check_required_roles(required_roles: Sequence[str], role_indices: Mapping[str, int]) -> None:
    """Raise `BenchError` if one of `required_roles` has no column."""
    if missing := [role for role in required_roles if role not in role_indices]:
        raise BenchError(f"No unassigned column matches {missing[0]}. {format_column_hint()}")


def record_column_usage(
    raw_cohort: RawCohort,
    table: TextTable,
    role_indices: Mapping[str, int],
    overrides: ColumnOverrides,
) -> None:
    """Store the column of each role for the summary, and add non-default choices to the name."""
    raw_cohort.headings = [name for name in table.column_names if name]
    raw_cohort.used_columns = {
        role: table.column_names[index] for role, index in role_indices.items()
    }
    qualifiers = [] if table.is_default_sheet else [f"sheet={table.sheet_name}"]
    raw_cohort.qualify_name(qualifiers + _format_column_overrides(table, role_indices, overrides))


def _format_column_overrides(
    table: TextTable, role_indices: Mapping[str, int], overrides: ColumnOverrides
) -> list[str]:
    """Format the `overrides` that differ from the default assignment, as in label=DX."""
    qualifiers = []
    for role in COLUMN_ROLES:
        indices = [role_indices[role]] if role in role_indices else []
        if role in overrides and indices != _find_candidate_columns(table, role):
            qualifiers.append(f"{role}={table.column_names[indices[0]] if indices else 'none'}")
    return qualifiers


def _find_candidate_columns(
    table: TextTable, role: str, assigned_indices: Sequence[int] = ()
) -> list[int]:
    """Return the indices of the columns that match `role`.

    The role's own name takes precedence over its aliases. Identical columns count once.
    """
    for names in ([role], COLUMN_ROLES[role]):
        index_by_values: dict[tuple[str, ...], int] = {}
        for index in find_column_indices(table.column_names, names):
            if index not in assigned_indices:
                values = tuple(map(normalize_category, table.get_column(index)))
                index_by_values.setdefault(values, index)
        if index_by_values:
            return list(index_by_values.values())
    return []


def get_column_index(table: TextTable, column_name: str) -> int:
    """Return the index of the column `column_name`. An exact match precedes a normalized one."""
    exact_indices = [index for index, name in enumerate(table.column_names) if name == column_name]
    indices = exact_indices or find_column_indices(table.column_names, [column_name])
    if not indices:
        raise make_unknown_name_error("column", column_name, filter(None, table.column_names))
    if len(indices) > 1:
        raise BenchError(f"The header has two columns named {column_name}. Rename one of them.")
    return indices[0]
