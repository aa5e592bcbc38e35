"""Parsing of a manifest's rows into records: labels, covariates and quality control ratings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from unicodedata import normalize

from bench.core.errors import format_truncated_list
from bench.core.options import format_option
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.normalization import normalize_category, normalize_site
from bench.datasets.numeric import QUANTITIES, parse_numeric_column
from bench.datasets.raw_cohort import NO_LABEL, RawCohort, Record
from bench.datasets.readers.formats.spreadsheet import Row, TextTable
from bench.datasets.readers.phenotypes.units import UNITS_PER_YEAR, read_age_unit

SEX_CODES = {"m": "M", "male": "M", "f": "F", "female": "F"}
# `normalize_category` converts true and false to 1 and 0.
QC_PASSED = ("pass", "passed", "ok", "good", "include", "included", "yes", "y", "1")
QC_FAILED = ("fail", "failed", "bad", "exclude", "excluded", "no", "n", "0")


def parse_records(rows: Mapping[int, Row], label_codes: Mapping[str, int] | None) -> list[Record]:
    """Return one record for each of `rows`, which are keyed by row number.

    `label_codes` maps each normalized label to 0 or 1. If it is None, no labels are read.
    """
    site_names = _resolve_site_names(row["site"] for row in rows.values())
    records = []
    for row_number, row in rows.items():
        sex, family = normalize_category(row["sex"]), normalize_category(row["family"])
        record = Record(
            subject=row["subject"],
            file=row["path"],
            session=normalize_category(row.get("session", "")),
            site=site_names[row["site"]],
            sex=SEX_CODES.get(sex, sex),
            family="" if family == "none" else family,
            failed_qc=normalize_category(row["qc"]) in QC_FAILED,
        )
        if row["subject"].casefold() in ("", "nan", "n/a", "#n/a", "<na>"):
            record.subject, record.problem = f"row {row_number}", "has no subject ID"
        elif label_codes is not None:
            _set_label(record, row["label"], label_codes)
        records.append(record)
    return records


def add_covariates(
    raw_cohort: RawCohort, table: TextTable, role_indices: Mapping[str, int]
) -> None:
    """Parse the age, motion and TR columns into the records, one for each row of `table`."""
    for role, quantity in QUANTITIES.items():
        if role not in role_indices:
            continue
        column_name = table.column_names[role_indices[role]]
        texts = table.get_column(role_indices[role])
        divisor = 1.0
        if role == "age" and (unit := read_age_unit(column_name, table.path)) != "years":
            divisor = UNITS_PER_YEAR[unit]
            raw_cohort.notes.append(f"{column_name} is in {unit}, and was converted to years")
        column = parse_numeric_column(texts, column_name, quantity, divisor)
        for record, value in zip(raw_cohort.records, column.values.tolist(), strict=True):
            setattr(record, role, value)
        if 2 * len(column.errors) > sum(bool(normalize_category(text)) for text in texts):
            errors = format_truncated_list(list(dict.fromkeys(column.errors.values())), 3, "; ")
            raw_cohort.problems.append(
                f"the column {column_name} cannot be the {role}: {errors}. Convert it to "
                f"{quantity.unit}, or ignore it with {format_option('column', f'{role}=none')}"
            )
            continue
        for index, error in column.errors.items():
            record = raw_cohort.records[index]
            if not record.excluded and record.problem in ("", NO_LABEL):
                record.problem = f"{role} {error}; correct or clear that cell"


def _resolve_site_names(values: Iterable[str]) -> dict[str, str]:
    """Map each of `values` to the most common spelling of its site."""
    value_counts = Counter(values)
    spelling_counts: Counter[str] = Counter()
    for value, count in value_counts.items():
        spelling_counts[normalize_site(value)] += count
    canonical_names = {"": ""}
    for site, _ in spelling_counts.most_common():
        canonical_names.setdefault(normalize_category(site), normalize("NFC", site))
    return {
        value: canonical_names[normalize_category(normalize_site(value))] for value in value_counts
    }


def _set_label(record: Record, value: str, label_codes: Mapping[str, int]) -> None:
    label = normalize_category(value)
    if not label:
        record.problem = record.problem or NO_LABEL
    elif label in label_codes:
        record.label = label_codes[label]
    else:
        record.excluded = Exclusion(Reason.OTHER_CLASS, value)


def find_unknown_qc_values(values: Iterable[str]) -> list[str]:
    """Return the normalized `values` that are in neither `QC_PASSED` nor `QC_FAILED`."""
    return sorted(set(map(normalize_category, values)) - {"", *QC_PASSED, *QC_FAILED})
